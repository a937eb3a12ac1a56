package kernel

// IntegerOperator is a function of two integers that Binary lacks. Results wrap.
type IntegerOperator int

// The first five also take bools. numbers.cu has the same list.
const (
	IntMaximum IntegerOperator = iota
	IntMinimum
	IntAnd
	IntOr
	IntXor
	IntShiftLeft  // a negative count is taken as a huge one, which shifts every bit out
	IntShiftRight // likewise; the sign is kept
	IntPower      // a negative exponent gives 0, unless the base is ±1
	IntFMod       // the remainder with the sign of A; a B of 0 is an error
	IntMod        // likewise, with the sign of B
)

// TakesBools reports whether the operator is defined on bools.
func (o IntegerOperator) TakesBools() bool { return o <= IntXor }

// Divides reports whether a B of 0 is an error.
func (o IntegerOperator) Divides() bool { return o >= IntFMod }

// IntegerBinary is Binary for an IntegerOperator.
type IntegerBinary struct {
	Fn                        IntegerOperator
	Dst, A, B                 Buffer
	Shape, AStrides, BStrides []int
}

func (k IntegerBinary) Elem() Dtype { return k.Dst.Dtype }

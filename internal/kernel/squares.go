package kernel

// SumSquares sets Dst[i] to the sum of the squares of X[i]. All have one float type. The bits
// of the result do not depend on how many workers there are.
type SumSquares struct {
	Dst Buffer
	X   []Buffer
}

func (k SumSquares) Elem() Dtype { return k.Dst.Dtype }

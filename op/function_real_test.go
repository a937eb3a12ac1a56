package op_test

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/op"
)

func bigTruth(holds bool) *big.Int {
	n, _ := truth(holds).Int(nil)
	return n
}

func inOrder(xs ...*big.Int) []*big.Int { return slices.SortedFunc(slices.Values(xs), (*big.Int).Cmp) }

// shiftCount takes a negative count as one that shifts every bit out.
func shiftCount(n *big.Int) uint {
	if n.Sign() < 0 || n.BitLen() > 7 {
		return 128
	}
	return uint(n.Uint64())
}

// exactOps are worked out without overflow. Each may overwrite x.
var exactOps = map[string]struct {
	f     optest.Func
	bools bool
	want  func(x, y *big.Int) *big.Int
}{
	"maximum": {binary(op.Maximum), true, func(x, y *big.Int) *big.Int { return inOrder(x, y)[1] }},
	"minimum": {binary(op.Minimum), true, func(x, y *big.Int) *big.Int { return inOrder(x, y)[0] }},
	"and":     {binary(op.BitwiseAnd), true, func(x, y *big.Int) *big.Int { return x.And(x, y) }},
	"or":      {binary(op.BitwiseOr), true, func(x, y *big.Int) *big.Int { return x.Or(x, y) }},
	"xor":     {binary(op.BitwiseXor), true, func(x, y *big.Int) *big.Int { return x.Xor(x, y) }},
	"not":     {unary(op.BitwiseNot), false, func(x, _ *big.Int) *big.Int { return x.Not(x) }},
	"left":    {binary(op.BitwiseLeftShift), false, func(x, y *big.Int) *big.Int { return x.Lsh(x, shiftCount(y)) }},
	"right":   {binary(op.BitwiseRightShift), false, func(x, y *big.Int) *big.Int { return x.Rsh(x, shiftCount(y)) }},
	"both":    {binary(op.LogicalAnd), true, func(x, y *big.Int) *big.Int { return bigTruth(x.Sign()*y.Sign() != 0) }},
	"zero":    {unary(op.LogicalNot), true, func(x, _ *big.Int) *big.Int { return bigTruth(x.Sign() == 0) }},
	"sign":    {unary(op.Sign), true, func(x, _ *big.Int) *big.Int { return big.NewInt(int64(x.Sign())) }},
	"abs":     {unary(op.Abs), true, func(x, _ *big.Int) *big.Int { return x.Abs(x) }},
	"clamp":   {clamp(1, 100), false, func(x, _ *big.Int) *big.Int { return inOrder(x, big.NewInt(1), big.NewInt(100))[1] }},
	"at most": {clamp(math.Inf(-1), 3), false, func(x, _ *big.Int) *big.Int { return inOrder(x, big.NewInt(3))[0] }},
	"round":   {unary(op.Round), true, func(x, _ *big.Int) *big.Int { return x }},
	"is inf":  {unary(op.IsInf), true, func(_, _ *big.Int) *big.Int { return new(big.Int) }},
	"power": {binary(op.Power), false, func(x, y *big.Int) *big.Int {
		if y.Sign() < 0 && x.CmpAbs(big.NewInt(1)) != 0 {
			return new(big.Int)
		}
		return x.Exp(x, y.Abs(y), new(big.Int).Lsh(big.NewInt(1), 64))
	}},
	"fmod": {byNonzero(op.FMod), false, func(x, y *big.Int) *big.Int { return x.Rem(x, y.SetBit(y, 0, 1)) }},
	"mod": {byNonzero(op.Mod), false, func(x, y *big.Int) *big.Int {
		x.Mod(x, y.SetBit(y, 0, 1))
		if y.Sign() < 0 && x.Sign() != 0 {
			x.Add(x, y)
		}
		return x
	}},
}

// byNonzero makes the divisor odd.
func byNonzero(f func(a, b *nn.Node) (*nn.Node, error)) optest.Func {
	return binary(func(a, b *nn.Node) (*nn.Node, error) { return f(a, nn.Must(op.BitwiseOr(b, nn.Must(op.Scalar(b, 1))))) })
}

func TestElementwiseOpsAreExactOnIntegersAndBools(t *testing.T) {
	const rows, width = 12, 40
	r := rand.New(rand.NewPCG(1, 2))
	for _, dt := range dtype.All(dtype.Integer | dtype.Bool) {
		a, b := awkward(r, dt, rows, width), awkward(r, dt, width)
		xs, ys := exactly(a), exactly(b)
		for name, c := range exactOps {
			if dt == tensor.Bool && !c.bools {
				continue
			}
			want := make([]*big.Float, len(xs))
			for i := range want {
				x, _ := xs[i].Int(nil)
				y, _ := ys[i%width].Int(nil)
				want[i] = whole(0).SetInt(c.want(x, y))
				if dt != tensor.Bool {
					want[i] = wrapped(want[i], dt)
				}
			}
			onEachDevice(t, c.f, []nn.Value{a, b}, func(out []nn.Value) {
				wantNumbers(t, fmt.Sprint(name, " of ", dt), out[0], dt, want)
			})
		}
	}
}

func TestMasksOfAnyTypeCombine(t *testing.T) {
	bools := optest.Of([]bool{true, true, false}, 3)
	wantExactly(t, binary(op.LogicalAnd), vector(1, 0, 0), nil, nil, vector(math.NaN(), 0, 2), bools)
	onEachDevice(t, unary(op.BitwiseNot), []nn.Value{bools}, func(out []nn.Value) {
		wantNumbers(t, "not", out[0], tensor.Bool, []*big.Float{whole(0), whole(0), whole(1)})
	})
}

func TestIntegerRemaindersOfNothingDivideByNothing(t *testing.T) {
	onEachDevice(t, binary(op.Mod), []nn.Value{noIndices(0, 2), optest.Of([]int{0, 1}, 2)}, func(out []nn.Value) {
		optest.Close(t, "the remainders", out[0], noIndices(0, 2), 0)
	})
}

// The rounding passes on no gradient, so all of it comes by the other way.
func TestStraightThroughRounding(t *testing.T) {
	f := unary(func(x *nn.Node) (*nn.Node, error) { return op.Add(x, nn.Must(op.Round(x))) })
	wantExactly(t, f, vector(0.5, 3.5), vector(2, 3), vector(2, 3), vector(0.5, 1.5))
}

func TestGatesAreStraightFarOut(t *testing.T) {
	ones, far := vector(1, 1), vector(-1000, 1000)
	for _, f := range []func(*nn.Node) (*nn.Node, error){op.GELUTanh, op.SELU, op.Mish, op.HardSwish, op.LogSigmoid, op.Erf} {
		wantExactly(t, gradientOf(gradientOf(unary(f))), vector(0, 0), nil, nil, far, ones, ones)
	}
	optest.Check(t, gradientOf(unary(op.GELUTanh)), vector(0, 0), ones) // where its formula changes sides
}

func TestElementwiseOpsRefuseBadInput(t *testing.T) {
	floats, integers, bools := optest.Random32(1, 2, 3), optest.Of([]int{1, 0}, 2), optest.Of([]bool{true}, 1)
	for _, c := range []struct {
		f     optest.Func
		a, b  nn.Value
		parts []string
	}{
		{binary(op.Mod), integers, integers, []string{"divide by zero"}},
		{binary(op.FMod), integers, integers, []string{"divide by zero"}},
		{binary(op.Mod), bools, bools, []string{"mod", "bool", "want integers"}},
		{binary(op.BitwiseAnd), floats, floats, []string{"bitwise and", "float32", "want integers or bools"}},
		{unary(op.BitwiseNot), floats, floats, []string{"bitwise not", "float32"}},
		{clamp(0, 0.5), integers, integers, []string{"clamp", "0.5", "type int"}},
		{binary(op.Atan2), integers, integers, []string{"atan2", "want float"}},
		{binary(op.Maximum), floats, optest.Random32(2, 2), []string{"maximum", "[2 3] and [2]"}},
		{binary(op.PReLU), floats, optest.Random32(2, 2), []string{"prelu", "[2 3]", "[batch, 2, ...]"}},
		{binary(op.PReLU), floats, floats, []string{"prelu", "one axis"}},
		{with(op.GLU, -1), floats, floats, []string{"glu", "length 3"}},
		{with(op.GLU, 2), floats, floats, []string{"glu", "axis 2"}},
	} {
		for _, w := range optest.Ways() {
			_, err := optest.Must(nn.NewNetworkModel(c.f, w.Options()...)).Run(nil, c.a, c.b)
			optest.WantError(t, err, c.parts...)
		}
	}
}

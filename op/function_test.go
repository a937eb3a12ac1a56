package op_test

import (
	"math"
	"slices"
	"testing"

	"gorgonia.org/tensor"
	"pgregory.net/rapid"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/internal/testkit/property"
	"github.com/nn/nn/op"
)

func with[S any](f func(*nn.Node, S) (*nn.Node, error), setting S) optest.Func {
	return unary(func(x *nn.Node) (*nn.Node, error) { return f(x, setting) })
}

func along(f func(*nn.Node, ...int) (*nn.Node, error), axes ...int) optest.Func {
	return unary(func(x *nn.Node) (*nn.Node, error) { return f(x, axes...) })
}

func clamp(low, high float64) optest.Func {
	return unary(func(x *nn.Node) (*nn.Node, error) { return op.Clamp(x, low, high) })
}

func where(in nodes) (nodes, error) { return optest.One(op.Where(in[0], in[1], in[2])) }

// wantExactly runs f in every way, where it need not be smooth. seed and grad, for input 0, may be nil.
func wantExactly(t *testing.T, f optest.Func, want, seed, grad *tensor.Dense, inputs ...nn.Value) {
	t.Helper()
	for range isa.Paths {
		for _, w := range optest.Ways() {
			got, err := w.Run(optest.Must(nn.NewNetworkModel(f, w.Options()...)), f, nn.Evaluation, inputs, []nn.Value{seed})
			optest.NoError(t, err)
			optest.Close(t, w.String(), got.Outputs[0], want, 0)
			if grad != nil {
				optest.Close(t, w.String()+": the gradient", got.InputGrads[0], grad, 0)
			}
		}
	}
}

func TestFunctions(t *testing.T) {
	signed, positive := vector(-2.5, -0.3, 0.2, 1.7, 3), vector(0.1, 0.9, 2, 7)
	check := func(f optest.Func, x *tensor.Dense, want func(float64) float64) {
		t.Helper()
		optest.Close(t, "the result", optest.Check(t, f, x).Outputs[0], tabulate(x.Shape(), func(i []int) float64 { return want(at(x, i...)) }), 1e-14)
	}
	check(unary(op.Exp), signed, math.Exp)
	check(unary(op.Log), positive, math.Log)
	check(unary(op.Log1p), positive, math.Log1p)
	check(unary(op.Sqrt), positive, math.Sqrt)
	check(unary(op.Abs), signed, math.Abs)
	check(unary(op.Neg), signed, func(x float64) float64 { return -x })
	check(clamp(-1, 2), signed, func(x float64) float64 { return min(max(x, -1), 2) })
	check(with(op.LeakyReLU, 0.3), signed, func(x float64) float64 { return max(x, 0.3*x) })
	check(with(op.ELU, 2), signed, func(x float64) float64 { return max(x, 0) + 2*math.Expm1(min(x, 0)) })
	for _, p := range []float64{1, 2, 3, 6, -1, -3} {
		check(with(op.Pow, p), signed, func(x float64) float64 { return math.Pow(x, p) })
	}
	for _, p := range []float64{0.5, 1.5, -0.7} {
		check(with(op.Pow, p), positive, func(x float64) float64 { return math.Pow(x, p) })
	}
}

func TestFunctionsAtTheirEdges(t *testing.T) {
	ones := vector(1, 1, 1)
	wantExactly(t, with(op.Pow, 0), ones, ones, vector(0, 0, 0), vector(0, -2, 3))
	wantExactly(t, with(op.Pow, 2), vector(0, 4, 9), ones, vector(0, -4, 6), vector(0, -2, 3))
	wantExactly(t, unary(op.Log), vector(math.Inf(-1), math.NaN(), 0), nil, nil, vector(0, -2, 1))
	wantExactly(t, unary(op.Log1p), vector(math.Inf(-1), math.NaN(), 0x1p-80), nil, nil, vector(-1, -2, 0x1p-80))
	wantExactly(t, clamp(0, 1), vector(0, 1, 1), ones, vector(1, 1, 0), vector(0, 1, 2))
}

func TestStopGradient(t *testing.T) {
	square := unary(func(x *nn.Node) (*nn.Node, error) { return op.Mul(x, nn.Must(op.StopGradient(x))) })
	wantExactly(t, square, vector(4, 9), vector(1, 1), vector(2, 3), vector(2, 3))
}

func TestComparisons(t *testing.T) {
	for _, c := range []struct {
		f    func(a, b *nn.Node) (*nn.Node, error)
		want []float64
	}{
		{op.Equal, []float64{0, 1, 0, 0}}, {op.NotEqual, []float64{1, 0, 1, 1}},
		{op.Less, []float64{1, 0, 0, 0}}, {op.LessOrEqual, []float64{1, 1, 0, 0}},
		{op.Greater, []float64{0, 0, 1, 0}}, {op.GreaterOrEqual, []float64{0, 1, 1, 0}},
	} {
		wantExactly(t, binary(c.f), vector(c.want...), nil, nil, vector(1, 2, 3, math.NaN()), vector(2))
		const large = 1 << 40
		wantExactly(t, binary(c.f), vector(c.want[:3]...), nil, nil, optest.Of([]int64{large - 1, large, large + 1}, 3), optest.Of([]int64{large}, 1))
	}
}

func TestWhere(t *testing.T) {
	optest.Check(t, func(in nodes) (nodes, error) {
		return where(nodes{nn.Must(op.Less(in[0], in[1])), in[0], in[2]})
	}, optest.Random(2, 11), optest.Of([]int{-1, 0, 1}, 3, 1), optest.Random(3, 2, 1, 1))
	for _, condition := range []nn.Value{optest.Of([]bool{true, false}, 2), optest.Of([]int{-4, 0}, 2)} {
		wantExactly(t, func(in nodes) (nodes, error) { return where(nodes{in[2], in[0], in[1]}) },
			vector(1, 4), vector(5, 6), vector(5, 0), vector(1, math.NaN()), vector(math.Inf(1), 4), condition)
	}
	wantExactly(t, where, vector(1, 4), nil, nil, vector(0.5, 0), vector(1, 2), vector(3, 4))
}

func TestMaxAndMin(t *testing.T) {
	property.Check(t, 20, func(t *rapid.T) {
		shape := shapes(1, 4).Draw(t, "shape")
		axes := rapid.SliceOfDistinct(rapid.IntRange(0, len(shape)-1), rapid.ID).Draw(t, "axes")
		x := optest.Random(1, shape...)
		kept, dropped := ops.Reduced(shape, axes)
		for sign, f := range map[float64]optest.Func{1: along(op.Max, axes...), -1: along(op.Min, axes...)} {
			want := tabulate(kept, func(result []int) float64 {
				return sign * slices.Max(optest.Floats(tabulate(shape, func(i []int) float64 {
					for axis, n := range kept {
						if i[axis]%n != result[axis] {
							return math.Inf(-1)
						}
					}
					return sign * at(x, i...)
				})))
			})
			optest.Close(t, "the result", optest.Check(t, f, x).Outputs[0], optest.Of(optest.Floats(want), dropped...), 0)
		}
	})
}

func TestMaxSharesTiesAndKeepsNaN(t *testing.T) {
	x := optest.Of([]float64{7, 7, 0, 1, 7, 2, 3, 0}, 2, 2, 2)
	wantExactly(t, along(op.Max, 0, 2), vector(7, 3), vector(3, 1), optest.Of([]float64{1, 1, 0, 0, 1, 0, 1, 0}, 2, 2, 2), x)
	nan := math.NaN()
	x = optest.Of([]float64{nan, 1, 2, 3, 4, 5, 6, nan, 0}, 3, 3)
	wantExactly(t, along(op.Max, 0), vector(nan, nan, 5), nil, nil, x)
	wantExactly(t, along(op.Min, 1), vector(nan, 3, nan), nil, nil, x)
}

func TestSoftmaxRowsFarApart(t *testing.T) {
	x := optest.Of([]float64{110, 0, 1, 2}, 2, 2)
	optest.Close(t, "softmax", optest.Check(t, with(op.Softmax, -1), x).Outputs[0],
		optest.Of([]float64{1, 0, 1 / (1 + math.E), math.E / (1 + math.E)}, 2, 2), 1e-15)
}

func TestSoftmaxAlongAnyAxis(t *testing.T) {
	x := optest.Random(1, 2, 2, 600, 3)
	for axis := 1; axis < 4; axis++ {
		p, logP := optest.Check(t, with(op.Softmax, axis), x).Outputs[0], optest.Check(t, with(op.LogSoftmax, axis), x).Outputs[0]
		shifted := tabulate(x.Shape(), func(i []int) float64 { // log p - x is the same all along the axis
			first := slices.Clone(i)
			first[axis] = 0
			return at(logP, first...) - at(x, first...) + at(x, i...)
		})
		optest.Close(t, "log softmax", logP, shifted, 1e-14)
		optest.Close(t, "the total", optest.Of([]float64{vec.Sum(optest.Floats(p))}), optest.Of([]float64{float64(p.Size() / x.Shape()[axis])}), 1e-12)
		optest.Close(t, "its logarithm", logP, tabulate(x.Shape(), func(i []int) float64 { return math.Log(at(p, i...)) }), 1e-14)
	}
	wantExactly(t, with(op.Softmax, 0), vector(0, 1), nil, nil, vector(math.Inf(-1), -1e30))
}

func TestBatchMatMul(t *testing.T) {
	for _, c := range [][3][]int{
		{{2, 3, 4}, {2, 4, 5}, {2, 3, 5}}, {{2, 1, 3, 4}, {3, 4, 2}, {2, 3, 3, 2}}, {{3, 4}, {2, 4, 1}, {2, 3, 1}}, {{2, 3, 4}, {4, 5}, {2, 3, 5}},
	} {
		a, b := optest.Random(1, c[0]...), optest.Random(2, c[1]...)
		optest.Close(t, "the product", optest.Check(t, binary(op.BatchMatMul), a, b).Outputs[0], tabulate(c[2], func(i []int) (sum float64) {
			lead, row, column := i[:len(i)-2], i[len(i)-2], i[len(i)-1]
			for k := range 4 {
				sum += at(a, slices.Concat(lead, []int{row, k})...) * at(b, slices.Concat(lead, []int{k, column})...)
			}
			return sum
		}), 1e-14)
	}
}

func TestFunctionsRefuseBadInput(t *testing.T) {
	floats, integers := optest.Random32(1, 2, 3), optest.Of([]int{1, 2}, 2)
	for _, c := range []struct {
		f     optest.Func
		x     nn.Value
		parts []string
	}{
		{unary(op.Exp), integers, []string{"exp", "int [2]", "want float"}},
		{with(op.Pow, math.NaN()), floats, []string{"pow", "exponent is NaN"}},
		{with(op.ELU, math.Inf(1)), floats, []string{"alpha is +Inf"}},
		{clamp(2, 1), floats, []string{"clamp", "[2, 1]"}},
		{with(op.Softmax, 2), floats, []string{"softmax", "axis 2"}},
		{along(op.Min, 1, -1), floats, []string{"min", "twice"}},
		{unary(func(x *nn.Node) (*nn.Node, error) { return op.BatchMatMul(x, x) }), floats, []string{"[2 3] and [2 3]"}},
		{unary(func(x *nn.Node) (*nn.Node, error) { return op.LayerNorm(x, []int{3}, x, nil, 0) }), floats, []string{"weight is float32 [2 3]", "[3]"}},
	} {
		_, err := optest.Must(nn.NewNetworkModel(c.f)).Run(nil, c.x)
		optest.WantError(t, err, c.parts...)
	}
}

package op_test

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/op"
)

func withTwo(f func(*nn.Node, int, int) (*nn.Node, error), a, b int) optest.Func {
	return unary(func(x *nn.Node) (*nn.Node, error) { return f(x, a, b) })
}

func padded(how op.Padding, pads ...int) optest.Func {
	return unary(func(x *nn.Node) (*nn.Node, error) { return op.Pad(x, how, pads...) })
}

func squaredBy(equation string) optest.Func {
	return unary(func(x *nn.Node) (*nn.Node, error) { return op.Einsum(x, equation, x) })
}

func valuesOf(values, _ *nn.Node, err error) (*nn.Node, error) { return values, err }

func corners(x *nn.Node) *nn.Node {
	return must(op.Constant(x.Graph(), optest.Of([]int{0, 2, 3, 1, 0, 2}, 3, 2)))
}

// warped samples the channels of x at the points that the first two give.
func warped(how op.Interpolation, outside op.Padding) optest.Func {
	return unary(func(x *nn.Node) (*nn.Node, error) {
		x = must(op.Unsqueeze(x, 0))
		return op.GridSample(x, must(op.Permute(must(op.Slice(x, 1, 0, 2)), 0, 2, 3, 1)), how, outside, false)
	})
}

// arrayOps each take an array [4·n, 2·m, 2·m], for m of 2 or more.
var arrayOps = map[string]optest.Func{
	"sum kept":     along(op.Sum, 0, op.KeepAxes, 2),
	"prod":         along(op.Prod, 1),
	"var":          along(op.Var, -1),
	"std":          along(op.Std, 0, 2),
	"norm":         along(op.Norm, -1),
	"norm of rows": along(op.Norm, 1, 2),
	"norm 3":       unary(func(x *nn.Node) (*nn.Node, error) { return op.NormWith(x, 3, 1) }),
	"normalize":    with(op.Normalize, -1),
	"cosine":       unary(func(x *nn.Node) (*nn.Node, error) { return op.CosineSimilarity(x, must(op.Select(x, 0, 1)), -1) }),
	"glu":          with(op.GLU, -1),
	"glu of rows":  with(op.GLU, 1),
	"glu of pairs": unary(func(x *nn.Node) (*nn.Node, error) { return op.GLU(must(op.Reshape(x, -1, 2)), 1) }),
	"logsumexp":    along(op.LogSumExp, -1),
	"cumsum":       with(op.CumSum, -1),
	"cumprod":      with(op.CumProd, 1),
	"sort":         unary(func(x *nn.Node) (*nn.Node, error) { return valuesOf(op.Sort(x, -1)) }),
	"top-k":        unary(func(x *nn.Node) (*nn.Node, error) { return valuesOf(op.TopK(x, 1, 2)) }),
	"transpose":    withTwo(op.Transpose, 0, -1),
	"expand":       along(op.Expand, 2, -1, -1, -1),
	"repeat":       along(op.Repeat, 1, 2, 1),
	"interleave":   withTwo(op.RepeatInterleave, 0, 2),
	"flip":         along(op.Flip, -1),
	"roll":         withTwo(op.Roll, 1, -1),
	"tril":         with(op.Tril, 0),
	"step":         unary(func(x *nn.Node) (*nn.Node, error) { return op.SliceStep(x, -1, 1, op.End, 2) }),
	"zeros":        padded(op.PadZeros, 1, -1, 0, 2),
	"reflect":      padded(op.PadReflect, 1, 2, 1, 0),
	"replicate":    padded(op.PadReplicate, 2, 1),
	"circular":     padded(op.PadCircular, 0, 0, 1, 1),
	"shuffle":      with(op.PixelShuffle, 2),
	"unshuffle":    with(op.PixelUnshuffle, 2),
	"gather-nd":    unary(func(x *nn.Node) (*nn.Node, error) { return op.GatherND(x, corners(x)) }),
	"scatter-nd": unary(func(x *nn.Node) (*nn.Node, error) {
		return op.ScatterND(x, corners(x), must(op.GatherND(x, corners(x))), op.ReduceSum)
	}),
	"resize": unary(func(x *nn.Node) (*nn.Node, error) {
		return op.ResizeBicubic(must(op.Unsqueeze(x, 0)), x.Shape()[1]+1, 2*x.Shape()[2], false)
	}),
	"grid bilinear": warped(op.Bilinear, op.PadZeros),
	"grid bicubic":  warped(op.Bicubic, op.PadReflect),
	"matmul":        unary(func(x *nn.Node) (*nn.Node, error) { return op.MatMul(x, x) }),
	"einsum":        squaredBy("bqd,bkd->bqk"),
	"diagonal":      squaredBy("bii,bij->bj"),
}

// slopeOf returns the gradient of Σ tanh(f(x)/4), so that even a linear f has a second derivative.
func slopeOf(f optest.Func) optest.Func {
	return func(in nodes) (nodes, error) {
		cost := must(op.Sum(must(op.Tanh(must(op.Scale(optest.Must(f(in))[0], 0.25))))))
		return ops.Gradients(nodes{cost}, nodes{must(op.Scalar(cost, 1))}, in), nil
	}
}

func TestArrayOpsHaveTwoDerivatives(t *testing.T) {
	for name, f := range arrayOps {
		t.Run(name, func(t *testing.T) {
			x := optest.Random(3, 4, 4, 4)
			optest.Check(t, f, x)
			optest.Check(t, slopeOf(f), x)
		})
	}
}

func TestProductsHaveThreeDerivativesAtZeros(t *testing.T) {
	x := optest.Of([]float64{2, 0, -1, 0.5, 3, 0, 1.5, 2, 0, -1}, 2, 5)
	for _, f := range []optest.Func{along(op.Prod, 1), with(op.CumProd, 1)} {
		for range 3 {
			optest.Check(t, f, x)
			f = slopeOf(f)
		}
	}
}

func TestANormOfNegativeOrderHasNoSlopeAtZero(t *testing.T) {
	got := optest.Must(evaluate(func(in []op.Expr) op.Expr {
		norms := in[0].NormWith(-1, 1)
		slope := optest.Must(op.Grad(must(norms.Sum().Node()), must(in[0].Node())))[0]
		return norms.Unsqueeze(1).Concat(1, slope)
	}, optest.Of([]float64{0, 3, 2, -2}, 2, 2)))
	optest.Close(t, "each norm and its gradient", got, optest.Of([]float64{0, 0, 0, 1, 0.25, -0.25}, 2, 3), 1e-12)
}

func TestCumSumOfManyLongLines(t *testing.T) {
	x := tabulate([]int{3, 40, 700}, func(i []int) float64 { return float64(i[0] + i[2]) })
	sums := tabulate(x.Shape(), func(i []int) float64 { return float64((i[0] + i[2]) * (i[1] + 1)) })
	wantExactly(t, with(op.CumSum, 1), sums, nil, nil, x)
}

func TestFlipOfLongRows(t *testing.T) {
	const n = 30_001
	x := tabulate([]int{3, n}, func(i []int) float64 { return float64(i[0]*n + i[1]) })
	flipped := tabulate(x.Shape(), func(i []int) float64 { return at(x, i[0], n-1-i[1]) })
	wantExactly(t, along(op.Flip, 1), flipped, nil, nil, x)
}

func TestOrderOfEveryExactType(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, dt := range dtype.All(dtype.Bool | dtype.Integer) {
		x := awkward(r, dt, 150)
		sorted := exactly(x)
		order := make([]*big.Float, len(sorted))
		for i := range order {
			order[i] = whole(int64(i))
		}
		value := func(position *big.Float) *big.Float { i, _ := position.Int64(); return sorted[i] }
		slices.SortStableFunc(order, func(a, b *big.Float) int { return value(a).Cmp(value(b)) })
		largest := slices.MaxFunc(order, func(a, b *big.Float) int { return value(a).Cmp(value(b)) })
		slices.SortStableFunc(sorted, (*big.Float).Cmp)
		onEachDevice(t, func(in nodes) (nodes, error) {
			values, indices, err := op.Sort(in[0], 0)
			return nodes{values, indices, must(op.ArgMin(in[0])), must(op.ArgMax(in[0]))}, err
		}, []nn.Value{x}, func(out []nn.Value) {
			wantNumbers(t, "the values", out[0], dt, sorted)
			wantNumbers(t, "the positions", out[1], tensor.Int64, order)
			wantNumbers(t, "argmin", out[2], tensor.Int64, order[:1])
			wantNumbers(t, "argmax", out[3], tensor.Int64, []*big.Float{largest})
		})
	}
}

func TestArrayOpsOnBoolsAndBytes(t *testing.T) {
	flags, bytes := optest.Of([]bool{true, true, false, true}, 2, 2), optest.Of([]uint8{200, 100, 3}, 3)
	for name, c := range map[string]struct {
		f       optest.Func
		x, want *tensor.Dense
	}{
		"count":   {with(op.CumSum, 1), flags, optest.Of([]int64{1, 2, 0, 1}, 2, 2)},
		"prod":    {along(op.Prod, 1), flags, optest.Of([]int64{1, 0}, 2)},
		"all":     {along(op.All, 0), flags, optest.Of([]bool{false, true}, 2)},
		"tril":    {with(op.Tril, 0), flags, optest.Of([]bool{true, false, false, true}, 2, 2)},
		"reflect": {padded(op.PadReflect, 1, 0), flags, optest.Of([]bool{true, true, true, true, false, true}, 2, 3)},
		"cumsum":  {with(op.CumSum, 0), bytes, optest.Of([]uint8{200, 44, 47}, 3)},
		"cumprod": {with(op.CumProd, 0), bytes, optest.Of([]uint8{200, 32, 96}, 3)},
		"like":    {with(op.FullLike, 7), bytes, optest.Of([]uint8{7, 7, 7}, 3)},
	} {
		onEachDevice(t, c.f, []nn.Value{c.x}, func(out []nn.Value) {
			wantNumbers(t, name, out[0], c.want.Dtype(), exactly(c.want))
		})
	}
}

func TestArrayOpsRefuse(t *testing.T) {
	g := gorgonia.NewGraph()
	x, counts := input(g, "x", optest.Random(1, 2, 3)), must(op.Arange(g, tensor.Int32, 0, 3, 1))
	refused := func(_ any, err error) func(kind error, parts ...string) {
		return func(kind error, parts ...string) {
			t.Helper()
			optest.WantError(t, err, append(parts, "arrays_test.go:")...)
			if kind != nil && !errors.Is(err, kind) {
				t.Errorf("%v is not of kind %v", err, kind)
			}
		}
	}
	refused(op.Var(counts))(nn.ErrType, "var", "int32")
	refused(op.Norm(x, 1, -1))(nn.ErrShape, "twice")
	refused(op.ArgMax(x, 2, op.KeepAxes))(nn.ErrShape, "axis 2")
	refused(op.CosineSimilarity(x, must(op.Transpose(x, 0, 1)), 0))(nn.ErrShape, "[2 3]", "[3 2]")
	refused(valuesOf(op.TopK(x, 1, 4)))(nn.ErrIndex, "k is 4", "[2 3]")
	refused(op.Unsqueeze(x, 3))(nn.ErrShape, "from -3 to 2")
	refused(op.Expand(x, 4, 3))(nn.ErrShape, "[2 3]", "[4 3]")
	refused(op.Repeat(x, 2))(nn.ErrShape, "at least 2")
	refused(op.Repeat(x, 1, math.MaxInt))(nn.ErrShape, "cannot repeat")
	refused(op.Slice(x, 1, -4, op.End))(nn.ErrIndex, "[-4, op.End) is outside", "from -3 to 3")
	refused(op.Slice(x, 1, -1, -2))(nn.ErrIndex, "[-1, -2) is reversed", "starts at 2 and ends at 1")
	refused(op.SliceStep(x, 1, 0, 4, 2))(nn.ErrIndex, "[0, 4)")
	refused(op.SliceStep(x, 1, 0, 3, 0))(nn.ErrIndex, "step is 0")
	refused(op.Pad(x, op.PadZeros, 1))(nn.ErrShape, "a pair")
	refused(op.Pad(x, op.PadZeros, -2, -2))(nn.ErrShape, "remove more")
	refused(op.Pad(x, op.PadCircular, 4, 0))(nn.ErrShape, "margin of 4")
	refused(op.PadConstant(counts, 0.5, 1, 1))(nn.ErrType, "0.5")
	narrow := must(op.Full(g, tensor.Float32, math.Inf(-1), 2))
	refused(op.Full(g, tensor.Float32, 1e300, 2))(nn.ErrType, "1e+300 is too large for float32")
	refused(op.FullLike(narrow, -4e38))(nn.ErrType, "-4e+38")
	refused(op.PadConstant(narrow, -math.MaxFloat64, 1, 1))(nn.ErrType, "too large")
	refused(op.Arange(g, tensor.Float32, 0, 1e39, 1e38))(nn.ErrType, "9e+38")
	refused(op.Tril(counts, 0))(nn.ErrShape, "[3]")
	refused(op.PixelShuffle(must(op.Unsqueeze(x, 0)), 2))(nn.ErrShape, "1 channels")
	refused(op.GatherND(x, counts))(nn.ErrShape, "1 to 2 positions")
	refused(op.GatherND(x, x))(nn.ErrType, "integers")
	refused(op.ScatterND(x, corners(x), x, op.ReduceSum))(nn.ErrShape, "want [3]")
	refused(op.MatMul(x, must(op.Select(x, 1, 0))))(nn.ErrShape, "[2 3] and [2]")
	refused(op.Einsum(x, "ij,jk", x))(nn.ErrShape, "j has length 2", "3")
	refused(op.Einsum(x, "ijk"))(nn.ErrShape, "3 axes")
	refused(op.Einsum(x, "ij,jk"))(nil, "2 terms")
	refused(op.Einsum(x, "ij->k"))(nil, "no operand has")
	refused(op.Einsum(x, "ij->ii"))(nil, "twice")
	refused(op.Einsum(x, "i1"))(nil, "stray '1'")
	refused(op.GridSample(x, x, op.Bilinear, op.PadZeros, false))(nn.ErrShape, "[2 3]", "[n, c, h, w]")
	refused(op.GridSample(x, x, op.Bilinear, op.PadCircular, false))(nil, "padding 3")
	refused(op.ResizeBicubic(must(op.Reshape(x, 1, 1, 2, 3)), 0, 4, false))(nn.ErrShape, "0x4")
	refused(op.Zeros(g, tensor.Float32, -1))(nn.ErrShape, "-1")
	refused(op.Ones(nil, tensor.Float32))(nil, "graph is nil")
	refused(op.Arange(g, tensor.Uint8, 0, 300, 1))(nn.ErrType, "includes 299", "uint8")
	refused(op.Arange(g, tensor.Int32, 0, 3, 0.5))(nn.ErrType, "by 0.5 includes 0.5")
	refused(op.Arange(g, tensor.Int32, 0, 3, 0))(nil, "the step is 0")
	refused(op.Categorical(must(op.Sum(x)), must(op.NewKey(g, 1))))(nn.ErrShape, "want [..., classes]")
	refused(op.Arange(g, tensor.Float32, 0, 3, -1))(nil, "does not lead")
}

func FuzzEinsum(f *testing.F) {
	for _, equation := range []string{"ij,jk->ik", "...,i...", "ii,.. .->", "é,->"} {
		f.Add(equation)
	}
	f.Fuzz(func(t *testing.T, equation string) {
		x := input(gorgonia.NewGraph(), "x", optest.Random(1, 2, 2))
		if _, err := op.Einsum(x, equation, x); err != nil && !strings.Contains(equation, "panic") {
			optest.WantError(t, err)
		}
	})
}

func BenchmarkArrayOps(b *testing.B) {
	all := maps.Clone(arrayOps)
	all["argmax"], all["argmin"], all["any"] = along(op.ArgMax, -1), along(op.ArgMin, -1), along(op.Any, -1)
	for _, shape := range [][]int{{4, 16, 16}, {16, 80, 80}, {64, 400, 400}} {
		x := optest.Random32(1, shape...)
		for _, name := range slices.Sorted(maps.Keys(all)) {
			b.Run(fmt.Sprintf("%d/%s", x.Size(), name), func(b *testing.B) {
				model := optest.Must(nn.NewNetworkModel(all[name]))
				outputs := optest.Must(model.Run(nil, x))
				for b.Loop() {
					optest.Must(model.Run(outputs, x))
				}
			})
		}
	}
}

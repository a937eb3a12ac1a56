package op_test

import (
	"errors"
	"math"
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/op"
)

func filled(value float64, shape ...int) *tensor.Dense {
	return optest.Of(slices.Repeat([]float64{value}, array.Product(shape)), shape...)
}

func noIndices(shape ...int) *tensor.Dense { return optest.Of([]int{}, shape...) }

type emptyCase struct {
	f      func(in []*op.Node) (*op.Node, error)
	inputs []nn.Value
	want   nn.Value
}

func (c emptyCase) network(in []*nn.Node) ([]*nn.Node, error) { return optest.One(c.f(in)) }

func ofOne(f func(x *op.Node) (*op.Node, error), x, want nn.Value) emptyCase {
	return emptyCase{func(in []*op.Node) (*op.Node, error) { return f(in[0]) }, []nn.Value{x}, want}
}

func ofTwo(f func(x, y *op.Node) (*op.Node, error), x, y, want nn.Value) emptyCase {
	return emptyCase{func(in []*op.Node) (*op.Node, error) { return f(in[0], in[1]) }, []nn.Value{x, y}, want}
}

func ofThree(f func(x, y, z *op.Node) (*op.Node, error), x, y, z, want nn.Value) emptyCase {
	return emptyCase{func(in []*op.Node) (*op.Node, error) { return f(in[0], in[1], in[2]) }, []nn.Value{x, y, z}, want}
}

func reducing(f func(*op.Node, ...int) (*op.Node, error), axes ...int) func(*op.Node) (*op.Node, error) {
	return func(x *op.Node) (*op.Node, error) { return f(x, axes...) }
}

func TestAxesOfLengthZero(t *testing.T) {
	x, e, bias := optest.Random(1, 2, 3), optest.Random, optest.Of([]float64{-1, 2}, 2)
	scatter := func(how op.Reduction) emptyCase {
		return ofThree(func(x, i, src *op.Node) (*op.Node, error) { return op.Scatter(x, 1, i, src, how) },
			x, noIndices(2, 0), e(1, 2, 0), x)
	}
	for name, c := range map[string]emptyCase{
		"tanh":          ofOne(op.Tanh, e(1, 0), e(1, 0)),
		"exp":           ofOne(op.Exp, e(1, 2, 0), e(1, 2, 0)),
		"sin":           ofOne(op.Sin, e(1, 2, 0), e(1, 2, 0)),
		"power":         ofTwo(op.Power, e(1, 0, 1), e(2, 3), e(1, 0, 3)),
		"glu":           ofOne(func(x *op.Node) (*op.Node, error) { return op.GLU(x, 1) }, e(1, 0, 4), e(1, 0, 2)),
		"broadcast":     ofTwo(op.Mul, e(1, 0, 1), e(2, 3), e(1, 0, 3)),
		"broadcast one": ofTwo(op.Add, e(1, 2, 1), e(2, 0), e(1, 2, 0)),
		"where": ofTwo(func(a, b *op.Node) (*op.Node, error) { return op.Where(nn.Must(op.Less(a, b)), a, b) },
			e(1, 0, 3), e(2, 3), e(1, 0, 3)),

		"sum":            ofOne(reducing(op.Sum), e(1, 2, 0), filled(0)),
		"sum along":      ofOne(reducing(op.Sum, 0, 2), e(1, 0, 3, 2), filled(0, 3)),
		"sum beside":     ofOne(reducing(op.Sum, 1), e(1, 0, 3), e(1, 0)),
		"mean beside":    ofOne(reducing(op.Mean, 1), e(1, 0, 3), e(1, 0)),
		"max beside":     ofOne(reducing(op.Max, 1), e(1, 0, 3), e(1, 0)),
		"softmax along":  ofOne(func(x *op.Node) (*op.Node, error) { return op.Softmax(x, 1) }, e(1, 2, 0), e(1, 2, 0)),
		"softmax beside": ofOne(func(x *op.Node) (*op.Node, error) { return op.LogSoftmax(x, 1) }, e(1, 0, 5, 2), e(1, 0, 5, 2)),

		"reshape": ofOne(reducing(op.Reshape, 5, -1), e(1, 0, 3), e(1, 5, 0)),
		"permute": ofOne(reducing(op.Permute, 2, 0, 1), e(1, 2, 0, 3), e(1, 3, 2, 0)),
		"slice":   ofOne(func(x *op.Node) (*op.Node, error) { return op.Slice(x, 1, 3, 3) }, x, e(1, 2, 0)),
		"select":  ofOne(func(x *op.Node) (*op.Node, error) { return op.Select(x, 1, 2) }, e(1, 0, 3), e(1, 0)),
		"concat":  ofTwo(func(a, b *op.Node) (*op.Node, error) { return op.Concat(1, a, b, a) }, e(1, 2, 0), x, x),
		"stack":   ofOne(func(a *op.Node) (*op.Node, error) { return op.Stack(0, a, a) }, e(1, 0), e(1, 2, 0)),
		"split": ofOne(func(x *op.Node) (*op.Node, error) { return op.Concat(1, optest.Must(op.Split(x, 1, 0, 1, 0, 2, 0))...) },
			x, x),
		"unstack": ofOne(func(x *op.Node) (*op.Node, error) { return op.Stack(0, optest.Must(op.Unstack(x, 0))...) },
			e(1, 2, 0), e(1, 2, 0)),

		"no rows":          ofTwo(op.MatMul, e(1, 0, 2), x, e(1, 0, 3)),
		"no columns":       ofTwo(op.MatMul, x, e(1, 3, 0), e(1, 2, 0)),
		"no terms":         ofTwo(op.MatMul, e(1, 2, 0), e(1, 0, 3), filled(0, 2, 3)),
		"no terms in x·Wᵀ": ofTwo(op.MatMulT, e(1, 2, 0), e(1, 3, 0), filled(0, 2, 3)),
		"no terms in xᵀ·A": ofTwo(op.TMatMul, e(1, 0, 2), e(1, 0, 3), filled(0, 2, 3)),
		"no terms, batch":  ofTwo(op.BatchMatMul, e(1, 4, 2, 0), e(1, 1, 0, 3), filled(0, 4, 2, 3)),
		"no products":      ofTwo(op.BatchMatMul, e(1, 0, 2, 3), e(1, 1, 3, 4), e(1, 0, 2, 4)),
		"only the bias": ofThree(func(x, w, b *op.Node) (*op.Node, error) { return op.ReLU(nn.Must(op.Linear(x, w, b))) },
			e(1, 2, 0), e(1, 0, 2), bias, optest.Of([]float64{0, 2, 0, 2}, 2, 2)),
		"one-hot rows":  ofTwo(op.MatMul, optest.RandomOneHot(1, 2, 0), x, e(1, 0, 3)),
		"one-hot terms": ofTwo(op.TMatMul, optest.RandomOneHot(1, 2, 0), e(1, 0, 3), filled(0, 2, 3)),
		"one-hot sum":   ofTwo(op.Add, optest.RandomOneHot(1, 2, 0), bias, e(1, 0, 2)),

		"gather": ofTwo(func(x, i *op.Node) (*op.Node, error) { return op.Gather(x, 1, i) },
			x, noIndices(2, 0), e(1, 2, 0)),
		"index-select": ofTwo(func(x, i *op.Node) (*op.Node, error) { return op.IndexSelect(x, 0, i) },
			x, noIndices(0), e(1, 0, 3)),
		"index-add": ofThree(func(x, i, src *op.Node) (*op.Node, error) { return op.IndexAdd(x, 0, i, src) },
			x, noIndices(0), e(1, 0, 3), x),
		"scatter": scatter(op.ReduceNone), "scatter sum": scatter(op.ReduceSum), "scatter mean": scatter(op.ReduceMean),
		"scatter max": scatter(op.ReduceMax),

		"layer norm of no width": ofOne(func(x *op.Node) (*op.Node, error) { return op.LayerNorm(x, []int{0}, nil, nil, 1e-5) },
			e(1, 2, 0), e(1, 2, 0)),
		"group norm of no plane": ofTwo(func(x, w *op.Node) (*op.Node, error) { return op.GroupNorm(x, 1, w, nil, 1e-5) },
			e(1, 3, 2, 0), bias, e(1, 3, 2, 0)),
	} {
		t.Run(name, func(t *testing.T) {
			optest.Close(t, "the output", optest.Check(t, c.network, c.inputs...).Outputs[0], c.want, 0)
		})
	}
}

func TestReductionsOfNothing(t *testing.T) {
	for _, c := range []emptyCase{
		ofOne(reducing(op.Mean, 0), optest.Random32(1, 0, 2), filled(math.NaN(), 2)),
		ofOne(reducing(op.Mean), optest.Random(1, 3, 0, 2), filled(math.NaN())),
		ofOne(reducing(op.Sum, 0), optest.Of([]bool{}, 0, 2), filled(0, 2)),
		ofOne(reducing(op.Sum), optest.Of([]int8{}, 0), filled(0)),
	} {
		onEachDevice(t, c.network, c.inputs, func(out []nn.Value) { optest.Close(t, "the output", out[0], c.want, 0) })
	}
}

func TestWhatEmptyArraysLackIsAnError(t *testing.T) {
	none, index := optest.Random(1, 2, 0), optest.Of([]int{0, 0}, 2, 1)
	for _, c := range []struct {
		emptyCase
		kind error
		text string
	}{
		{ofOne(reducing(op.Max, 1), none, nil), fail.Shape.Err, "axis 1 of shape [2 0] is empty"},
		{ofOne(reducing(op.Min), noIndices(0), nil), fail.Shape.Err, "axis 0 of shape [0] is empty"},
		{ofOne(reducing(op.Mean), noIndices(0), nil), fail.Type.Err, "NaN, which type int lacks"},
		{ofOne(reducing(op.Reshape, 0, -1), none, nil), fail.Shape.Err, "could be any length"},
		{ofTwo(op.Add, none, optest.Random(1, 2), nil), fail.Shape.Err, "do not broadcast"},
		{ofTwo(func(x, i *op.Node) (*op.Node, error) { return op.Gather(x, 1, i) }, none, index, nil), fail.Index.Err, "every index"},
		{ofTwo(func(x, i *op.Node) (*op.Node, error) { return op.IndexSelect(x, 1, i) }, none, index, nil),
			fail.Index.Err, "every index"},
		{ofTwo(func(x, i *op.Node) (*op.Node, error) { return op.ScatterScalar(x, 1, i, 1, op.ReduceNone) }, none, index, nil),
			fail.Index.Err, "every index"},
	} {
		for _, d := range optest.Devices() {
			_, err := optest.Must(nn.NewNetworkModel(optest.Func(c.network), nn.On(d))).Run(nil, c.inputs...)
			optest.WantError(t, err, c.text)
			if !errors.Is(err, c.kind) {
				t.Errorf("%q is not a %v", err, c.kind)
			}
		}
	}
}

func TestEmptyIndicesOnValues(t *testing.T) {
	for _, d := range optest.Devices() {
		on := func(v nn.Value) nn.Value { return optest.Must(d.Upload(v)) }
		x, index, src := on(optest.Random(1, 2, 3)), on(noIndices(2, 0)), on(optest.Random(1, 2, 0))
		optest.Close(t, "gather", optest.Must(op.EvalGather(nil, x, 1, index)), src, 0)
		optest.Close(t, "scatter", optest.Must(op.EvalScatter(nil, x, 1, index, src, op.ReduceProd)), x, 0)
		optest.Close(t, "in place", optest.Must(op.EvalScatterScalar(x, x, 1, index, 7, op.ReduceNone)),
			optest.Random(1, 2, 3), 0)
	}
}

func TestACustomOpSeesEmptyTensors(t *testing.T) {
	count := op.Custom{Name: "count", Dtype: tensor.Float64,
		Shape: func([][]int) ([]int, error) { return []int{1}, nil },
		Forward: func(out *tensor.Dense, in []*tensor.Dense) error {
			out.Float64s()[0] = float64(len(in[0].Float64s()) + in[0].Shape()[1])
			return nil
		}}
	f := optest.Func(func(in []*nn.Node) ([]*nn.Node, error) { return optest.One(count.Apply(in...)) })
	got := optest.Must(optest.Must(nn.NewNetworkModel(f)).Run(nil, optest.Random(1, 0, 3)))
	optest.Close(t, "the output", got[0], filled(3, 1), 0)
}

package op_test

import (
	"fmt"
	"hash/fnv"
	"math"
	"slices"
	"testing"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/conv"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/op"
)

// Each test here is a fault of Gorgonia's that our ops guard against on a user's own machine.

var must = nn.Must

func input(g *gorgonia.ExprGraph, name string, v *tensor.Dense) *op.Node {
	return gorgonia.NewTensor(g, v.Dtype(), v.Dims(), gorgonia.WithName(name), gorgonia.WithShape(v.Shape()...), gorgonia.WithValue(v))
}

func vector(values ...float64) *tensor.Dense { return optest.Of(values, len(values)) }

func run(t *testing.T, g *gorgonia.ExprGraph, times int, options ...gorgonia.VMOpt) {
	t.Helper()
	machine := gorgonia.NewTapeMachine(g, options...)
	for range times {
		optest.NoError(t, machine.RunAll())
		machine.Reset()
	}
}

func want(t *testing.T, what string, v gorgonia.Value, values ...float64) {
	t.Helper()
	if got := optest.Floats(v); !slices.Equal(got, values) {
		t.Fatalf("%s is %v, want %v", what, got, values)
	}
}

func TestOpsThatLookAlikeStayApart(t *testing.T) {
	g := gorgonia.NewGraph()
	x := input(g, "x", vector(1, 2, 3, 4))
	first, second := must(op.Slice(x, 0, 0, 2)), must(op.Slice(x, 0, 2, 4))
	double, triple := must(op.Scale(x, 2)), must(op.Scale(x, 3))
	run(t, g, 1)
	want(t, "the first half", first.Value(), 1, 2)
	want(t, "the second half", second.Value(), 3, 4)
	want(t, "2x", double.Value(), 2, 4, 6, 8)
	want(t, "3x", triple.Value(), 3, 6, 9, 12)
}

func TestConstantsThatPrintAlikeStayApart(t *testing.T) {
	plain, marked := make([]float64, 100), make([]float64, 100)
	marked[50] = 7
	g := gorgonia.NewGraph()
	x := input(g, "x", vector(0))
	var sums []*op.Node
	for _, values := range [][]float64{plain, marked} {
		sums = append(sums, must(op.Sum(must(op.Add(x, gorgonia.NewConstant(vector(values...)))))),
			must(op.Sum(must(op.Constant(g, vector(values...))))))
	}
	run(t, g, 1)
	for i, total := range []float64{0, 0, 7, 7} {
		want(t, "a sum", sums[i].Value(), total)
	}
}

// collidingNames returns two names that give float64 vectors of length 1 the same node hash.
func collidingNames() (a, b string) {
	probe := input(gorgonia.NewGraph(), "probe", vector(0))
	prefix := fmt.Sprintf("%v%v", probe.Type(), probe.Shape())
	seen := map[uint32]string{}
	for i := uint64(0); ; i++ {
		name, h := fmt.Sprintf("%x", i*0x9e3779b97f4a7c15), fnv.New32a()
		h.Write([]byte(prefix + name))
		if other, found := seen[h.Sum32()]; found {
			return other, name
		}
		seen[h.Sum32()] = name
	}
}

func TestHashCollision(t *testing.T) {
	nameA, nameB := collidingNames()
	difference := func(g *gorgonia.ExprGraph) *op.Node {
		a, b := input(g, nameA, vector(5)), input(g, nameB, vector(3))
		if a == b || a.Hashcode() != b.Hashcode() {
			t.Fatalf("%s and %s do not collide", nameA, nameB)
		}
		return must(op.Sub(a, b))
	}
	t.Run("a tape refuses it", func(t *testing.T) {
		g := gorgonia.NewGraph()
		difference(g)
		optest.WantError(t, gorgonia.NewTapeMachine(g).RunAll(), "same hash", nameA, nameB)
	})
	t.Run("a plan is right", func(t *testing.T) {
		model := optest.Must(nn.NewNetworkModel(optest.Func(func(in []*nn.Node) ([]*nn.Node, error) {
			return []*nn.Node{difference(in[0].Graph())}, nil
		})))
		want(t, "5-3", optest.Must(model.Predict(vector(0))), 2)
	})
}

func TestSummedParametersBothTrain(t *testing.T) {
	for name, grad := range map[string]func(*op.Node, ...*op.Node) error{
		"gorgonia.Grad": func(cost *op.Node, wrt ...*op.Node) error { _, err := gorgonia.Grad(cost, wrt...); return err },
		"op.Grad":       func(cost *op.Node, wrt ...*op.Node) error { _, err := op.Grad(cost, wrt...); return err },
	} {
		g := gorgonia.NewGraph()
		a, b := input(g, "a", vector(1, 2)), input(g, "b", vector(3, 4))
		total := must(op.Add(a, b))
		optest.NoError(t, grad(must(op.Sum(must(op.Mul(total, total)))), a, b))
		run(t, g, 1)
		optest.NoError(t, gorgonia.NewVanillaSolver(gorgonia.WithLearnRate(0.5)).Step(gorgonia.NodesToValueGrads(gorgonia.Nodes{a, b})))
		want(t, name+": a", a.Value(), -3, -4)
		want(t, name+": b", b.Value(), -1, -2)
	}
}

func TestSolverCannotZeroTheGlobalOne(t *testing.T) {
	for round := range 2 {
		g := gorgonia.NewGraph()
		w := input(g, "w", vector(1, 2))
		offset := gorgonia.NewScalar(g, gorgonia.Float64, gorgonia.WithName("offset"), gorgonia.WithValue(1.0))
		optest.Must(gorgonia.Grad(must(op.Add(must(op.Sum(w)), offset)), w, offset))
		run(t, g, 1)
		want(t, fmt.Sprintf("the gradient in graph %d", round), optest.Must(w.Grad()), 1, 1)
		optest.NoError(t, gorgonia.NewVanillaSolver().Step(gorgonia.NodesToValueGrads(gorgonia.Nodes{w, offset})))
	}
}

func TestStockOpsCannotOverwriteThroughOurs(t *testing.T) {
	g := gorgonia.NewGraph()
	w, b := input(g, "w", optest.Of([]float64{1, 2, 3, 4}, 2, 2)), input(g, "b", vector(10, 10, 10, 10))
	flat := must(gorgonia.Add(must(op.Reshape(w, 4)), b))
	reshaped := must(gorgonia.Reshape(must(op.Scale(w, 2)), tensor.Shape{4}))
	run(t, g, 3)
	want(t, "w", w.Value(), 1, 2, 3, 4)
	want(t, "w + b", flat.Value(), 11, 12, 13, 14)
	want(t, "2w", reshaped.Value(), 2, 4, 6, 8)
}

func TestPanicInAnOpIsAnError(t *testing.T) {
	broken := op.Custom{Name: "broken", Dtype: tensor.Float64, Forward: func(out *tensor.Dense, _ []*tensor.Dense) error {
		out.Float64s()[out.Size()] = 1
		return nil
	}}
	g := gorgonia.NewGraph()
	must(broken.Apply(input(g, "x", vector(1))))
	optest.WantError(t, gorgonia.NewTapeMachine(g).RunAll(), "broken", "panic", "out of range")

	model := optest.Must(nn.NewNetworkModel(optest.Func(func(in []*nn.Node) ([]*nn.Node, error) { return optest.One(broken.Apply(in...)) })))
	_, err := model.Predict(vector(1))
	optest.WantError(t, err, "broken", "panic", "out of range")
}

func TestStridedViewIsReadRightly(t *testing.T) {
	g := gorgonia.NewGraph()
	x := gorgonia.NewMatrix(g, gorgonia.Float64, gorgonia.WithName("x"), gorgonia.WithShape(2, 2))
	y := must(op.Scale(x, 2))
	view := optest.Must(optest.Of([]float64{1, 2, 3, 4, 5, 6}, 2, 3).Slice(nil, gorgonia.S(1, 3)))
	optest.NoError(t, gorgonia.Let(x, view))
	run(t, g, 1)
	want(t, "2x", y.Value(), 4, 6, 10, 12)
}

func TestGradServesTwoCostsAndUnusedNodes(t *testing.T) {
	g := gorgonia.NewGraph()
	w, unused := input(g, "w", vector(1, 2)), input(g, "unused", vector(9))
	trunk := must(op.Mul(w, w))
	first := optest.Must(op.Grad(must(op.Sum(trunk)), w, unused))
	second := optest.Must(op.Grad(must(op.Sum(must(op.Scale(trunk, 3)))), w))
	run(t, g, 2)
	want(t, "the first gradient", first[0].Value(), 2, 4)
	want(t, "the unused gradient", first[1].Value(), 0)
	want(t, "the second gradient", second[0].Value(), 6, 12)
}

func TestUnusedConstantDoesNotUpsetStockGrad(t *testing.T) {
	g := gorgonia.NewGraph()
	x := input(g, "x", vector(1, 2))
	nn.Must(op.Scalar(x, 5))
	grads := optest.Must(gorgonia.Grad(nn.Must(op.Sum(nn.Must(op.Mul(x, x)))), x))
	run(t, g, 1)
	want(t, "the gradient", grads[0].Value(), 2, 4)
}

func TestMachineOptionsChangeNothing(t *testing.T) {
	for name, option := range map[string]gorgonia.VMOpt{
		"dual values": gorgonia.BindDualValues(), "trace": gorgonia.TraceExec(), "NaN watch": gorgonia.WithNaNWatch(),
	} {
		g := gorgonia.NewGraph()
		w := input(g, "w", vector(1, 2, 3, 4))
		halves := optest.Must(op.Split(must(op.Mul(w, input(g, "data", vector(1, 1, 1, 1)))), 0, 2, 2))
		optest.Must(gorgonia.Grad(must(op.Sum(must(op.Mul(halves[0], halves[1])))), w))
		run(t, g, 1, option)
		want(t, name, optest.Must(w.Grad()), 3, 4, 1, 2)
	}
}

func TestUnwantedGradientsAreNotComputed(t *testing.T) {
	calls := 0
	counted := op.Custom{Dtype: tensor.Float64,
		Forward:  func(out *tensor.Dense, in []*tensor.Dense) error { return tensor.Copy(out, in[0]) },
		Backward: func([]*tensor.Dense, []*tensor.Dense, *tensor.Dense, *tensor.Dense) error { calls++; return nil },
	}
	g := gorgonia.NewGraph()
	w, x := input(g, "w", vector(1, 2)), input(g, "x", vector(3, 4))
	cost := must(op.Sum(must(op.Mul(w, must(counted.Apply(x))))))
	optest.Must(gorgonia.Grad(cost, w))
	run(t, g, 1)
	if want(t, "the gradient", optest.Must(w.Grad()), 3, 4); calls != 0 {
		t.Fatalf("the data's backward pass ran %d times", calls)
	}
}

func TestStockOpsInsideAPlan(t *testing.T) {
	mixed := optest.Func(func(in []*nn.Node) ([]*nn.Node, error) {
		h := must(gorgonia.Tanh(must(gorgonia.Mul(in[0], must(op.Identity(in[1]))))))
		two := map[tensor.Dtype]any{tensor.Float32: float32(2), tensor.Float64: 2.0}[h.Dtype()]
		h = must(gorgonia.Add(must(op.ReLU(must(op.MatMul(h, in[2])))), gorgonia.NewConstant(two)))
		return optest.One(gorgonia.Mean(must(gorgonia.Square(h))))
	})
	optest.CheckOnHost(t, mixed, optest.Random(1, 4, 3), optest.Random(2, 3, 5), optest.Random(3, 5, 3))
}

func TestCustomOp(t *testing.T) {
	sine := op.Custom{Name: "sine", Dtype: tensor.Float64,
		Forward: func(out *tensor.Dense, in []*tensor.Dense) error {
			return each(out, func(i int) float64 { return math.Sin(optest.Floats(in[0])[i]) })
		},
		Backward: func(grads, in []*tensor.Dense, _, outGrad *tensor.Dense) error {
			return each(grads[0], func(i int) float64 { return optest.Floats(outGrad)[i] * math.Cos(optest.Floats(in[0])[i]) })
		}}
	f := optest.Func(func(in []*nn.Node) ([]*nn.Node, error) { return optest.One(sine.Apply(in[0])) })
	got := optest.CheckOnHost(t, f, vector(0, math.Pi/2, 1))
	optest.Close(t, "sine", got.Outputs[0], vector(0, 1, math.Sin(1)), 1e-15)

	sine.Backward = nil
	x := input(gorgonia.NewGraph(), "x", vector(1))
	_, err := op.Grad(must(sine.Apply(x)), x)
	optest.WantError(t, err, "sine", "no Backward")

	sine.Dtype = tensor.Dtype{}
	_, err = sine.Apply(input(gorgonia.NewGraph(), "x", optest.Random32(1, 2)))
	optest.WantError(t, err, "sine", "input 0 is float32", "Dtype is not set")
}

func each(dst *tensor.Dense, value func(i int) float64) error {
	for i := range dst.Size() {
		dst.Float64s()[i] = value(i)
	}
	return nil
}

func TestGraphMayGrowAfterARun(t *testing.T) {
	g := gorgonia.NewGraph()
	x := input(g, "x", optest.Of([]float64{1, 4, 3, 2}, 1, 1, 4))
	cost := must(op.Sum(must(conv.MaxPool1D(2).Apply(x)))) // which keeps its choices only for a reader
	run(t, g, 1)
	grads := optest.Must(op.Grad(cost, x))
	run(t, g, 1)
	want(t, "the gradient", optest.Of(optest.Floats(grads[0].Value()), 4), 0, 1, 1, 0)
}

func TestStockReadersLeaveOurValues(t *testing.T) {
	type reader = func(ours, other *op.Node) (*op.Node, error)
	unary := func(f func(*op.Node) (*op.Node, error)) reader {
		return func(ours, _ *op.Node) (*op.Node, error) { return f(ours) }
	}
	for name, read := range map[string]reader{
		"Add": gorgonia.Add, "Sub": gorgonia.Sub, "HadamardProd": gorgonia.HadamardProd, "Mul": gorgonia.Mul,
		"Neg": unary(gorgonia.Neg), "Square": unary(gorgonia.Square),
		"Transpose":  unary(func(x *op.Node) (*op.Node, error) { return gorgonia.Transpose(x) }),
		"Reshape":    unary(func(x *op.Node) (*op.Node, error) { return gorgonia.Reshape(x, tensor.Shape{4}) }),
		"Slice":      unary(func(x *op.Node) (*op.Node, error) { return gorgonia.Slice(x, gorgonia.S(1)) }),
		"Sum":        unary(func(x *op.Node) (*op.Node, error) { return gorgonia.Sum(x, 0) }),
		"scalar - x": unary(func(x *op.Node) (*op.Node, error) { return gorgonia.Sub(gorgonia.NewConstant(9.0), x) }),
	} {
		t.Run(name, func(t *testing.T) {
			// result returns -read(source(x), other), whose negation overwrites any view.
			result := func(source func(x *op.Node) *op.Node) (read0, y *op.Node) {
				g := gorgonia.NewGraph()
				read0 = source(input(g, "x", optest.Of([]float64{1, 2, 3, 4}, 2, 2)))
				y = must(gorgonia.Neg(must(read(read0, input(g, "other", optest.Of([]float64{10, 20, 30, 40}, 2, 2))))))
				run(t, g, 2)
				run(t, g, 1)
				return read0, y
			}
			_, stock := result(func(x *op.Node) *op.Node { return must(gorgonia.Abs(x)) })
			model := optest.Must(nn.NewModel(nn.Chain(), nn.Float64()))
			for what, source := range map[string]func(*op.Node) *op.Node{
				"an op":          func(x *op.Node) *op.Node { return must(op.ReLU(x)) },
				"a second part":  func(x *op.Node) *op.Node { return optest.Must(op.Split(must(op.Concat(0, x, x)), 0, 2, 2))[1] },
				"a placed model": func(x *op.Node) *op.Node { return must(optest.Must(model.In(x.Graph(), nn.Evaluation)).Forward(x)) },
			} {
				ours, y := result(source)
				optest.Close(t, what, ours.Value(), optest.Of([]float64{1, 2, 3, 4}, 2, 2), 0)
				optest.Close(t, "the result after "+what, y.Value(), stock.Value(), 0)
			}
		})
	}
}

func TestProtectedReadersStillHaveGradients(t *testing.T) {
	g := gorgonia.NewGraph()
	x := input(g, "x", vector(1, 2))
	total := must(op.Sum(x))
	cost := must(gorgonia.Square(total))
	run(t, g, 1)
	grads := optest.Must(gorgonia.Grad(cost, x))
	run(t, g, 1)
	want(t, "the sum", total.Value(), 3)
	want(t, "the gradient", grads[0].Value(), 6, 6)
}

func TestStockGradAfterOurs(t *testing.T) {
	g := gorgonia.NewGraph()
	x := input(g, "x", vector(1, 2, 3))
	square := must(op.Mul(x, x))
	first := optest.Must(op.Grad(must(op.Sum(square)), x, square))
	second := optest.Must(gorgonia.Grad(must(op.Sum(must(op.Mul(square, x)))), x))
	run(t, g, 2)
	want(t, "the gradient of the squares", first[0].Value(), 2, 4, 6)
	want(t, "the gradient of the cubes", second[0].Value(), 3, 12, 27)
	want(t, "the node's own", optest.Must(x.Grad()), 3, 12, 27)
}

func TestStockRandomNodesDiffer(t *testing.T) {
	type draw = func(s *nn.Scope, x *op.Node) *op.Node
	normal := func(g *gorgonia.ExprGraph) *op.Node {
		return gorgonia.GaussianRandomNode(g, tensor.Float64, 0, 1, 4, 16)
	}
	twice := func(f draw) ([]nn.Value, error) {
		model := optest.Must(nn.NewModel(layers.NewDense(16, 16), nn.Float64()))
		return model.Program(nn.Training, func(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) {
			x := must(op.Sigmoid(optest.Must(s.Forward(in...))[0])) // fusing this rebuilds its stock readers
			return []*nn.Node{f(s, x), f(s, x)}, nil
		}).Run(nil, optest.Random(1, 4, 16))
	}
	for name, f := range map[string]draw{
		"alone": func(s *nn.Scope, _ *op.Node) *op.Node { return normal(s.Graph()) },
		"uniform": func(s *nn.Scope, x *op.Node) *op.Node {
			return gorgonia.UniformRandomNode(x.Graph(), s.Dtype(), 0, 1, 4, 16)
		},
		"under our op": func(_ *nn.Scope, x *op.Node) *op.Node { return must(op.Add(x, normal(x.Graph()))) },
		"under stock ops": func(s *nn.Scope, x *op.Node) *op.Node {
			return must(gorgonia.Neg(must(gorgonia.Add(x, normal(s.Graph())))))
		},
		"dropout": func(s *nn.Scope, x *op.Node) *op.Node {
			if !s.Training() {
				return x
			}
			return must(gorgonia.Dropout(x, 0.5))
		},
	} {
		if out := optest.Must(twice(f)); slices.Equal(optest.Floats(out[0]), optest.Floats(out[1])) {
			t.Errorf("%s: both draws are %v", name, out[0])
		}
	}
	_, err := twice(func(_ *nn.Scope, x *op.Node) *op.Node { return normal(x.Graph()) })
	optest.WantError(t, err, "one node of two random ones of shape [4 16]")
}

func TestStockDropoutsThatMergedAreRefused(t *testing.T) {
	twice := func(between func(*nn.Node) *nn.Node) error {
		model := optest.Must(nn.NewNetworkModel(optest.Func(func(in []*nn.Node) ([]*nn.Node, error) {
			first := between(nn.Must(gorgonia.Dropout(in[0], 0.5)))
			return []*nn.Node{first, nn.Must(gorgonia.Dropout(in[0], 0.5))}, nil
		})))
		_, err := model.Run(nil, optest.Random(1, 2, 8))
		return err
	}
	optest.WantError(t, twice(func(n *nn.Node) *nn.Node { return n }), "two dropouts", "op.Dropout")
	optest.NoError(t, twice(func(n *nn.Node) *nn.Node { return nn.Must(op.Neg(n)) }))
}

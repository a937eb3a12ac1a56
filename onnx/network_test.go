package onnx_test

import (
	"errors"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/onnxpb"
	"github.com/nn/nn/internal/testkit/onnxtest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/onnx"
	"github.com/nn/nn/rnn"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

// checkRuns wants the same outputs from a live and a frozen model.
func checkRuns(t *testing.T, net nn.Network, inputs []nn.Value, want ...nn.Value) {
	t.Helper()
	model := fail.Must(nn.NewNetworkModel(net))
	checkOutputs(t, model.Run, inputs, want...)
	checkOutputs(t, fail.Must(model.Freeze()).Run, inputs, want...)
}

func checkOutputs(t *testing.T, run func([]nn.Value, ...nn.Value) ([]nn.Value, error), inputs []nn.Value, want ...nn.Value) {
	t.Helper()
	got, err := run(nil, inputs...)
	if err != nil || len(got) != len(want) {
		t.Fatalf("got %d outputs and the error %v, want %d", len(got), err, len(want))
	}
	for i := range got {
		if err := onnxtest.Compare(got[i], want[i], 1e-5); err != nil {
			t.Errorf("output %d: %v", i, err)
		}
	}
}

// counted counts the graphs that are built of a network.
type counted struct {
	*onnx.Network
	graphs int
}

func (c *counted) ForwardAll(s *nn.Scope, inputs []*nn.Node) ([]*nn.Node, error) {
	c.graphs++
	return c.Network.ForwardAll(s, inputs)
}

func TestThereIsOnePlanForEachValueThatSteers(t *testing.T) {
	reshaped := graphOf("r", node("r", "Reshape", "x shape"))
	net := &counted{Network: networkOf(graphOf("y", "x", "reshapes", "shape",
		node("y", "If", "reshapes", "then_branch", reshaped, "else_branch", graphOf("n", node("n", "Neg", "x")))))}
	model := fail.Must(nn.NewNetworkModel(net))
	for _, first := range []float32{1, 5} {
		x := []float32{first, 2, 3, 4}
		for _, shape := range [][]int{{1, 4}, {2, 2}, {4, 1}} {
			checkOutputs(t, model.Run, []nn.Value{arrayOf(x), arrayOf(false), arrayOf(shape)}, arrayOf([]float32{-first, -2, -3, -4}))
			checkOutputs(t, model.Run, []nn.Value{arrayOf(x), arrayOf(true), arrayOf(shape)}, arrayOf(x, shape...))
		}
	}
	if net.graphs != 4 {
		t.Errorf("%d graphs were built, want 1 without a shape and 1 for each of 3", net.graphs)
	}
}

func TestAConditionOnTheDataNeedsNoNewPlan(t *testing.T) {
	choosing := func(otherwise string) *onnx.Network {
		return networkOf(graphOf("y", "x", stored("zero", float32(0)), node("sum", "ReduceSum", "x"), node("c", "Less", "sum zero"),
			node("y", "If", "c", "then_branch", graphOf("n", node("n", "Neg", "x")), "else_branch", graphOf(otherwise))))
	}
	net := &counted{Network: choosing("x")}
	model := fail.Must(nn.NewNetworkModel(net))
	checkOutputs(t, model.Run, []nn.Value{arrayOf([]float32{1, -3})}, arrayOf([]float32{-1, 3}))
	checkOutputs(t, model.Run, []nn.Value{arrayOf([]float32{3, -1})}, arrayOf([]float32{3, -1}))
	if net.graphs != 1 {
		t.Errorf("%d graphs were built, want 1", net.graphs)
	}
	_, err := fail.Must(nn.NewNetworkModel(choosing("sum"))).Run(nil, arrayOf([]float32{1, -3}))
	wantError(t, err, "depends on the data", "float32 [2] and float32 [1]")
}

func TestErrorsNameTheInputOrTheNode(t *testing.T) {
	file := fileOf(onnxtest.Classifier())
	wantError(t, runFile(file), `got 0 inputs, want 1: "x"`)
	wantError(t, runFile(file, valueOf(noise("x", 2, 3, 9, 8))), `input 0, "x", is float32 [2 3 9 8], want float32 [batch 3 8 8]`)
	if err := runFile(file, arrayOf(make([]int64, 192), 1, 3, 8, 8)); !errors.Is(err, nn.ErrType) {
		t.Errorf("got %v, want ErrType", err)
	}
	lookUp := fileOf(graphOf("y", "i", noise("table", 3, 2), node("y", "Gather", "table i")))
	for _, index := range []int64{3, -4} {
		err := runFile(lookUp, arrayOf([]int64{0, index}))
		if wantError(t, err, `node "y" (Gather)`); !errors.Is(err, nn.ErrIndex) {
			t.Errorf("got %v, want ErrIndex", err)
		}
	}
}

func TestAFunctionTakesItsCallersAttributes(t *testing.T) {
	leaky := node("b", "LeakyRelu", "a")
	leaky.Attributes = []*onnxpb.Attribute{{Name: "alpha", Reference: "slope"}}
	f := &onnxpb.Function{Name: "F", Inputs: []string{"a"}, Outputs: []string{"b"}, Nodes: []*onnxpb.Node{leaky},
		Defaults: node("", "", "", "slope", 0.5).Attributes}
	net := networkOf(graphOf("y z", "x", node("z", "F", "y", "slope", 3.0), node("y", "F", "x")), f)
	checkRuns(t, net, []nn.Value{arrayOf([]float32{-2, 1})}, arrayOf([]float32{-1, 1}), arrayOf([]float32{-3, 1}))
}

func TestAFrozenModelKeepsWhatItDerivedFromItsOwnWeights(t *testing.T) {
	net := networkOf(graphOf("y", "x", stored("w", []float32{1, 2}), node("square", "Mul", "w w"), node("y", "Add", "x square")))
	model := fail.Must(nn.NewNetworkModel(net))
	before := fail.Must(model.Freeze())
	checkOutputs(t, before.Run, []nn.Value{arrayOf(float32(1))}, arrayOf([]float32{2, 5}))
	fail.Check(net.Params()[0].Param.Set(arrayOf([]float32{3, 4})))
	checkOutputs(t, before.Run, []nn.Value{arrayOf([]float32{0})}, arrayOf([]float32{1, 4}))
	checkRuns(t, net, []nn.Value{arrayOf([]float32{0})}, arrayOf([]float32{9, 16}))
}

func TestAStreamNeedsALayerThatRemembers(t *testing.T) {
	net, x := networkOf(graphOf("y", "x", node("y", "Relu", "x"))), valueOf(noise("x", 4, 1, 2))
	wantError(t, fail.Must(nn.NewModel(net)).NewStream().Read(nil, x), "an imported network remembers nothing")
	fail.Check(fail.Must(nn.NewModel(nn.Chain(net, rnn.NewGRU(2, 2)))).NewStream().Read(nil, x))
}

func trainableNames(net nn.Network) (names []string) {
	for _, p := range net.Params() {
		if p.Param.Trainable() {
			names = append(names, p.Name)
		}
	}
	return names
}

func TestOnlyWeightsAreTrainable(t *testing.T) {
	literal := func(name string, values any) *onnxpb.Node {
		return node(name, "Constant", "", "value", stored("", values))
	}
	for want, g := range map[string]*onnxpb.Graph{
		"conv.weight norm.weight norm.bias head.weight head.bias": onnxtest.Classifier(),
		"w": graphOf("y", "x", noise("w", 2), stored("half", float32(0.5)), stored("scales", []float32{2}),
			stored("mask", []float32{0, -math.MaxFloat32}), literal("means", []float32{1, 2}),
			node("a", "Sum", "x w half mask means"), node("y", "Resize", "a _ scales")),
		"filter bias": graphOf("y", "x", literal("filter", [][][]float32{{{1, 2}}}), literal("bias", []float32{1}),
			literal("six", []float32{6}), node("a", "Conv", "x filter bias"), node("y", "Div", "a six")),
		"normed": graphOf("y", "x", noise("normed", 2), literal("ones", []float32{1, 1}), literal("zeros", []float32{0, 0}),
			node("a", "Mul", "x normed"), node("y", "InstanceNormalization", "a ones zeros")),
		"val_1 gain": graphOf("y", "x", noise("val_1", 2), noise("val_2", 1), noise("gain", 1), stored("val_3", []float32{1, 1}),
			node("a", "Sum", "x val_1 val_2 gain"), node("y", "LayerNormalization", "a val_3")),
		"bounding": graphOf("y", "x", noise("bounding", 2), node("a", "Mul", "x bounding"), node("top", "ReduceMean", "a"),
			node("b", "Clip", "a _ top"), node("y", "Pad", "b pads top"), stored("pads", []int64{1, 1})),
		"typing": graphOf("y", "x", noise("typing", 1), node("a", "Mul", "x typing"), stored("two", []int64{2}),
			node("scale", "CastLike", "two a"), node("y", "Resize", "a _ scale")),
	} {
		if got := strings.Join(trainableNames(networkOf(g)), " "); got != want {
			t.Errorf("the trainable parameters are %q, want %q", got, want)
		}
	}
}

func TestFineTuningChangesOnlyWhatIsNotFrozen(t *testing.T) {
	build := func() (*onnx.Network, *nn.Model) {
		body := fail.Must(networkOf(onnxtest.Classifier()).Cut("features"))
		fail.Must(body.Cut("filtered")).SetFrozen(true)
		return body, fail.Must(nn.NewModel(nn.Chain(body, layers.NewDense(6, 2)), nn.Seed(1)))
	}
	body, model := build()
	x, y := valueOf(noise("x", 4, 3, 8, 8)), arrayOf([]int64{0, 1, 1, 0})
	trainer := train.New(model, loss.CrossEntropy(), solver.NewAdam(0.05))
	for range 5 {
		fail.Must(trainer.Step(x, y))
	}
	_, fresh := build()
	for i, p := range body.Params() {
		same := onnxtest.Compare(fail.Must(p.Param.Value()), fail.Must(fresh.Params()[i].Param.Value()), 0) == nil
		if want := p.Name != "norm.weight" && p.Name != "norm.bias"; same != want {
			t.Errorf("whether %s is unchanged is %v, want %v", p.Name, same, want)
		}
	}
	saved := filepath.Join(t.TempDir(), "tuned.safetensors")
	fail.Check(model.Save(saved))
	fail.Check(fresh.Load(saved))
	checkOutputs(t, fresh.Run, []nn.Value{x}, fail.Must(model.Predict(x)))

	_, err := body.Cut("scores")
	wantError(t, err, `"scores" is not among`)
	_, err = body.Cut("absent")
	wantError(t, err, `no value named "absent"`)
}

// The cells that no kernel has are written out. A clip that is never reached picks that way for those that one has.
func TestWrittenOutCellsMatchTheKernels(t *testing.T) {
	for op, gates := range map[string]int{"RNN": 1, "GRU": 3, "LSTM": 4} {
		build := func(more ...any) *onnx.Network {
			return networkOf(graphOf("y h", "x", "lengths", noise("w", 2, gates*3, 2), noise("r", 2, gates*3, 3),
				noise("b", 2, gates*6), noise("first", 2, 3, 3), node("y h", op, "x w r b lengths first",
					append(more, "direction", "bidirectional", "linear_before_reset", 1)...)))
		}
		inputs := []nn.Value{valueOf(noise("x", 4, 3, 2)), arrayOf([]int32{4, 1, 3})}
		checkRuns(t, build("clip", 1e6), inputs, fail.Must(fail.Must(nn.NewNetworkModel(build())).Run(nil, inputs...))...)
	}
}

func TestAFloat64ModelComputesInFloat64(t *testing.T) {
	net := networkOf(graphOf("y", onnxtest.Declare("x", onnxpb.Element_FLOAT, 2), stored("w", []float32{1, 2}),
		stored("one", float32(1)), node("sum", "Add", "x w"), node("y", "Sub", "sum one")))
	model := fail.Must(nn.NewNetworkModel(net, nn.Float64()))
	checkOutputs(t, model.Run, []nn.Value{arrayOf([]float64{1e-9, -1})}, arrayOf([]float64{1e-9, 0}))
	checkOutputs(t, model.Run, []nn.Value{arrayOf([]float32{3, 4})}, arrayOf([]float64{3, 5}))
}

// Its reader rounds the first product to float32, but the second must be exact past 2²⁴.
func TestIntegerProductsAreExact(t *testing.T) {
	const k = 1001
	net := networkOf(graphOf("rounded exact", "x", stored("w", slices.Repeat([]uint8{255}, k), k, 1),
		node("first", "MatMulInteger", "x w"), node("rounded", "Cast", "first", "to", int(onnxpb.Element_FLOAT)),
		node("exact", "MatMulInteger", "x w")))
	checkRuns(t, net, []nn.Value{arrayOf(slices.Repeat([]uint8{255}, k), 1, k)},
		arrayOf([][]float32{{255 * 255 * k}}), arrayOf([][]int32{{255 * 255 * k}}))
}

func TestSlicesClampAsTheFormatSays(t *testing.T) {
	net := networkOf(graphOf("y", "x", "from", "to", "step", node("y", "Slice", "x from to _ step")))
	model := fail.Must(nn.NewNetworkModel(net))
	for bounds, want := range map[[3]int64][]float32{
		{-1, math.MinInt64, -1}: {3, 2, 1, 0}, {9, 0, -2}: {3, 1}, {-9, -9, -1}: {0}, {1, 2, -1}: {}, {3, -9, math.MinInt64}: {3},
		{-9, math.MaxInt64, 3}: {0, 3}, {3, 1, 1}: {}, {1, 9, math.MaxInt64}: {1},
	} {
		inputs := []nn.Value{arrayOf([]float32{0, 1, 2, 3}), arrayOf(bounds[:1]), arrayOf(bounds[1:2]), arrayOf(bounds[2:])}
		checkOutputs(t, model.Run, inputs, arrayOf(want))
	}
}

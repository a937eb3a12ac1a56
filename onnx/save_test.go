package onnx_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/conv"
	"github.com/nn/nn/internal/testkit/exporttest"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/onnx"
	"github.com/nn/nn/op"
	"github.com/nn/nn/rnn"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

// exported saves a model and loads it.
func exported(t *testing.T, model onnx.Runner, samples []nn.Value, options ...onnx.SaveOption) (*onnx.Network, error) {
	path := filepath.Join(t.TempDir(), "model.onnx")
	if err := onnx.SaveWith(path, model, samples, options...); err != nil {
		return nil, err
	}
	return onnx.Load(path)
}

func randoms(shapes ...[]int) (values []nn.Value) {
	for i, shape := range shapes {
		values = append(values, optest.Random32(uint64(i), shape...))
	}
	return values
}

func checkAxes(t *testing.T, v onnx.Value, name string, want ...onnx.Axis) {
	t.Helper()
	if v.Name != name || !slices.Equal(v.Axes, want) {
		t.Errorf("got %s with axes %v, want %s with %v", v.Name, v.Axes, name, want)
	}
}

func fixedAxis(n int) onnx.Axis         { return onnx.Axis{Length: n} }
func dynamicAxis(name string) onnx.Axis { return onnx.Axis{Length: -1, Name: name} }

func TestSaveFindsTheDynamicAxesFromASampleOfOnes(t *testing.T) {
	cnn := optest.Must(nn.NewModel(nn.Chain(conv.New2D(1, 2, 1), conv.MaxPool2D(4), layers.Flatten(), layers.NewDense(8, 1))))
	net := optest.Must(exported(t, cnn, randoms([]int{1, 1, 8, 8})))
	checkAxes(t, net.Inputs()[0], "input", dynamicAxis("input_axis0"), fixedAxis(1), fixedAxis(8), fixedAxis(8))
	checkAxes(t, net.Outputs()[0], "output", dynamicAxis("input_axis0"), fixedAxis(1))

	gru := optest.Must(nn.NewNetworkModel(rnn.NewGRU(5, 3)))
	net = optest.Must(exported(t, gru, []nn.Value{optest.RandomOneHot(1, 5, 1, 1), optest.Of([]int32{1}, 1)},
		onnx.InputNames("letters"), onnx.OutputNames("y", "h"), onnx.DynamicAxis(0, 0, "steps"), onnx.DynamicAxis(1, 0, "batch"),
		onnx.Metadata("alphabet", "abcde")))
	checkAxes(t, net.Inputs()[0], "letters", dynamicAxis("steps"), dynamicAxis("batch"))
	checkAxes(t, net.Inputs()[1], "input1", dynamicAxis("batch"))
	checkAxes(t, net.Outputs()[1], "h", fixedAxis(1), dynamicAxis("batch"), fixedAxis(3))
	if in := net.Inputs(); in[0].Dtype != tensor.Int64 || in[1].Dtype != tensor.Int32 || net.Metadata()["alphabet"] != "abcde" {
		t.Errorf("the inputs are %v and the notes %v", in, net.Metadata())
	}
}

// Each of these would give a file that is right for the sample, [5 2 3], and wrong at some other length.
func TestSaveRefusesAnAxisThatWouldBeWrong(t *testing.T) {
	only := func(when func(steps int) bool, f func(*nn.Node) (*nn.Node, error)) nn.Layer {
		return layers.Func("odd", func(x *nn.Node) (*nn.Node, error) {
			if when(x.Shape()[0]) {
				return f(x)
			}
			return op.Scale(x, 2)
		})
	}
	always := func(int) bool { return true }
	for name, l := range map[string]nn.Layer{
		"Scan":     rnn.NewScan(rnn.NewGRUCell(3, 2)),
		"one":      only(func(steps int) bool { return steps == 1 }, op.Tanh),
		"long":     only(func(steps int) bool { return steps > 2000 }, op.Tanh),
		"even":     only(func(steps int) bool { return steps%2 == 0 }, op.Neg),
		"squeezed": only(always, func(x *nn.Node) (*nn.Node, error) { return op.Squeeze(x, 0) }),
		"log":      only(always, func(x *nn.Node) (*nn.Node, error) { return op.Scale(x, math.Log(float64(x.Shape()[0]+1))) }),
		"table": only(always, func(x *nn.Node) (*nn.Node, error) {
			return op.Add(x, must(op.Constant(x.Graph(), optest.Random32(1, x.Shape()[0], 1, 1))))
		}),
	} {
		t.Run(name, func(t *testing.T) {
			model := optest.Must(nn.NewModel(nn.Chain(layers.NewDense(3, 3), l)))
			_, err := exported(t, model, randoms([]int{5, 2, 3}))
			optest.WantError(t, err, "axis 0 of input 0 cannot be dynamic", "layer 1 (", "onnx.FixedAxes(0, 0)")
			net := exporttest.Check(t, model, func(batch, _ int) []nn.Value { return randoms([]int{5, batch, 3}) }, onnx.FixedAxes(0, 0))
			checkAxes(t, net.Inputs()[0], "input", fixedAxis(5), dynamicAxis("input_axis1"), fixedAxis(3))
		})
	}
}

func TestSaveNamesTheLayerThatCannotBeExported(t *testing.T) {
	custom := op.Custom{Name: "mine", Dtype: tensor.Float32, Forward: func(*tensor.Dense, []*tensor.Dense) error { return nil }}
	for want, l := range map[string]nn.Layer{
		"it is Go code":  layers.Func("custom", func(x *nn.Node) (*nn.Node, error) { return custom.Apply(x) }),
		"Gorgonia's own": layers.Func("stock", gorgonia.Tanh),
		"carried":        rnn.NewStateful(rnn.NewGRUCell(3, 2)),
		"of a gradient": layers.Func("slope", func(x *nn.Node) (*nn.Node, error) {
			return optest.Must(op.Grad(must(op.Of(x).Tanh().Sum().Node()), x))[0], nil
		}),
	} {
		_, err := exported(t, optest.Must(nn.NewModel(nn.Chain(layers.NewDense(3, 3), l))), randoms([]int{2, 3}))
		optest.WantError(t, err, "layer 1 (", want)
	}
}

func TestSaveRefusesBadArgumentsAndKeepsTheOldFile(t *testing.T) {
	model, x := optest.Must(nn.NewModel(layers.NewDense(3, 2))), randoms([]int{2, 3})
	folder := t.TempDir()
	path := filepath.Join(folder, "model.onnx")
	optest.NoError(t, onnx.Save(path, model, x...))
	before := optest.Must(os.ReadFile(path))
	norm := optest.Must(nn.NewModel(layers.NewBatchNorm(3)))
	training := norm.Program(nn.Training, func(s *nn.Scope, in nodes) (nodes, error) { return s.Forward(in...) })
	for want, err := range map[string]error{
		"want an *nn.Model":        onnx.Save(path, nil, x...),
		"the model is nil":         onnx.Save(path, (*nn.Model)(nil), x...),
		"got 0 inputs":             onnx.Save(path, model),
		"input 0":                  onnx.Save(path, model, nil),
		"want last axis 3":         onnx.Save(path, model, randoms([]int{2, 4})...),
		"or a statistic":           onnx.Save(path, training, x...),
		"cannot be exported; floa": onnx.Save(path, optest.Must(nn.NewModel(layers.NewDense(3, 2), nn.Elements(tensor.Complex64))), x...),
		"not a regular file":       onnx.Save(folder, model, x...),
		"names for 2 inputs":       onnx.SaveWith(path, model, x, onnx.InputNames("a", "b")),
		"given twice":              onnx.SaveWith(path, model, x, onnx.InputNames("a"), onnx.OutputNames("a")),
		"not UTF-8":                onnx.SaveWith(path, model, x, onnx.Metadata("a", "\xff")),
		"no input 1":               onnx.SaveWith(path, model, x, onnx.FixedAxes(1)),
		"no axis 2 of input 0":     onnx.SaveWith(path, model, x, onnx.FixedAxes(0, 2)),
		`dynamic axis "width"`:     onnx.SaveWith(path, model, x, onnx.DynamicAxis(0, 1, "width")),
	} {
		optest.WantError(t, err, "onnx: save", want)
	}
	if !reflect.DeepEqual(optest.Must(os.ReadFile(path)), before) || len(optest.Must(os.ReadDir(folder))) != 1 {
		t.Error("a failed save changed the folder")
	}
}

func TestSaveKeepsOneFileOfExternalData(t *testing.T) {
	path, x := filepath.Join(t.TempDir(), "a [1].onnx"), randoms([]int{2, 40})
	for seed, options := range [][]onnx.SaveOption{{onnx.ExternalData()}, {onnx.ExternalData()}, nil} {
		model := optest.Must(nn.NewModel(nn.Chain(layers.NewDense(40, 30), layers.NewDense(30, 40)), nn.Seed(int64(seed))))
		optest.NoError(t, onnx.SaveWith(path, model, x, options...))
		if files := optest.Must(os.ReadDir(filepath.Dir(path))); len(files) != 1+len(options) {
			t.Fatalf("save %d left %v", seed, files)
		}
		imported := optest.Must(nn.NewModel(optest.Must(onnx.Load(path))))
		optest.Close(t, "output", optest.Must(imported.Predict(x[0])), optest.Must(model.Predict(x[0])), 1e-6)
	}
}

func TestExportWithExternalDataOnEachDevice(t *testing.T) {
	for _, d := range optest.Devices() {
		model := optest.Must(nn.NewModel(nn.Chain(layers.NewDense(40, 30), layers.NewDense(30, 40)), nn.On(d)))
		exporttest.Check(t, optest.Must(model.Freeze()), func(batch, _ int) []nn.Value { return randoms([]int{batch, 40}) }, onnx.ExternalData())
	}
}

func TestExportOfFloat64(t *testing.T) {
	model := disturbed(nn.NewModel(nn.Chain(layers.NewDense(3, 4), layers.NewLayerNorm(4), layers.LeakyReLU(0.1)), nn.Float64()))
	exporttest.Check(t, model, func(batch, _ int) []nn.Value { return []nn.Value{optest.Random(1, batch, 3)} })
}

func TestExportOfRandomNumbersKeepsEachDraw(t *testing.T) {
	noisy := optest.Must(nn.NewModel(layers.Dropout(0.5))).Program(nn.Training, func(s *nn.Scope, in nodes) (nodes, error) {
		ones := must(op.Ones(s.Graph(), tensor.Float32, in[0].Shape()[0], 1<<16))
		a, b := optest.Must(s.Forward(ones))[0], optest.Must(s.Forward(ones))[0]
		return optest.One(op.Of(a).Mul(b).Mean().Mul(4).Round().Node()) // 8 if the two masks were one
	})
	exporttest.Check(t, noisy, func(batch, _ int) []nn.Value { return randoms([]int{batch}) })
}

func TestExportPinsAnInputThatPicksABranch(t *testing.T) {
	net := networkOf(graphOf("y", "x", "rate", stored("high", int64(16000)), stored("axes", []int64{0}), node("c", "Equal", "rate high"),
		node("y", "If", "c", "then_branch", graphOf("n", node("n", "Neg", "x")), "else_branch", graphOf("u", node("u", "Unsqueeze", "x axes")))))
	again := exporttest.Check(t, optest.Must(nn.NewNetworkModel(net)), func(batch, _ int) []nn.Value {
		return append(randoms([]int{batch}), arrayOf(int64(16000)))
	})
	_, err := optest.Must(nn.NewNetworkModel(again)).Run(nil, arrayOf([]float32{1}), arrayOf(int64(8000)))
	optest.WantError(t, err, "input 1 must be [16000]")
}

// Relative positions are such indices.
func TestExportOfIndicesThatFollowFromALength(t *testing.T) {
	net := networkOf(graphOf("y", "x", noise("table", 5), stored("zero", int64(0)), stored("one", int64(1)), stored("three", int64(3)),
		node("n", "Size", "x"), node("steps", "Range", "zero n one"), node("at", "Mod", "steps three"), node("back", "Sub", "at one"),
		node("bias", "Gather", "table back"), node("y", "Add", "x bias")))
	exporttest.Check(t, optest.Must(nn.NewNetworkModel(net)), func(_, steps int) []nn.Value { return randoms([]int{steps}) })
}

func TestExportOfAFineTunedNetwork(t *testing.T) {
	images := func(batch, length int) []nn.Value { return randoms([]int{batch, 3, length + 4, 9}) }
	original := nn.Chain(conv.New2D(3, 4, 3), layers.NewBatchNorm(4), layers.ReLU(), conv.GlobalAvgPool(), layers.Flatten(), layers.NewDense(4, 9))
	whole := optest.Must(exported(t, disturbed(nn.NewModel(original)), images(1, 1)))
	model := optest.Must(nn.NewModel(nn.Chain(optest.Must(whole.Cut("/4/Reshape_output_0")), layers.NewDense(4, 3))))
	optest.Must(train.New(model, loss.CrossEntropy(), solver.NewAdam(0.01)).Step(images(2, 0)[0], optest.Of([]int{0, 2}, 2)))
	exporttest.Check(t, model, images)
}

func TestExportOfAnImportedNetworkKeepsItsNames(t *testing.T) {
	bert := optest.Must(onnx.Load("testdata/bert/model.onnx"))
	var samples []nn.Value
	for i := range bert.Inputs() {
		samples = append(samples, optest.Must(onnx.LoadTensor(fmt.Sprintf("testdata/bert/test_data_set_0/input_%d.pb", i))))
	}
	net := exporttest.Check(t, optest.Must(nn.NewNetworkModel(bert)), func(batch, steps int) (in []nn.Value) {
		for i, sample := range samples {
			shape := []int{batch, steps}
			for axis, a := range bert.Inputs()[i].Axes {
				if a.Length > 0 {
					shape[axis] = a.Length
				}
			}
			elements := slices.Repeat(sample.(*tensor.Dense).Int64s(), 100)
			in = append(in, optest.Of(elements[:shape[0]*shape[1]], shape...))
		}
		return in
	})
	if !reflect.DeepEqual(net.Inputs(), bert.Inputs()) || net.Outputs()[0].Name != bert.Outputs()[0].Name {
		t.Errorf("the inputs are %v and the outputs %v, want %v and %v", net.Inputs(), net.Outputs(), bert.Inputs(), bert.Outputs())
	}
}

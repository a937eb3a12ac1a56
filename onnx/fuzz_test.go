package onnx_test

import (
	"bytes"
	"cmp"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/onnxpb"
	"github.com/nn/nn/internal/testkit/onnxtest"
	"github.com/nn/nn/onnx"
)

// seedFiles has the models of any folder that $NN_ONNX names, such as ONNX's own cases.
func seedFiles() [][]byte {
	files := [][]byte{fileOf(onnxtest.Classifier()), fileOf(nested(3)),
		fileOf(graphOf("y", noise("x", 2), node("y", "F1", "x")), doubling(2)...)}
	more, _ := filepath.Glob(filepath.Join(cmp.Or(os.Getenv("NN_ONNX"), "testdata"), "*", "model.onnx"))
	for _, name := range more {
		files = append(files, fail.Must(os.ReadFile(name)))
	}
	return files
}

// panicOf builds a file's graph for inputs that all equal fill. It returns any panic, even one that became an error.
func panicOf(file []byte, fill float64) error {
	err := fail.Try(func() {
		net := fail.Must(onnx.Read(bytes.NewReader(file)))
		_ = net.Summary().String()
		fail.Must(fail.Must(nn.NewNetworkModel(net)).Summary(samplesFor(net, fill)...))
	})
	if err != nil && strings.Contains(err.Error(), "panic: ") {
		return err
	}
	return nil
}

func samplesFor(net *onnx.Network, fill float64) (inputs []nn.Value) {
	for _, in := range net.Inputs() {
		spec := array.Spec{Dtype: cmp.Or(in.Dtype, tensor.Float32)}
		for _, axis := range in.Axes {
			spec.Shape = append(spec.Shape, max(axis.Length, 0))
		}
		if array.CheckShape(spec.Shape) != nil || spec.Len() > 1<<14 {
			fail.With("the inputs are too large to try")
		}
		inputs = append(inputs, graph.Value(fail.Must(array.FromFloats(spec, slices.Repeat([]float64{fill}, spec.Len())))))
	}
	return inputs
}

func FuzzLoad(f *testing.F) {
	for _, file := range seedFiles() {
		f.Add(file, 1.0)
	}
	f.Fuzz(func(t *testing.T, file []byte, fill float64) {
		if err := panicOf(file, fill); err != nil {
			t.Fatal(err)
		}
	})
}

var oddNumbers = []int64{0, 1, 2, 3, 7, -1, -2, -9, math.MaxInt32, 1 << 40, math.MaxInt64, math.MinInt64}

func pick[T any](r *rand.Rand, among []T) *T {
	if len(among) == 0 {
		return new(T)
	}
	return &among[r.IntN(len(among))]
}

// resized drops or repeats an element.
func resized[T any](r *rand.Rand, list []T) []T {
	if len(list) > 0 && r.IntN(2) == 0 {
		return append(list, *pick(r, list))
	}
	return list[:max(len(list)-1, 0)]
}

// damage makes one change that leaves the file well formed, which changing bytes seldom does.
func damage(r *rand.Rand, m *onnxpb.Model) {
	n := *pick(r, m.Graph.Nodes)
	a := cmp.Or(*pick(r, n.Attributes), new(onnxpb.Attribute))
	input := cmp.Or((*pick(r, m.Graph.Inputs)).GetType().GetTensor(), new(onnxpb.TensorType))
	shape := cmp.Or(input.Shape, new(onnxpb.Shape))
	switch odd := *pick(r, oddNumbers); r.IntN(10) {
	case 0:
		a.I, a.F, *pick(r, a.Ints) = &odd, new(float32(odd)), odd
	case 1:
		a.Ints = resized(r, a.Ints)
	case 2:
		n.Attributes = resized(r, n.Attributes)
	case 3:
		n.Inputs = resized(r, n.Inputs)
	case 4:
		*pick(r, n.Inputs) = *pick(r, append([]string{""}, n.Inputs...))
	case 5:
		n.Outputs = append(n.Outputs, "more")
	case 6:
		shape.Dims = resized(r, shape.Dims)
	case 7:
		*pick(r, shape.Dims) = &onnxpb.Dimension{Length: new(r.Int64N(5))}
	case 8:
		input.Element = onnxpb.Element(1 + r.IntN(13))
	default:
		(*pick(r, m.Opsets)).Version = 1 + r.Int64N(27)
	}
}

func TestADamagedGraphNeverPanics(t *testing.T) {
	r, reported := rand.New(rand.NewPCG(1, 1)), map[string]bool{}
	for _, file := range seedFiles() {
		for range 40 {
			var m onnxpb.Model
			fail.Check(proto.Unmarshal(file, &m))
			for range r.IntN(3) {
				damage(r, &m)
			}
			if err := panicOf(fail.Must(proto.Marshal(&m)), float64(*pick(r, oddNumbers))); err != nil && !reported[err.Error()] {
				reported[err.Error()] = true
				t.Error(err)
			}
		}
	}
}

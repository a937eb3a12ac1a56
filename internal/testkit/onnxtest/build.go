package onnxtest

import (
	"math/rand/v2"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/onnxfile"
	"github.com/nn/nn/internal/onnxpb"
)

// Node takes its results and operands as lists with spaces, in which _ is one that is left out.
// Attributes are names, each followed by its value.
func Node(results, op, operands string, attributes ...any) *onnxpb.Node {
	n := &onnxpb.Node{OpType: op, Inputs: names(operands), Outputs: names(results)}
	for pair := range slices.Chunk(attributes, 2) {
		a := &onnxpb.Attribute{Name: pair[0].(string)}
		switch v := pair[1].(type) {
		case int:
			a.Kind, a.I = onnxpb.Attribute_INT, new(int64(v))
		case float64:
			a.Kind, a.F = onnxpb.Attribute_FLOAT, new(float32(v))
		case string:
			a.Kind, a.S = onnxpb.Attribute_STRING, &v
		case []int64:
			a.Kind, a.Ints = onnxpb.Attribute_INTS, v
		case []string:
			a.Kind, a.Strings = onnxpb.Attribute_STRINGS, v
		case *onnxpb.Tensor:
			a.Kind, a.T = onnxpb.Attribute_TENSOR, v
		default:
			a.Kind, a.G = onnxpb.Attribute_GRAPH, v.(*onnxpb.Graph)
		}
		n.Attributes = append(n.Attributes, a)
	}
	return n
}

func names(list string) []string {
	all := strings.Fields(list)
	for i, name := range all {
		if name == "_" {
			all[i] = ""
		}
	}
	return all
}

// Tensor takes what nn.Tensor does.
func Tensor(name string, values any, shape ...int) *onnxpb.Tensor {
	a := fail.Must(array.Of(fail.Must(nn.Tensor(values, shape...))))
	t := &onnxpb.Tensor{Name: name, Element: onnxpb.ElementOf(a.Dtype), RawData: a.Buffer.Bytes()}
	for _, n := range a.Shape {
		t.Dims = append(t.Dims, int64(n))
	}
	return t
}

// Noise returns float32s from -1 to 1, which the name fixes.
func Noise(name string, shape ...int) *onnxpb.Tensor {
	var seed [32]byte
	copy(seed[:], name)
	r, values := rand.New(rand.NewChaCha8(seed)), make([]float32, array.Product(shape))
	for i := range values {
		values[i] = 2*r.Float32() - 1
	}
	return Tensor(name, values, shape...)
}

// Value returns a tensor as a model takes it.
func Value(t *onnxpb.Tensor) nn.Value { return graph.Value(onnxfile.Decode(t)) }

// Declare describes an input. A length of -1 makes an axis dynamic.
func Declare(name string, element onnxpb.Element, shape ...int64) *onnxpb.ValueInfo {
	declared := &onnxpb.TensorType{Element: element, Shape: new(onnxpb.Shape)}
	for _, n := range shape {
		d := &onnxpb.Dimension{Name: "batch"}
		if n >= 0 {
			d = &onnxpb.Dimension{Length: &n}
		}
		declared.Shape.Dims = append(declared.Shape.Dims, d)
	}
	return &onnxpb.ValueInfo{Name: name, Type: &onnxpb.Type{Tensor: declared}}
}

// Graph sorts its parts: nodes, initialisers, and inputs, which are declared or only named.
func Graph(outputs string, parts ...any) *onnxpb.Graph {
	g := new(onnxpb.Graph)
	for _, name := range names(outputs) {
		g.Outputs = append(g.Outputs, &onnxpb.ValueInfo{Name: name})
	}
	for _, part := range parts {
		switch p := part.(type) {
		case *onnxpb.Node:
			g.Nodes = append(g.Nodes, p)
		case *onnxpb.Tensor:
			g.Initializers = append(g.Initializers, p)
		case *onnxpb.ValueInfo:
			g.Inputs = append(g.Inputs, p)
		default:
			g.Inputs = append(g.Inputs, &onnxpb.ValueInfo{Name: p.(string)})
		}
	}
	return g
}

// File returns the bytes of a model of opset 18.
func File(g *onnxpb.Graph, functions ...*onnxpb.Function) []byte {
	return fail.Must(proto.Marshal(&onnxpb.Model{IrVersion: 10, Graph: g, Functions: functions,
		Opsets: []*onnxpb.Opset{{Version: 18}}}))
}

// Classifier is a small network from images x [batch, 3, 8, 8] to "features" [batch, 6] and "scores" [batch, 4].
func Classifier() *onnxpb.Graph {
	return Graph("scores", Declare("x", onnxpb.Element_FLOAT, -1, 3, 8, 8),
		Noise("conv.weight", 6, 3, 3, 3), Noise("norm.weight", 6), Noise("norm.bias", 6), Noise("norm.mean", 6),
		Tensor("norm.variance", []float32{1, 2, 3, 1, 2, 3}), Tensor("flat", []int64{0, -1}),
		Noise("head.weight", 4, 6), Noise("head.bias", 4),
		Node("filtered", "Conv", "x conv.weight"),
		Node("normal", "BatchNormalization", "filtered norm.weight norm.bias norm.mean norm.variance"),
		Node("active", "Relu", "normal"),
		Node("pooled", "GlobalAveragePool", "active"),
		Node("features", "Reshape", "pooled flat"),
		Node("scores", "Gemm", "features head.weight head.bias", "transB", 1))
}

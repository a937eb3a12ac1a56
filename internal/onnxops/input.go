package onnxops

import (
	"cmp"
	"slices"
	"strings"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/onnxfile"
	"github.com/nn/nn/internal/onnxpb"
	"github.com/nn/nn/internal/ops"
)

// bind checks the inputs against their declarations.
func (t *tracer) bind(declared []*onnxfile.Value, inputs []*node) {
	if len(inputs) != len(declared) {
		names := make([]string, len(declared))
		for i, v := range declared {
			names[i] = onnxfile.Quote(v.Name)
		}
		fail.With("got %d inputs, want %d: %s", len(inputs), len(declared), strings.Join(names, ", "))
	}
	graph.Require(inputs...)
	for i, v := range declared {
		got := graph.SpecOf(inputs[i])
		want, _ := v.Type.GetTensor().GetElement().Dtype()
		want = cmp.Or(want, got.Dtype)
		const mismatch = "input %d, %s, is %v, want %v"
		if !fits(got.Shape, v.Type.GetTensor().GetShape()) {
			fail.Shape.With(mismatch, i, onnxfile.Quote(v.Name), got, onnxfile.Describe(v.Type))
		}
		if got.Dtype != want && got.Dtype != t.working(want) && !widens(got.Dtype, want) {
			fail.Type.With(mismatch, i, onnxfile.Quote(v.Name), got, onnxfile.Describe(v.Type))
		}
		t.values[v] = &value{node: ops.Convert(inputs[i], t.working(want)), declared: want}
	}
}

func widens(from, to tensor.Dtype) bool {
	return dtype.Is(from, dtype.Integer|dtype.Bool) && dtype.IsInteger(to) && dtype.Holds(to, from)
}

func fits(shape []int, declared *onnxpb.Shape) bool {
	return declared == nil || slices.EqualFunc(shape, declared.Dims, func(n int, d *onnxpb.Dimension) bool {
		return d.GetLength() <= 0 || d.GetLength() == int64(n)
	})
}

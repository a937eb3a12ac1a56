package quantise

import (
	"math"
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// Import keeps the images of a graph that a file has quantised in bytes, with channels last, from one convolution to
// the next. The graph spells out its scaling in floats, and each rounding looks back for what one kernel can do.
type Import struct {
	finder
	forms map[*node]*form // nil for nodes that have none
}

// NewImport is for one graph.
func NewImport(s *engine.Scope) *Import { return &Import{finder{scope: s}, map[*node]*form{}} }

// ByRange is ONNX's DynamicQuantizeLinear.
func ByRange(x *node) (y, scale, zero *node) {
	out := graph.ApplyAll(quantiseOp{parts: 1, exact: true}, x)
	return out[0], ops.Reshape(ops.Slice(out[1], 1, 0, 1)), ops.Reshape(ops.Slice(out[1], 1, 1, 2))
}

// Saturated returns round(x) + zero as float32, limited to the 256 integers from low on. zero may be nil.
// It returns nil unless x follows from bytes in one kernel.
func (im *Import) Saturated(x, zero *node, low float64) *node {
	f := im.formOf(x)
	if f == nil || zero != nil && graph.SpecOf(zero).Len() != 1 {
		return nil
	}
	zeros := im.vector(zero, 1)
	if zeros == nil {
		return nil
	}
	// A byte is sign·x + at. The kernel rounds that sum, and ties go the same way only if at is even.
	sign, at := 1.0, float64(zeros[0])-low
	if math.Mod(at, 2) != 0 {
		sign, at = -1, math.MaxUint8-at
	}
	data := f.x.data
	if r, ok := f.unitRange(0); !f.isBytes() || !ok || r != (kernel.Range{Scale: float32(sign), Zero: float32(at)}) {
		data = im.rounded(f, x.Shape(), sign, at)
	}
	n, first := len(f.scale), float64(zeros[0])-sign*at // the value of byte 0
	y := channelsFirst(ops.Binary(kernel.Add, ops.Scale(ops.Convert(data, tensor.Float32), sign), graph.Scalar(x, first)))
	im.forms[y] = &form{x: bytesIn(data, kernel.Range{Scale: 1}),
		scale: slices.Repeat([]float64{sign}, n), bias: slices.Repeat([]float64{first}, n)}
	return y
}

// rounded returns the bytes of sign·f + at, where f has a shape.
func (im *Import) rounded(f *form, shape []int, sign, at float64) *node {
	n, g, w := len(f.scale), f.geometry, f.weights
	if w == nil { // each channel is multiplied by 1
		g = denseGeometry(array.Product(shape)/n, n, n)
		g.Groups = n
		type key struct{ ones int }
		w = im.scope.Remembered(key{n}, func() any {
			return pack(im.scope.Model().Backend(), g, slices.Repeat([][]int8{{1}}, n))
		}).(*panels)
	}
	c := channels{rounded32(f.scale), rounded32(f.bias), repeated(float32(sign), n), repeated(float32(at), n)}
	op := convOp{kernel.ByteConv{ConvGeometry: g, Fn: f.limit, ResidualGain: float32(f.residualGain)},
		array.Spec{Dtype: tensor.Uint8, Shape: slices.Concat(shape[:1], shape[2:], shape[1:2])}}
	return op.apply(im.scope, f.x, w, c, f.residual)
}

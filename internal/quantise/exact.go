package quantise

import (
	"math"
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// Integers is the operands of a product or a convolution that a file has quantised.
type Integers struct {
	// Key is the same for these weights in every graph of the model.
	Key any
	// Floats is the result that the operands would give without their zero points. It only describes the op.
	Floats *node
	// The first operand holds 8-bit integers as float32, and so does its one zero point, which may be nil.
	Zero   *node
	Signed bool
	// The weights are 8-bit integers that never change, with one zero point, one for each channel, or nil.
	Weights, WeightZero *node
}

// givenWeights is what a frozen model keeps of them.
type givenWeights struct {
	packed *panels
	// Weights that exceed int8 without their zero points have rests[channel] left out, and ones sums their inputs.
	rests []int32
	ones  *panels
}

// Sums returns the exact sums of products, as int32 or rounded to float32. It returns nil if kernel.ByteConv cannot find them.
func (im *Import) Sums(in Integers, dt kernel.Dtype) *node {
	s := im.scope
	_, step := graph.MadeBy[graph.Op](in.Floats)
	if step == nil || !s.Frozen() || graph.SpecOf(in.Floats).IsEmpty() || in.Zero != nil && graph.SpecOf(in.Zero).Len() != 1 {
		return nil
	}
	p, ok := productOf(step)
	if !ok || graph.SpecOf(step.In[0]).IsEmpty() {
		return nil
	}
	type key struct{ of any }
	w := s.Remembered(key{in.Key}, func() any { return im.pack(in, p) }).(*givenWeights)
	if w == nil {
		return nil
	}
	x, y := im.operand(in, step.In[0], p.rank), graph.SpecOf(in.Floats)
	if p.rank > 0 {
		y.Shape = imageShape(p.Batch, p.Out, p.rank, p.OutChannels)
	}
	multiply := func(w *panels, n int, dt kernel.Dtype) *node {
		op := convOp{kernel.ByteConv{ConvGeometry: p.ConvGeometry}, array.Spec{Dtype: dt, Shape: slices.Clone(y.Shape)}}
		op.settings.OutChannels, op.y.Shape[y.Rank()-1] = n, n
		return op.apply(s, x, w, channels{scale: repeated(1, n), bias: repeated(0, n)}, nil)
	}
	if x.Scale < 0 && (w.rests != nil || dt == tensor.Int32) { // int32 sums leave the scale out
		unscaled := multiply
		multiply = func(w *panels, n int, _ kernel.Dtype) *node { return ops.Scale(unscaled(w, n, tensor.Int32), -1) }
	}
	var sums *node
	if w.rests == nil {
		sums = multiply(w.packed, p.OutChannels, dt)
	} else {
		rests := graph.Constant(s.Graph(), array.FromSlice(w.rests, len(w.rests)))
		rest := ops.Binary(kernel.Mul, multiply(w.ones, 1, tensor.Int32), rests)
		sums = ops.Convert(ops.Binary(kernel.Add, multiply(w.packed, p.OutChannels, tensor.Int32), rest), dt)
	}
	if p.rank > 0 {
		if sums = channelsFirst(sums); w.rests == nil {
			im.forms[sums] = &form{x: x, weights: w.packed, geometry: p.ConvGeometry,
				scale: slices.Repeat([]float64{1}, p.OutChannels), bias: make([]float64, p.OutChannels)}
		}
	}
	return sums
}

// operand returns the first one. Its products share the conversion.
func (im *Import) operand(in Integers, x *node, rank int) *bytes {
	if f := im.formOf(x); rank > 0 && f.isBytes() {
		if zero := im.exactVector(in.Zero, 1); zero != nil {
			if r, ok := f.unitRange(zero[0]); ok {
				return bytesIn(f.x.data, r)
			}
		}
	}
	type key struct {
		x    *node
		rank int
	}
	r := kernel.Range{Scale: 1}
	if in.Signed {
		r.Zero = -math.MinInt8
	}
	b := bytesIn(im.scope.Shared(key{x, rank}, func() *node {
		y := x
		if _, step := graph.MadeBy[ops.ConvertOp](x); step != nil && step.In[0].Dtype() == tensor.Uint8 {
			y = step.In[0]
		}
		if rank > 0 {
			y = channelsLast(y)
		}
		if y.Dtype() != tensor.Uint8 {
			y = graph.Apply(quantiseOp{given: r}, y)
		}
		return y
	}), r)
	if in.Zero != nil {
		b.ranges = ops.Binary(kernel.Add, b.ranges, ops.Binary(kernel.Mul, ops.Reshape(in.Zero, 1), constant(x, []float32{0, 1}, 2)))
	}
	return b
}

// pack returns nil for weights that the kernel cannot take.
func (im *Import) pack(in Integers, p product) *givenWeights {
	s := im.scope
	a, ok := s.Unchanging(in.Weights)
	zeros := im.vector(in.WeightZero, p.OutChannels)
	if !ok || zeros == nil {
		return nil
	}
	if a = fail.Must(a.On(array.Host)); p.byColumns {
		a = fail.Must(a.Transpose())
	}
	values := kernel.Elems[int16](fail.Must(a.Convert(tensor.Int16)).Buffer)
	n, w := len(values)/p.OutChannels, new(givenWeights)
	filters, rests := make([][]int8, p.OutChannels), make([]int32, p.OutChannels)
	for c := range filters {
		filter, zero := values[c*n:][:n], int16(zeros[c])
		centre := min(max(zero, slices.Max(filter)-math.MaxInt8), slices.Min(filter)-math.MinInt8)
		filters[c], rests[c] = make([]int8, n), int32(centre-zero)
		for i, v := range filter {
			filters[c][i] = int8(v - centre)
		}
	}
	if slices.ContainsFunc(rests, func(rest int32) bool { return rest != 0 }) {
		if p.Groups > 1 {
			return nil
		}
		single := p.ConvGeometry
		single.OutChannels = 1
		w.rests, w.ones = rests, pack(s.Model().Backend(), single, [][]int8{slices.Repeat([]int8{1}, n)})
	}
	w.packed = pack(s.Model().Backend(), p.ConvGeometry, filters)
	return w
}

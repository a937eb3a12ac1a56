package quantise

import (
	"math"
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/engine"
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
func (in Integers) Sums(s *engine.Scope, dt kernel.Dtype) *node {
	_, step := graph.MadeBy[graph.Op](in.Floats)
	if step == nil || !s.Frozen() || graph.SpecOf(in.Floats).IsEmpty() || in.Zero != nil && graph.SpecOf(in.Zero).Len() != 1 {
		return nil
	}
	p, ok := productOf(step)
	if !ok || graph.SpecOf(step.In[0]).IsEmpty() {
		return nil
	}
	type key struct{ of any }
	w := s.Remembered(key{in.Key}, func() any { return in.pack(s, p) }).(*givenWeights)
	if w == nil {
		return nil
	}
	x, y := in.bytes(s, step.In[0], p.rank), graph.SpecOf(in.Floats)
	if p.rank > 0 {
		y.Shape = imageShape(p.Batch, p.Out, p.rank, p.OutChannels)
	}
	multiply := func(w *panels, channels int, dt kernel.Dtype) *node {
		op := convOp{kernel.ByteConv{ConvGeometry: p.ConvGeometry, Span: w.span, Gain: 1}, array.Spec{Dtype: dt, Shape: slices.Clone(y.Shape)}}
		op.settings.OutChannels, op.y.Shape[y.Rank()-1] = channels, channels
		return apply(s, op, x, w, slices.Repeat([]float32{1}, channels), make([]float32, channels), nil)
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
		return channelsFirst(sums)
	}
	return sums
}

// bytes returns the first operand. Its products share the conversion.
func (in Integers) bytes(s *engine.Scope, x *node, rank int) *bytes {
	type key struct {
		x    *node
		rank int
	}
	r := kernel.Range{Scale: 1}
	if in.Signed {
		r.Zero = -math.MinInt8
	}
	b := bytesIn(s.Shared(key{x, rank}, func() *node {
		y := graph.Apply(quantiseOp{given: r}, x)
		if rank > 0 {
			y = channelsLast(y)
		}
		return y
	}), r)
	if in.Zero != nil {
		b.ranges = ops.Binary(kernel.Add, b.ranges, ops.Binary(kernel.Mul, ops.Reshape(in.Zero, 1), constant(x, []float32{0, 1}, 2)))
	}
	return b
}

// pack returns nil for weights that the kernel cannot take.
func (in Integers) pack(s *engine.Scope, p product) *givenWeights {
	a, ok := s.Unchanging(in.Weights)
	zeros := (&finder{scope: s}).vector(in.WeightZero, p.OutChannels)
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

package quantise

import (
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// emit returns the value of a site, or nil if its weights are not finite.
func (r *rewrite) emit(s *site) *value {
	g := s.ConvGeometry
	packed, scale := r.panelsOf(s.pieces, g)
	if packed == nil {
		return nil
	}
	x, c := r.operand(s), channels{scale: scale, bias: slices.Clone(s.bias)}
	for i := range scale {
		if scale[i] *= s.scale[i]; x.factors != nil {
			scale[i] *= x.factors[i]
		}
	}
	op := convOp{kernel.ByteConv{ConvGeometry: g, Fn: s.fn, ResidualGain: 1}, graph.SpecOf(s.out)}
	if s.rank > 0 {
		op.y.Shape = imageShape(g.Batch, g.Out, s.rank, g.OutChannels)
	}
	residual := r.residualOf(s, &op, c.bias)
	given, factors, toBytes := r.outputRange(s)
	if toBytes || s.gain != 1 || s.shift != 0 {
		c.gain, c.shift = repeated(s.gain, len(scale)), repeated(s.shift, len(scale))
	}
	if toBytes {
		op.y.Dtype = tensor.Uint8
		for i := range scale {
			step := given.Scale
			if factors != nil {
				step *= factors[i]
			}
			c.gain[i], c.shift[i] = s.gain/step, s.shift/step+given.Zero
		}
	}
	y := op.apply(r.scope, x, packed, c, residual)
	var image *bytes
	switch {
	case s.rank == 0:
		return &value{plain: y}
	case toBytes:
		image = bytesIn(y, given)
		image.factors = factors
	case s.pool == nil:
		return &value{last: y, isImage: true}
	default:
		image = measured(y, g.Batch)
	}
	if s.pool != nil {
		image = image.pooled(*s.pool)
	}
	return &value{image: image, isImage: true, inBytes: true}
}

// residualOf returns that of a site, or nil. One of bytes has its range put into op and bias.
func (r *rewrite) residualOf(s *site, op *convOp, bias []float32) *node {
	switch {
	case s.biasVaries && graph.SpecOf(s.residual).Len() < op.y.Len():
		return ops.Expand(ops.Reshape(r.plain(s.residual), -1), []int{op.y.Len() / len(bias), len(bias)})
	case s.biasVaries || s.residual == nil || s.rank == 0:
		return r.plain(s.residual)
	}
	v := r.valueOf(s.residual)
	if !v.inBytes || !v.image.fixed {
		return r.last(s.residual)
	}
	op.settings.ResidualGain = v.image.Scale
	for i := range bias {
		bias[i] -= v.image.Zero * v.image.Scale
	}
	return v.image.data
}

// outputRange returns what the samples say of a site's output, and reports whether that should be bytes.
func (r *rewrite) outputRange(s *site) (_ kernel.Range, factors []float32, toBytes bool) {
	name := s.outputName()
	if b, known := r.balances[name]; known && r.onlyDepthwise(s.out) {
		if len(b.Factors) != s.OutChannels {
			fail.With("the file has %d factors for %s, want %d", len(b.Factors), name, s.OutChannels)
		}
		return b.Range, b.factors(), true
	}
	given, known := r.ranges[name]
	return given, nil, known && s.rank > 0 && (s.pool != nil || r.onlyConvolved(s.out))
}

// onlyConvolved reports whether all readers of n take bytes.
func (f *finder) onlyConvolved(n *node) bool {
	return f.allReaders(n, func(s *site) []*node { return []*node{s.x, s.residual} })
}

// onlyDepthwise reports whether all readers of n take bytes with a factor for each channel.
func (f *finder) onlyDepthwise(n *node) bool {
	return f.allReaders(n, func(s *site) []*node {
		if s.Panels().Depthwise {
			return []*node{s.x}
		}
		return nil
	})
}

// allReaders reports whether n is read, and only as some operands of convolutions.
func (f *finder) allReaders(n *node, operands func(*site) []*node) bool {
	uses := 0
	for _, s := range f.sites {
		for _, operand := range operands(s) {
			if s.rank > 0 && operand == n {
				uses++
			}
		}
	}
	return uses == len(f.readers[n]) && uses > 0
}

package quantise

import (
	"math"
	"slices"

	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// form says how a node [batch, channels, ...] follows from bytes with channels last:
//
//	limit(convolve(x, weights)·scale + bias + residual·residualGain)
//
// Without weights, the bytes of x stand in place of the convolution. Nothing changes a form.
type form struct {
	x            *bytes
	weights      *panels
	geometry     kernel.ConvGeometry
	scale, bias  []float64 // of each channel
	residual     *node
	residualGain float64
	limit        kernel.Formula // Identity or Clamp
}

func isUniform(values []float64) bool { return slices.Min(values) == slices.Max(values) }

// isBytes reports whether there is a form, and it only scales and shifts bytes, alike in all channels.
func (f *form) isBytes() bool {
	return f != nil && f.weights == nil && f.residual == nil && f.limit.Fn == kernel.Identity && isUniform(f.scale) && isUniform(f.bias)
}

// unitRange returns the range by which the bytes stand for the form less zero, if that has a scale of 1 or -1.
func (f *form) unitRange(zero float64) (_ kernel.Range, ok bool) {
	r := kernel.Range{Scale: float32(f.scale[0]), Zero: float32((zero - f.bias[0]) * f.scale[0])}
	return r, abs(r.Scale) == 1 && r.Zero == float32(toByte(r.Zero))
}

func toByte(v float32) uint8 { return uint8(min(max(v, 0), math.MaxUint8)) }

// formOf returns nil for a node that has none.
func (im *Import) formOf(n *node) *form {
	f, known := im.forms[n]
	if step := graph.OwnStep(n); !known && step != nil && n == step.Out[0] {
		f = im.derive(step)
		im.forms[n] = f
	}
	return f
}

func (im *Import) derive(step *graph.Step) *form {
	switch op := step.Op.(type) {
	case ops.ConvertOp:
		if f := im.formOf(step.In[0]); dtype.IsFloat(op.To) && op.To.Size() >= 4 || f.holdsOnly(op.To) {
			return f
		}
	case ops.MapOp:
		if low, high, limits := op.Bounds(); limits {
			return im.formOf(step.In[0]).limited(low, high)
		}
	case ops.MaxPoolOp:
		if f := im.formOf(step.In[0]); f.isBytes() && f.scale[0] > 0 && im.poolsBytes(step) {
			pooled := *f
			pooled.x = f.x.pooled(op.Window)
			return &pooled
		}
	case ops.BinaryOp:
		if f := im.combined(op, step.In[0], step.In[1]); f != nil || op.Fn != kernel.Add && op.Fn != kernel.Mul {
			return f
		}
		return im.combined(op, step.In[1], step.In[0])
	}
	return nil
}

// holdsOnly reports whether there is a form, and its values are the 256 of a type.
func (f *form) holdsOnly(dt kernel.Dtype) bool {
	if !f.isBytes() || !dtype.IsInteger(dt) || math.Abs(f.scale[0]) != 1 {
		return false
	}
	return dtype.HasInteger(dt, f.bias[0]) && dtype.HasInteger(dt, f.bias[0]+math.MaxUint8*f.scale[0])
}

func (f *form) limited(low, high float64) *form {
	if f == nil || f.limit.Fn != kernel.Identity {
		return nil
	}
	y := *f
	y.limit = kernel.NewFormula(kernel.Clamp, low, high)
	return &y
}

// combined returns the form of an op on a, which has a form, and b.
func (im *Import) combined(op ops.BinaryOp, a, b *node) *form {
	f := im.formOf(a)
	if f == nil || !slices.Equal(op.Shape, a.Shape()) {
		return nil
	}
	if other := im.formOf(b); other != nil {
		if op.Fn != kernel.Add || !other.isBytes() || f.residual != nil || f.limit.Fn != kernel.Identity || !slices.Equal(op.Shape, b.Shape()) {
			return nil
		}
		sum := f.changed(func(int) (_, _ float64) { return 1, other.bias[0] })
		sum.residual, sum.residualGain = other.x.data, other.scale[0]
		return sum
	}
	spec := graph.SpecOf(b)
	axis, isNumber := spec.Rank()-a.Dims()+1, spec.Len() == 1
	if !isNumber && (axis < 0 || spec.Shape[axis] != len(f.scale) || spec.Len() != len(f.scale)) {
		return nil
	}
	values := im.exactVector(b, len(f.scale))
	scales := (op.Fn == kernel.Mul || op.Fn == kernel.Div) && dtype.IsFloat(spec.Dtype)
	switch {
	case values == nil:
	case (op.Fn == kernel.Add || op.Fn == kernel.Sub) && f.limit.Fn == kernel.Identity && spec.Dtype.Size() >= 4:
		sign := 1.0
		if op.Fn == kernel.Sub {
			sign = -1
		}
		return f.changed(func(c int) (_, _ float64) { return 1, sign * values[c] })
	case scales && slices.Min(values) > 0 && (isNumber || f.residual == nil && f.limit.Fn == kernel.Identity):
		return f.changed(func(c int) (_, _ float64) {
			if op.Fn == kernel.Div {
				return 1 / values[c], 0
			}
			return values[c], 0
		})
	}
	return nil
}

// changed multiplies each channel by a gain and adds a shift. A limit or a residual takes the gain of the first.
func (f *form) changed(by func(channel int) (gain, shift float64)) *form {
	y := *f
	y.scale, y.bias = slices.Clone(f.scale), slices.Clone(f.bias)
	for c := range y.scale {
		gain, shift := by(c)
		y.scale[c], y.bias[c] = y.scale[c]*gain, y.bias[c]*gain+shift
	}
	gain, _ := by(0)
	y.residualGain, y.limit.P, y.limit.Q = y.residualGain*gain, y.limit.P*gain, y.limit.Q*gain
	return &y
}

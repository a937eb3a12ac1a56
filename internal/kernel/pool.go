package kernel

// PoolGeometry is what both passes of pooling share: X is [Planes, In...] and Y is [Planes, Out...].
type PoolGeometry struct {
	Window
	Planes int // batch times channels
	// Adaptive says that only In and Out of the window count, with a Dilation of 1: along each
	// axis, output o covers the inputs from ⌊o·In/Out⌋ up to ⌈(o+1)·In/Out⌉.
	Adaptive bool
	// Fitted says that the window was chosen to give Out, so another In would have another. No kernel reads it.
	Fitted bool
}

// Taps is the part of one window, along one axis, that lies inside the input.
type Taps struct {
	First, Count int // Count positions from First on, Dilation apart
	Padded       int // Count and the taps in PadBegin and PadEnd, but not those that ceil mode adds
}

// Taps returns what output o covers along an axis.
func (g *PoolGeometry) Taps(axis, o int) Taps {
	in := g.In[axis]
	if g.Adaptive {
		first := o * in / g.Out[axis]
		count := ((o+1)*in+g.Out[axis]-1)/g.Out[axis] - first
		return Taps{first, count, count}
	}
	start, step := g.Position(axis, o, 0), g.Dilation[axis]
	before := func(limit int) int { return min(max(limit-start+step-1, 0)/step, g.Kernel[axis]) }
	skipped := before(0)
	return Taps{start + skipped*step, before(in) - skipped, before(in + g.PadEnd[axis])}
}

// MaxPool sets Y to the largest element of each window, padding aside, and the optional Winner,
// of int32 and the shape of Y, to its row-major position in the plane. The first wins a tie, and
// NaN counts as largest. A window that is all padding has Winner -1, and gives
// -Inf for floats and zero for other types.
type MaxPool struct {
	PoolGeometry
	Y, Winner, X Buffer
}

// MaxPoolGrad sets each element of DX to the sum of DY over the windows that it won.
type MaxPoolGrad struct {
	PoolGeometry
	DX, DY, Winner Buffer
}

// AvgPool sets Y to the sum of each window over the product of its Taps' Count or, with
// CountPad, Padded. A window that is all padding gives zero.
type AvgPool struct {
	PoolGeometry
	Y, X     Buffer
	CountPad bool
}

// AvgPoolGrad sets DX from the gradient of AvgPool's Y.
type AvgPoolGrad struct {
	PoolGeometry
	DX, DY   Buffer
	CountPad bool
}

func (k MaxPool) Elem() Dtype     { return k.Y.Dtype }
func (k MaxPoolGrad) Elem() Dtype { return k.DX.Dtype }
func (k AvgPool) Elem() Dtype     { return k.Y.Dtype }
func (k AvgPoolGrad) Elem() Dtype { return k.DX.Dtype }

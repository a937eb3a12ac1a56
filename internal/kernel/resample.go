package kernel

// Sampling says which inputs an output reads, along one axis.
type Sampling int

const (
	Reflect   Sampling = iota // position o - Shift, mirrored about the edge elements until it is inside
	Replicate                 // position o - Shift, or the nearest edge element
	Circular                  // position o - Shift, modulo In
	Reverse                   // position In - 1 - o
	Nearest                   // position ⌊o·In/Out⌋
	Linear                    // between the two nearest, with the arrays' outer edges aligned
	Corners                   // Linear, with the centres of the edge elements aligned
)

// Interpolates reports whether an output may read two inputs along an axis.
func (s Sampling) Interpolates() bool { return s >= Linear }

// ResampleGeometry is what both passes of resampling share: X is [Planes, In...] and Y is [Planes, Out...].
type ResampleGeometry struct {
	Sampling       Sampling
	Planes         int
	In, Out, Shift Spatial
}

// Source says that output o along an axis is (1-next)·X[at] + next·X[at+1]. X[at+1] is not
// read, and may not exist, if next is 0.
func (g *ResampleGeometry) Source(axis, o int) (at int, next float64) {
	in, out := g.In[axis], g.Out[axis]
	between := func(numerator, denominator int) (int, float64) {
		numerator = min(max(numerator, 0), (in-1)*denominator)
		return numerator / denominator, float64(numerator%denominator) / float64(denominator)
	}
	switch p := o - g.Shift[axis]; g.Sampling {
	case Reflect:
		period := max(2*(in-1), 1)
		p = (p%period + period) % period
		return min(p, period-p), 0
	case Replicate:
		return min(max(p, 0), in-1), 0
	case Circular:
		return (p%in + in) % in, 0
	case Reverse:
		return in - 1 - o, 0
	case Nearest:
		return o * in / out, 0
	case Linear:
		return between((2*o+1)*in-out, 2*out)
	default:
		return between(o*(in-1), max(out-1, 1))
	}
}

// Resample sets Y from X as Source says, along all axes at once. It pads, flips and upsamples.
type Resample struct {
	ResampleGeometry
	Y, X Buffer
}

// ResampleGrad sets DX from the gradient of Resample's Y.
type ResampleGrad struct {
	ResampleGeometry
	DX, DY Buffer
}

func (k Resample) Elem() Dtype     { return k.Y.Dtype }
func (k ResampleGrad) Elem() Dtype { return k.DX.Dtype }

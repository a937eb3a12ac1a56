package kernel

// Interpolation is how a value is found between the elements of an array.
type Interpolation int

// grid.cu has the same lists.
const (
	TwoTaps    Interpolation = iota // linear
	NearestTap                      // a tie goes to the even position
	FourTaps                        // Keys' cubic, with PyTorch's a of -0.75
)

// Outside is what a sample finds beyond the edges.
type Outside int

const (
	OutsideZeros Outside = iota
	OutsideReflect
	OutsideBorder
)

// Sampler is the settings of a grid sample.
type Sampler struct {
	How          Interpolation
	Outside      Outside
	AlignCorners bool
}

// GridAxis is how samples read one axis. A coordinate g is at position u = (g + 1)·Half + Low.
//
// Unless zeros lie outside, a position is folded: with OutsideReflect it is mirrored between Low and Low + 2·Half,
// and then it is clamped to [0, Len-1]. It has no slope at those two ends. Each of FourTaps is folded, or else u is.
//
// Tap k reads position ⌊u⌋ + First + k, with the weight Σ Weights[k][i]·(u - ⌊u⌋)ⁱ. If Order is not 0, that is the
// weight's derivative of that order for g, which is also multiplied by the slope of u's fold to that power.
type GridAxis struct {
	Len, Order  int
	Low, Half   float64
	Taps, First int
	Weights     [4][4]float64
}

// Cubic has the coefficients of the weights of FourTaps, from the constant up.
var Cubic = [4][4]float64{{0, -0.75, 1.5, -0.75}, {1, 0, -2.25, 1.25}, {0, 0.75, 1.5, -1.25}, {0, 0, -0.75, 0.75}}

// Axis returns the GridAxis of a length.
func (s Sampler) Axis(length int) GridAxis {
	a := GridAxis{Len: length, Low: -0.5, Half: float64(length) / 2}
	if s.AlignCorners {
		a.Low, a.Half = 0, float64(length-1)/2
	}
	switch s.How {
	case NearestTap:
		a.Taps, a.Weights[0][0] = 1, 1
	case TwoTaps:
		a.Taps, a.Weights = 2, [4][4]float64{{1, -1}, {0, 1}}
	case FourTaps:
		a.Taps, a.First, a.Weights = 4, -1, Cubic
	}
	return a
}

// Derivative returns the axis of the next Order.
func (a GridAxis) Derivative() GridAxis {
	a.Order++
	for k, w := range a.Weights {
		a.Weights[k] = [4]float64{w[1] * a.Half, 2 * w[2] * a.Half, 3 * w[3] * a.Half}
	}
	return a
}

// GridGeometry is what both passes of a grid sample share. X is [Batch, Channels, the lengths of the first Rank
// Axes], with fewer than 2³¹ elements in a plane. Y is [Batch, Channels, Points], and the grid is
// [Batch, Points, Rank], where a point gives the last axis first.
type GridGeometry struct {
	Sampler
	Batch, Channels, Points, Rank int
	Axes                          [3]GridAxis
}

// Plane returns the elements of a channel of X.
func (g *GridGeometry) Plane() int {
	n := 1
	for i := range g.Rank {
		n *= g.Axes[i].Len
	}
	return n
}

// GridSample sets each element of Y to the sum, over each choice of a tap on every axis, of the element
// of X there, or 0 outside, times the taps' weights.
type GridSample struct {
	*GridGeometry
	Y, X, Grid Buffer
}

// GridSampleGrad sets DX from the gradient of GridSample's Y.
type GridSampleGrad struct {
	*GridGeometry
	DX, DY, Grid Buffer
}

func (k GridSample) Elem() Dtype     { return k.Y.Dtype }
func (k GridSampleGrad) Elem() Dtype { return k.DX.Dtype }

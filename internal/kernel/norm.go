package kernel

// No variance here is taken as a difference of two large sums, so an offset in X does it no harm.
// A scale is 1/√(variance + Epsilon), which is right even where the variance itself would overflow.

// NormRows is what both passes of RowNorm share.
type NormRows struct {
	X, Weight Buffer // [rows, Width] and [Width]
	Moments   Buffer // [rows, 2]: each row's mean and scale
	Width     int
	Epsilon   float64
	RMS       bool // takes the mean to be 0
}

// RowNorm writes Moments, and Y = (X - mean)·scale·Weight + Bias. Y may be X.
type RowNorm struct {
	NormRows
	Y, Bias Buffer
}

// RowNormGrad sets the gradients of RowNorm's inputs. DX may be DY.
type RowNormGrad struct {
	NormRows
	DX, DWeight, DBias, DY Buffer
}

// Planes is an array [Batch, Channels, Plane] whose planes fall into sets that share a mean and variance.
type Planes struct {
	Batch, Channels, Plane int
	// Groups is how many sets of neighbouring channels each sample has.
	// If it is 0, a set is one channel of the whole batch.
	Groups int
}

// Sets returns the number of sets.
func (p Planes) Sets() int {
	if p.Groups == 0 {
		return p.Channels
	}
	return p.Batch * p.Groups
}

// Members returns the number of planes in a set.
func (p Planes) Members() int { return p.Batch * p.Channels / p.Sets() }

// Running is the statistics that batch normalisation keeps: one of each for a set, and one int64.
type Running struct{ Mean, Variance, Count Buffer }

// Moments sets the Mean and Scale of each set of X, by its biased variance. If Old is there, it also sets
// New to Old moved by the share Momentum to the mean and the unbiased variance, and counts one more.
type Moments struct {
	Planes
	Mean, Scale, X    Buffer
	New, Old          Running
	Momentum, Epsilon float64
}

// NormPlanes is what both passes of PlaneNorm share.
type NormPlanes struct {
	Planes
	X            Buffer
	Mean, Spread Buffer // of each set: what Moments gives or, if Fixed, a constant mean and variance
	Weight       Buffer // [Channels]
	Epsilon      float64
	Fixed, ReLU  bool
}

// PlaneNorm sets Y = (X - Mean)·scale·Weight + Bias + Residual, and then applies ReLU
// if asked. Mean, Bias [Channels] and Residual, which is like X, are optional. Y may be X or Residual.
type PlaneNorm struct {
	NormPlanes
	Y, Bias, Residual Buffer
}

// PlaneNormGrad sets the gradients of PlaneNorm's inputs. Only ReLU has Y and DSum, the gradient
// before it, which is that of Residual. DX and DSum may be DY and each other.
type PlaneNormGrad struct {
	NormPlanes
	DX, DSum, DWeight, DBias, DY, Y Buffer
}

func (k NormRows) Elem() Dtype   { return k.X.Dtype }
func (k Moments) Elem() Dtype    { return k.X.Dtype }
func (k NormPlanes) Elem() Dtype { return k.X.Dtype }

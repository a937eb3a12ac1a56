package layers

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/moments"
	"github.com/nn/nn/op"
)

// Standardizer computes (x - Mean) / Std for each feature. Both are saved with the model, and training
// leaves them alone. They are 0 and 1 until [Standardizer.Fit], [Standardizer.Set] or a load.
type Standardizer struct {
	Mean, Std *nn.Param // [features]

	features, axis int
}

// NewStandardizer returns one for features along an axis: -1 for columns, or 1 for the channels of images.
func NewStandardizer(features, axis int) *Standardizer {
	return &Standardizer{nn.NewStatistic(nil, features), nn.NewStatistic(nn.Constant(1), features), features, axis}
}

// Fit takes the mean and the deviation from the training inputs, as scikit-learn's StandardScaler does:
// it passes over NaN, and gives a constant the deviation 1. It may come before or after nn.NewModel.
func (z *Standardizer) Fit(x nn.Value) (err error) {
	defer fail.Guard("standardizer", &err)
	var sums moments.Sums
	sums.Add(fail.Must(array.Of(x)), z.axis)
	z.set(sums.MeanStd())
	return nil
}

// Set is [Standardizer.Fit] for known numbers, such as those of data.MeanStd.
func (z *Standardizer) Set(mean, std []float64) (err error) {
	defer fail.Guard("standardizer", &err)
	z.set(slices.Clone(mean), slices.Clone(std))
	return nil
}

func (z *Standardizer) set(mean, std []float64) {
	fail.UnlessMade(z.Mean != nil && z.Std != nil, "layers.NewStandardizer")
	if len(mean) != z.features || len(std) != z.features {
		fail.Shape.With("got %d means and %d deviations for %d features", len(mean), len(std), z.features)
	}
	for i := range mean {
		if usable := std[i] > 0 && math.Abs(mean[i])+std[i] < math.Inf(1); !usable {
			fail.With("feature %d has mean %v and deviation %v, want finite ones and a deviation above 0", i, mean[i], std[i])
		}
	}
	setOrInit(z.Mean, mean)
	setOrInit(z.Std, std)
}

func setOrInit(p *nn.Param, values []float64) {
	if _, noValuesYet := p.Array(); noValuesYet != nil {
		p.Init = func(first []float64, _ []int, _ *rand.Rand) { copy(first, values) }
		return
	}
	fail.Check(p.Set(array.FromSlice(values, len(values)).Dense()))
}

// Params implements nn.Layer.
func (z *Standardizer) Params() []nn.NamedParam { return nn.ParamsOf(z) }

// Forward implements nn.Layer.
func (z *Standardizer) Forward(s *nn.Scope, x *nn.Node) (_ *nn.Node, err error) {
	defer fail.Locate(&err)
	mean, std := z.along(s, x)
	return op.Div(nn.Must(op.Sub(x, mean)), std)
}

// along returns the statistics in a shape that broadcasts over x.
func (z *Standardizer) along(s *nn.Scope, x *nn.Node) (mean, std *nn.Node) {
	fail.UnlessMade(z.Mean != nil && z.Std != nil, "layers.NewStandardizer")
	graph.Require(x)
	have := graph.SpecOf(x).Shape
	axis := fail.Must(array.Axis(z.axis, have))
	if have[axis] != z.features {
		fail.Shape.With("input has shape %v, want %d features along axis %d", have, z.features, z.axis)
	}
	shape := append([]int{z.features}, slices.Repeat([]int{1}, len(have)-1-axis)...)
	return nn.Must(op.Reshape(s.Param(z.Mean), shape...)), nn.Must(op.Reshape(s.Param(z.Std), shape...))
}

// String names the layer in errors and summaries: "Standardizer 13".
func (z *Standardizer) String() string { return fmt.Sprint("Standardizer ", z.features) }

// Inverse returns the layer x·Std + Mean, over the same statistics. Fitted to the targets of a
// regression and put last, it lets the network work at unit scale and predict in the targets' own.
func (z *Standardizer) Inverse() nn.Layer { return &unstandardizer{z} }

type unstandardizer struct{ *Standardizer }

func (u *unstandardizer) String() string { return "Inverse " + u.Standardizer.String() }

func (u *unstandardizer) Forward(s *nn.Scope, x *nn.Node) (_ *nn.Node, err error) {
	defer fail.Locate(&err)
	mean, std := u.along(s, x)
	return op.Add(nn.Must(op.Mul(x, std)), mean)
}

package plot

import (
	"math"
	"strconv"

	gonum "gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/label"
)

const axesWidth, axesHeight = 544, 324

// NewAxes returns an empty plot in this package's style. Add gonum's plotters to it, and draw it with [Of].
func NewAxes(xName, yName string) *gonum.Plot {
	p := gonum.New()
	p.X.Label.Text, p.Y.Label.Text = label.Short(xName, 60), label.Short(yName, 40)
	p.Title.TextStyle.Font, p.Legend.TextStyle.Font = sans(titleSize), sans(textSize)
	p.Legend.Top, p.Legend.Padding = true, 3*pixel
	for _, axis := range []*gonum.Axis{&p.X, &p.Y} {
		axis.Label.TextStyle.Font, axis.Tick.Label.Font = sans(textSize+pixel), sans(textSize)
		axis.Label.Padding, axis.Tick.Length, axis.Tick.Marker = 6*pixel, 4*pixel, ticks{}
	}
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = faint, faint
	p.Add(grid)
	return p
}

// ticks marks about six round values, or in a logarithmic axis of more than a decade its powers of ten.
type ticks struct{ whole, log bool }

func (t ticks) Ticks(low, high float64) (marks []gonum.Tick) {
	mark := func(v float64) {
		if low <= v && v <= high {
			marks = append(marks, gonum.Tick{Value: v, Label: strconv.FormatFloat(v+0, 'g', 7, 64)})
		}
	}
	if t.log && high > 10*low {
		first, last := math.Floor(math.Log10(low)), math.Ceil(math.Log10(high))
		for power := first; power <= last; power += math.Ceil((last - first) / 8) {
			if mark(math.Pow(10, power)); last-first <= 3 {
				mark(2 * math.Pow(10, power))
				mark(5 * math.Pow(10, power))
			}
		}
		return marks
	}
	const most = 8
	step := math.Pow(10, math.Floor(math.Log10((high-low)/most)))
	for _, factor := range []float64{2, 2.5, 2} {
		if (high-low)/step > most {
			step *= factor
		}
	}
	if t.whole {
		step = max(step, 1)
	}
	for i := range most + 1 {
		mark((math.Ceil(low/step) + float64(i)) * step)
	}
	return marks
}

// widen leaves a margin around the data, and gives an axis of one value a length.
func widen(axis *gonum.Axis, log bool) {
	const largest = 1e300 // the length of the axis must be finite too
	if max(-axis.Min, axis.Max) > largest {
		fail.With("the values run from %g to %g; the limit is ±%g", axis.Min, axis.Max, largest)
	}
	if log {
		factor := math.Exp(max(0.04*(math.Log(axis.Max)-math.Log(axis.Min)), 1e-3))
		axis.Min, axis.Max = max(axis.Min/factor, math.SmallestNonzeroFloat64), min(axis.Max*factor, math.MaxFloat64)
		return
	}
	margin := 0.04 * (axis.Max - axis.Min)
	if margin <= 1e-7*math.Abs(axis.Max) {
		margin = 0.1 * max(math.Abs(axis.Max), 1e-6)
	}
	axis.Min, axis.Max = axis.Min-margin, axis.Max+margin
}

// key is a legend to the right of the axes, where it hides no data.
type key struct {
	legend gonum.Legend
	width  vg.Length
}

func newKey(p *gonum.Plot) *key {
	k := &key{legend: p.Legend}
	k.legend.Left, k.legend.XOffs = true, 10*pixel
	return k
}

func (k *key) add(name string, marks ...gonum.Thumbnailer) {
	name = fitted(k.legend.TextStyle, name, 130*pixel)
	k.legend.Add(name, marks...)
	k.width = max(k.width, k.legend.TextStyle.Width(name)+k.legend.ThumbnailWidth+16*pixel)
}

// beside paints p and the key.
func (k *key) beside(p *gonum.Plot) func(draw.Canvas) {
	return func(c draw.Canvas) {
		width := min(k.width, c.Size().X/2)
		p.Draw(draw.Crop(c, 0, -width, 0, 0))
		k.legend.Draw(draw.Crop(c, c.Size().X-width, 0, 0, 0))
	}
}

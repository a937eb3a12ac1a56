package plot

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	gonum "gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg/draw"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/train"
)

// Loss draws the loss of each epoch, in training and in any validation.
func Loss(history train.History, options ...CurveOption) (*Figure, error) {
	return Metric(history, "loss", options...)
}

// Metric draws a metric of each epoch, such as "accuracy", in training and in any validation.
// It leaves out values that are NaN or infinite.
func Metric(history train.History, name string, options ...CurveOption) (_ *Figure, err error) {
	defer fail.Guard("plot of "+name, &err)
	if len(history) == 0 {
		return nil, errors.New("the history has no epochs")
	}
	curves := []curve{{name: "training"}, {name: "validation"}}
	for _, e := range history {
		for i, scores := range []*train.Scores{&e.Train, e.Validation} {
			if value, ok := scores.Get(name); ok {
				curves[i].points = append(curves[i].points, plotter.XY{X: float64(e.Number), Y: value})
			}
		}
	}
	if curves[0].points == nil && curves[1].points == nil {
		return nil, fmt.Errorf("the history has no metric %q, only the loss and %q", name, slices.Sorted(maps.Keys(history[0].Train.Metrics)))
	}
	return settingsOf(options, CurveOption.setCurve).curves("epoch", name, curves), nil
}

// Curve draws a value for each step, counted from 1, such as the losses of a loop of your own.
// name is that of the vertical axis. It leaves out values that are NaN or infinite.
func Curve(values []float64, name string, options ...CurveOption) (_ *Figure, err error) {
	defer fail.Guard("plot of "+name, &err)
	points := make(plotter.XYs, len(values))
	for i, v := range values {
		points[i] = plotter.XY{X: float64(i + 1), Y: v}
	}
	return settingsOf(options, CurveOption.setCurve).curves("step", name, []curve{{points: points}}), nil
}

type curve struct {
	name   string // in the key, if not empty
	points plotter.XYs
}

// A curve of up to markedPoints has a dot at each. One of more than drawnPoints is thinned.
const markedPoints, drawnPoints = 40, 4096

func (s *settings) curves(xName, yName string, curves []curve) *Figure {
	p := NewAxes(xName, yName)
	legend, drawn := newKey(p), false
	for i, c := range curves {
		points := slices.DeleteFunc(c.points, func(at plotter.XY) bool { return !finite(at.Y) })
		if len(points) == 0 {
			continue
		}
		if at := slices.IndexFunc(points, func(at plotter.XY) bool { return at.Y <= 0 }); s.log && at >= 0 {
			fail.With("%s %.0f has %g, but a logarithmic scale needs values above 0", xName, points[at].X, points[at].Y)
		}
		line, dots, err := plotter.NewLinePoints(thinned(points))
		fail.Check(err)
		line.Color, line.Width = series[i], 1.75*pixel
		dots.GlyphStyle = draw.GlyphStyle{Color: series[i], Radius: 2.5 * pixel, Shape: draw.CircleGlyph{}}
		marks := []gonum.Thumbnailer{line}
		if p.Add(line); len(points) <= markedPoints {
			p.Add(dots)
			marks = append(marks, dots)
		}
		if drawn = true; c.name != "" {
			legend.add(c.name, marks...)
		}
	}
	if !drawn {
		fail.With("there is no finite value")
	}
	p.X.Tick.Marker, p.Y.Tick.Marker = ticks{whole: true}, ticks{log: s.log}
	if s.log {
		p.Y.Scale = gonum.LogScale{}
	}
	widen(&p.X, false)
	widen(&p.Y, s.log)
	return s.render(yName+" by "+xName, axesWidth, axesHeight, legend.beside(p))
}

// thinned keeps the lowest and highest of each run of points, so that no spike is lost.
func thinned(points plotter.XYs) (kept plotter.XYs) {
	if len(points) <= drawnPoints {
		return points
	}
	for run := range slices.Chunk(points, 2*len(points)/drawnPoints+1) {
		low, high := run[0], run[0]
		for _, at := range run {
			if at.Y < low.Y {
				low = at
			} else if at.Y > high.Y {
				high = at
			}
		}
		if high.X < low.X {
			low, high = high, low
		}
		kept = append(kept, low, high)
	}
	return kept
}

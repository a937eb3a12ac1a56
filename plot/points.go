package plot

import (
	"fmt"
	"slices"

	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg/draw"

	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/onehot"
)

// Each class has its own pair of a colour and a shape.
var glyphs = []draw.GlyphDrawer{draw.CircleGlyph{}, draw.PyramidGlyph{}, draw.BoxGlyph{}}

const maxPointClasses, maxPoints = 21, 100_000

// Points draws up to 100,000 points [n, 2] in the colours of up to 21 classes. classes is integers
// [n], a one-hot array or scores [n, classes], or nil for one colour.
func Points(points, classes device.Value, options ...LabelOption) (_ *Figure, err error) {
	defer fail.Guard("plot of points", &err)
	s, xy := settingsOf(options, LabelOption.setLabelled), fail.Must(array.Of(points))
	if xy.Classes > 0 || xy.Rank() != 2 || xy.Shape[1] != 2 || xy.Shape[0] < 1 || xy.Shape[0] > maxPoints {
		return nil, fmt.Errorf("the points are %v, want dense [n 2] with n from 1 to %d", xy.Spec, maxPoints)
	}
	classOf, count := make([]float64, xy.Shape[0]), 1
	if !array.IsNil(classes) {
		classOf, count = classesOf(classes, xy.Shape[0], len(s.labels))
	}
	groups, coordinates := make([]plotter.XYs, count), fail.Must(xy.Floats())
	for i, class := range classOf {
		at := plotter.XY{X: coordinates[2*i], Y: coordinates[2*i+1]}
		if !finite(at.X) || !finite(at.Y) {
			return nil, fmt.Errorf("point %d is (%g, %g), want finite numbers", i, at.X, at.Y)
		}
		groups[int(class)] = append(groups[int(class)], at)
	}
	p := NewAxes("", "")
	legend := newKey(p)
	for class, name := range s.names(count, "classes") {
		dots := fail.Must(plotter.NewScatter(groups[class]))
		dots.GlyphStyle = draw.GlyphStyle{Color: series[class%len(series)], Radius: 2.5 * pixel, Shape: glyphs[class%len(glyphs)]}
		if p.Add(dots); count > 1 || len(s.labels) > 0 {
			legend.add(name, dots)
		}
	}
	widen(&p.X, false)
	widen(&p.Y, false)
	return s.render("points", 380+int(legend.width/pixel), 360, legend.beside(p)), nil
}

// classesOf returns the class of each of n points, and the number of classes, which for integers is at least named.
func classesOf(classes device.Value, n, named int) (classOf []float64, count int) {
	a := fail.Must(array.Of(classes))
	shape := a.FullShape()
	indices := len(shape) == 1 && a.Classes == 0 && dtype.IsIndex(a.Dtype)
	if !indices && len(shape) != 2 || shape[0] != n {
		fail.With("the classes are %v, want integers [%d], or one-hot or scores [%[2]d classes]", a.Spec, n)
	}
	if !indices {
		a, count = fail.Must(array.Of(fail.Must(onehot.Cold(classes)))), shape[1]
	}
	classOf = fail.Must(a.Floats())
	low, high := slices.Min(classOf), max(slices.Max(classOf), float64(count-1))
	if indices {
		high = max(high, float64(named-1))
	}
	if low < 0 || high >= maxPointClasses {
		fail.With("the classes run from %.0f to %.0f, want them from 0 to %d", low, high, maxPointClasses-1)
	}
	return classOf, int(high) + 1
}

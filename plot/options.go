package plot

import (
	"slices"
	"strconv"

	"github.com/nn/nn/internal/fail"
)

// CurveOption is a setting of [Loss], [Metric] and [Curve]: [LogScale] or an [Option].
type CurveOption interface{ setCurve(*settings) }

// ImageOption is a setting of [Images]: [Columns], [Signed], [ScaleEach] or a [LabelOption].
type ImageOption interface{ setImages(*settings) }

// LabelOption is a setting of [Confusion], [Points] and [Images]: [Labels] or an [Option].
type LabelOption interface {
	ImageOption
	setLabelled(*settings)
}

// Option is a setting of any figure: [Title] or [Size].
type Option interface {
	CurveOption
	LabelOption
	setAny(*settings)
}

type settings struct {
	title   string
	size    []int
	labels  []string
	columns int

	log, signed, scaleEach bool
}

type option func(*settings)

func (f option) setAny(s *settings)      { f(s) }
func (f option) setCurve(s *settings)    { f(s) }
func (f option) setImages(s *settings)   { f(s) }
func (f option) setLabelled(s *settings) { f(s) }

func settingsOf[O any](options []O, set func(O, *settings)) *settings {
	s := new(settings)
	for i, o := range options {
		if any(o) == nil {
			fail.With("option %d is nil", i)
		}
		set(o, s)
	}
	return s
}

// Title puts a line above the figure.
func Title(text string) Option { return option(func(s *settings) { s.title = text }) }

// Size sets the width and height in pixels, each from 100 to 4096. By default they suit the data.
func Size(width, height int) Option {
	return option(func(s *settings) { s.size = []int{width, height} })
}

// LogScale makes the vertical axis logarithmic. Every value must then be above 0.
func LogScale() CurveOption { return option(func(s *settings) { s.log = true }) }

// Labels names each class, in place of its number, or gives each image a caption. Long ones are cut.
func Labels(labels ...string) LabelOption {
	labels = slices.Clone(labels)
	return option(func(s *settings) { s.labels = labels })
}

// Columns sets how many images stand in a row.
func Columns(n int) ImageOption {
	return option(func(s *settings) {
		s.columns = n
		if n < 1 {
			fail.With("got %d columns, want at least 1", n)
		}
	})
}

// Signed draws 0 white, negative values blue and positive ones red, which suits weights.
// It draws three channels as three images.
func Signed() ImageOption { return option(func(s *settings) { s.signed = true }) }

// ScaleEach stretches each image over the whole range of shades. By default all share one scale.
func ScaleEach() ImageOption { return option(func(s *settings) { s.scaleEach = true }) }

// names returns the labels of n things, or else their numbers.
func (s *settings) names(n int, things string) []string {
	if len(s.labels) == 0 {
		numbers := make([]string, n)
		for i := range numbers {
			numbers[i] = strconv.Itoa(i)
		}
		return numbers
	}
	if len(s.labels) != n {
		fail.With("got %d labels for %d %s", len(s.labels), n, things)
	}
	return s.labels
}

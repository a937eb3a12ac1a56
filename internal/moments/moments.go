// Package moments finds the mean and the standard deviation of features. It panics as fail.Must does.
package moments

import (
	"math"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
)

// Sums describes the arrays added so far. Its zero value has none.
type Sums struct{ features []feature }

// feature measures from its first value, so that a large mean costs the variance no digits.
type feature struct{ first, count, sum, squares float64 }

// Add counts all of a but its NaNs, with a feature at each position of the axis.
func (s *Sums) Add(a array.Array, axis int) {
	if a.Classes > 0 || !dtype.IsReal(a.Dtype) {
		fail.Type.With("the array is %v, want dense real numbers", a.Spec)
	}
	axis = fail.Must(array.Axis(axis, a.Shape))
	if s.features == nil {
		s.features = make([]feature, a.Shape[axis])
	}
	if a.Shape[axis] != len(s.features) || a.IsEmpty() {
		fail.Shape.With("the array is %v, want some values with %d features along axis %d", a.Spec, len(s.features), axis)
	}
	inner := array.Product(a.Shape[axis+1:])
	for run, values := 0, fail.Must(a.Floats()); len(values) > 0; run, values = run+1, values[inner:] {
		s.features[run%len(s.features)].add(values[:inner])
	}
}

func (f *feature) add(values []float64) {
	for _, v := range values {
		if math.IsNaN(v) {
			continue
		}
		if f.count == 0 {
			f.first = v
		}
		v -= f.first
		f.count, f.sum, f.squares = f.count+1, f.sum+v, f.squares+v*v
	}
}

// MeanStd divides by the count, as scikit-learn's StandardScaler does, and gives a constant the deviation 1.
func (s *Sums) MeanStd() (mean, std []float64) {
	for i, f := range s.features {
		shift := f.sum / f.count
		deviation := math.Sqrt(max(0, f.squares/f.count-shift*shift))
		if math.IsNaN(deviation) || math.IsInf(deviation, 0) {
			fail.With("feature %d is always NaN, or has an infinite value", i)
		}
		if deviation == 0 {
			deviation = 1
		}
		mean, std = append(mean, f.first+shift), append(std, deviation)
	}
	return mean, std
}

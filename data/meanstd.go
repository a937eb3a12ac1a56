package data

import (
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/moments"
)

// MeanStd returns the mean and the standard deviation at each position of an axis of a batch's first array, over
// all of d: axis 1 for the channels of images, or -1 for columns. It passes over NaN, and gives a constant
// the deviation 1.
func MeanStd(d Dataset, axis int) (mean, std []float64, err error) {
	defer fail.Guard("mean and deviation", &err)
	var sums moments.Sums
	eachBatch(d, func(values []Value, _ int) { sums.Add(hostArray(0, values[0]), axis) })
	mean, std = sums.MeanStd()
	return mean, std, nil
}

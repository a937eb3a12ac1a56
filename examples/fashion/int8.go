package main

import (
	"slices"

	"github.com/nn/nn"
	"github.com/nn/nn/data"
	"github.com/nn/nn/onehot"
)

// accuracyInInt8 quantises a model, with a batch of training images as its sample, and tests it.
func accuracyInInt8(model *nn.Model, training, test *data.Loader) (float64, error) {
	var frozen *nn.Frozen
	for batch, err := range training.All() {
		if err == nil {
			frozen, err = model.Freeze(nn.Int8(batch[0]))
		}
		if err != nil {
			return 0, err
		}
		break
	}
	var right, all float64
	for batch, err := range test.All() {
		if err != nil {
			return 0, err
		}
		scores, err := frozen.Predict(batch[0])
		if err != nil {
			return 0, err
		}
		labels, err := batch[1].(*onehot.Array).Ints()
		if err != nil {
			return 0, err
		}
		for i, label := range labels {
			row := scores.Float32s()[i*classes:][:classes]
			if slices.Index(row, slices.Max(row)) == label {
				right++
			}
		}
		all += float64(len(labels))
	}
	return right / all, nil
}

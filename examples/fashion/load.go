package main

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/data"
	"github.com/nn/nn/onehot"
)

// The mean and standard deviation of the training pixels, on a scale from 0 to 1.
const pixelMean, pixelStd = 0.286, 0.353

// load returns standardised images [n, 1, 28, 28] with their one-hot labels, for the part "train" or "t10k".
// Any changes apply to each image before it is standardised, so that padding is black.
func load(dir, part string, changes []data.Transform, options ...data.Option) (*data.Loader, error) {
	pixels, err := read(dir, part+"-images-idx3-ubyte")
	if err != nil {
		return nil, err
	}
	labels, err := read(dir, part+"-labels-idx1-ubyte")
	if err != nil {
		return nil, err
	}
	n := labels.Size()
	if pixels.Dtype() != tensor.Uint8 || labels.Dims() != 1 || !slices.Equal(pixels.Shape(), []int{n, side, side}) {
		return nil, fmt.Errorf("the %s images are %v %v and their labels %v; want uint8 (n, %d, %d) and (n)",
			part, pixels.Dtype(), pixels.Shape(), labels.Shape(), side, side)
	}
	targets, err := onehot.FromIndices(labels, classes)
	if err != nil {
		return nil, fmt.Errorf("the %s labels: %w", part, err)
	}
	if changes != nil {
		return changed(pixels, targets, changes, options)
	}
	images := make([]float32, pixels.Size())
	for i, p := range pixels.Uint8s() {
		images[i] = (float32(p)/255 - pixelMean) / pixelStd
	}
	return data.NewLoader(tensor.New(tensor.WithShape(n, 1, side, side), tensor.WithBacking(images)), targets, options...)
}

func changed(pixels *tensor.Dense, targets *onehot.Array, changes []data.Transform, options []data.Option) (*data.Loader, error) {
	if err := pixels.Reshape(pixels.Shape()[0], 1, side, side); err != nil {
		return nil, err
	}
	samples, err := data.Arrays(pixels, targets)
	if err != nil {
		return nil, err
	}
	standardise := []data.Transform{data.ToFloat(), data.Normalize([]float64{pixelMean}, []float64{pixelStd})}
	samples, err = data.Map(samples, slices.Concat(changes, standardise)...)
	if err != nil {
		return nil, err
	}
	return data.FromDataset(samples, options...)
}

func read(dir, name string) (*tensor.Dense, error) {
	for _, suffix := range []string{"", ".gz"} {
		if t, err := data.LoadIDX(filepath.Join(dir, name+suffix)); !errors.Is(err, fs.ErrNotExist) {
			return t, err
		}
	}
	return nil, fmt.Errorf(`%s has neither %s nor %[2]s.gz.
Download the four files from https://github.com/zalandoresearch/fashion-mnist and name their folder with -data,
or on Debian and Ubuntu run: apt install dataset-fashion-mnist`, dir, name)
}

package layers_test

import (
	"math"
	"path/filepath"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
)

func TestStandardizerMatchesScikitLearnAndIsSaved(t *testing.T) {
	x := optest.Of([]float64{1, 5, 1e9 + 1, 2, 5, 1e9 + 2, math.NaN(), 5, 1e9 + 6}, 3, 3)
	probe, want := optest.Of([]float64{2, 7, 1e9 + 4}, 1, 3), optest.Of([]float64{1, 2, 1 / 2.160246899469287}, 1, 3)
	path := filepath.Join(t.TempDir(), "model")
	for _, d := range optest.Devices() {
		modelOf := func(l nn.Layer) *nn.Model { return optest.Must(nn.NewModel(l, nn.Float64(), nn.On(d))) }
		early, late := layers.NewStandardizer(3, -1), layers.NewStandardizer(3, -1)
		optest.NoError(t, early.Fit(x))
		optest.NoError(t, modelOf(early).Save(path))
		loaded, fittedLate := modelOf(layers.NewStandardizer(3, -1)), modelOf(late)
		optest.NoError(t, loaded.Load(path))
		optest.NoError(t, late.Fit(x))
		optest.Close(t, "loaded", optest.Must(loaded.Predict(probe)), want, 1e-12)
		optest.Close(t, "fitted late", optest.Must(fittedLate.Predict(probe)), want, 1e-12)
		optest.Close(t, "undone", optest.Must(modelOf(late.Inverse()).Predict(want)), probe, 1e-12)
	}
	optest.WantError(t, layers.NewStandardizer(2, -1).Fit(x), "3 means", "2 features")
	optest.WantError(t, layers.NewStandardizer(1, -1).Fit(optest.Of([]float64{1, math.Inf(1)}, 2, 1)), "feature 0", "infinite")
}

func TestStandardizerOfChannels(t *testing.T) {
	z, x := layers.NewStandardizer(2, 1), optest.Of([]float32{1, 3, 10, 30}, 1, 2, 1, 2)
	optest.NoError(t, z.Fit(x))
	optest.Close(t, "the channels", optest.Must(optest.Must(nn.NewModel(z)).Predict(x)), optest.Of([]float32{-1, 1, -1, 1}, 1, 2, 1, 2), 0)
}

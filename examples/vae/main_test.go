package main

import (
	"image/png"
	"io"
	"os"
	"path/filepath"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/nn/nn/examples/notebooks/digits"
	"github.com/nn/nn/internal/testkit/optest"
)

// withoutCodes returns the least loss of a decoder that ignores its code: the entropy of each pixel's mean.
func withoutCodes(n int) (nats float64) {
	images, _, _ := digits.Draw(n, 0, 1)
	means := make([]float64, pixels)
	for i, ink := range images.Float32s() {
		means[i%pixels] += float64(ink) / float64(n)
	}
	for _, p := range means {
		nats += stat.Entropy([]float64{p, 1 - p})
	}
	return nats
}

func TestLearnsToUseItsCodes(t *testing.T) {
	c := config{out: filepath.Join(t.TempDir(), "samples.png"), device: "cpu", images: 1000, epochs: 20}
	history := optest.Must(c.run(t.Context(), io.Discard))
	if last, plain := history[len(history)-1].Train.Loss, withoutCodes(c.images); !(last < 0.9*plain) {
		t.Errorf("the loss ends at %v nats, and would be %v without codes", last, plain)
	}
	file := optest.Must(os.Open(c.out))
	defer file.Close()
	optest.Must(png.Decode(file))
}

package ops

import "github.com/nn/nn/internal/kernel"

// These methods show the exporter the settings that only an op's own kernels read otherwise.

// Diagonals returns the lowest and the highest column less row that the op keeps.
func (op BandOp) Diagonals() (low, high int) { return op.low, op.high }

// Along returns the axes.
func (r Reduction) Along() []int { return r.Axes }

// Sampler returns the settings, and whether the op gives the samples and not their slopes.
func (op gridSampleOp) Sampler() (_ kernel.Sampler, plain bool) {
	g := op.geometry
	return g.Sampler, g.Axes[0].Order+g.Axes[1].Order+g.Axes[2].Order == 0
}

// Lengths returns those of the axes that a tuple addresses.
func (op ravelOp) Lengths() []int { return op.shape }

package cpu

import (
	"cmp"

	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/generic/arith"
	"github.com/nn/nn/internal/generic/direct"
	"github.com/nn/nn/internal/kernel"
)

// shareSamples has the workers share the batch of a direct convolution.
func shareSamples[T arith.Integer](a arith.Arithmetic[T]) {
	const grain = 1 << 14 // multiply-adds
	d := direct.New(Backend, a)
	kernel.Implement(Backend, dtype.Of[T](), func(k kernel.Conv) error {
		x, y := k.X.Len/k.Batch, k.Y.Len/k.Batch
		failures := make([]error, min(pool.Parts(k.Batch, grain/k.W.Len/k.Out.Volume()), pool.Workers()))
		pool.Run(len(failures), func(i int) {
			part := k
			from, to := pool.Span(k.Batch, len(failures), i)
			part.Batch, part.X, part.Y = to-from, k.X.Slice(from*x, to*x), k.Y.Slice(from*y, to*y)
			failures[i] = d.Conv(part)
		})
		return cmp.Or(failures...)
	})
}

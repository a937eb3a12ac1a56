package eightbit

import (
	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/kernel"
)

func maxPool(k kernel.ByteMaxPool) error {
	x := newImage(k.Window, k.Batch, k.Channels, kernel.Elems[uint8](k.X))
	if x.hasPadding() || k.Channels%slack != 0 {
		x.pad(func(int) uint8 { return 0 }, false)
		defer x.loan.Return()
	}
	taps := x.terms(k.Kernel.Volume(), 1)
	defer taps.Return()
	y, rows := kernel.Elems[uint8](k.Y), k.Batch*k.Out.Volume()
	parts := pool.Parts(rows, byteGrain/k.Channels/k.Kernel.Volume())
	// The vector kernel overruns its last row, so it writes to scratch memory.
	pool.RunWith(parts, patchRows*k.Channels+slack, func(part int, staged []uint8) {
		var room [patchRows]int
		for row, end := pool.Span(rows, parts, part); row < end; row += patchRows {
			starts := room[:min(patchRows, end-row)]
			x.windows(starts, row)
			largest(staged, x.data, starts, taps.Data, k.Channels)
			copy(y[row*k.Channels:], staged[:len(starts)*k.Channels])
		}
	})
	return nil
}

func largest(y, x []uint8, starts, taps []int, channels int) {
	if isa.Vector {
		largestVector(&y[0], &x[0], &starts[0], len(starts), &taps[0], channels)
		return
	}
	for row, start := range starts {
		out := y[row*channels:][:channels]
		clear(out)
		for _, at := range taps[:len(taps)-1] {
			for i, value := range x[start+at:][:channels] {
				out[i] = max(out[i], value)
			}
		}
	}
}

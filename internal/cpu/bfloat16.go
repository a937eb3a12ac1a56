package cpu

import (
	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
)

// WhyNotRound implements kernel.Rounder.
func (memory) WhyNotRound() string {
	if isa.Mixed {
		return ""
	}
	return isa.WhyNotMixed()
}

// widenRowsWork is TakeRows from bfloat16 to float32, with an item for each row of Dst.
type widenRowsWork struct {
	kernel.TakeRows
	index indexArray
}

func (k widenRowsWork) run(from, to int) {
	dst, src := kernel.Elems[float32](k.Dst), kernel.Elems[dtype.BFloat16](k.Src)
	for i := from; i < to; i++ {
		row := dst[i*k.Width:][:k.Width]
		vec.Widen(row, src[(i/k.index.len*k.Rows+k.index.at(i%k.index.len))*k.Width:])
		if !k.Bias.IsZero() {
			vec.Add(row, row, kernel.Elems[float32](k.Bias))
		}
	}
	vec.Activate(k.Fn, dst[from*k.Width:to*k.Width], dst[from*k.Width:to*k.Width])
}

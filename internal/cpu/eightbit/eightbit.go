// Package eightbit implements the kernels on quantised bytes. Its sums are exact, so all paths agree on them.
//
// A convolution reads its padded image in place, through two tables of offsets: one for where each
// output's window starts, and one for the blocks of terms within a window.
package eightbit

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/kernel"
)

// Register adds the kernels to a backend.
func Register(b *kernel.Backend) {
	kernel.Implement(b, tensor.Float32, quantise)
	kernel.Implement(b, tensor.Uint8, convolve)
	kernel.Implement(b, tensor.Uint8, maxPool)
}

// Work is cut into patches of outputs, whose sums fit the first cache.
const (
	panel        = kernel.PanelColumns
	tileRows     = 6 // that the product holds in registers
	patchRows    = 11 * tileRows
	patchColumns = 4 * panel
)

// What makes a part worth handing to another core.
const (
	productGrain = 1 << 18 // multiply-adds
	byteGrain    = 1 << 15 // bytes moved
)

package cpu

import (
	"math"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/kernel"
)

func init() {
	kernel.Implement(Backend, tensor.Float32, copyPeaks[float32])
	kernel.Implement(Backend, tensor.Float64, copyPeaks[float64])
}

func copyPeaks[T kernel.Float](k kernel.CopyPeaks) error {
	for row, peak := range kernel.Elems[T](k.Src) {
		if math.IsNaN(float64(peak)) || math.IsInf(float64(peak), 0) {
			return &kernel.LogitsError{Row: row, Peak: float64(peak)}
		}
	}
	copy(k.Dst.Bytes(), k.Src.Bytes())
	return nil
}

package convolve

import (
	"github.com/nn/nn/internal/cpu/gemm"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

// suitsProducts reports whether each image is a plain matrix product with the weight, of planes
// that nearly fill their panels.
func suitsProducts[T kernel.Float](g *kernel.ConvGeometry) bool {
	ones, plane := kernel.Spatial{1, 1, 1}, g.In.Volume()
	return g.Groups == 1 && g.Kernel == ones && g.Stride == ones && g.In == g.Out && g.PadBegin == kernel.Spatial{} &&
		10*ints.RoundUp(plane, gemm.PanelWidth[T]()) <= 11*plane
}

// multiplyImages runs the product of the first image, whose B is row-major, on each of a batch.
func multiplyImages[T kernel.Float](first gemm.Product[T], batch int) {
	const (
		grain   = 1 << 17 // multiply-adds
		columns = 512
	)
	width := gemm.PanelWidth[T]()
	panels, parts := ints.CeilDiv(first.N, width), ints.CeilDiv(first.N, columns)
	product := func(image, from, to int) gemm.Product[T] {
		p := first
		p.N = min(to*width, first.N) - from*width
		p.B, p.C = p.B.From(image*p.K, from*width), p.C[image*p.M*p.CStride+from*width:]
		return p
	}
	if tasks, workers := batch*parts, pool.Workers(); tasks%workers != 0 && tasks < 8*workers {
		for image := range batch {
			product(image, 0, panels).Run()
		}
		return
	}
	pool.For(batch*parts, grain*parts/(first.M*first.N*first.K), func(from, to int) {
		for task := from; task < to; task++ {
			start, end := pool.Span(panels, parts, task%parts)
			product(task/parts, start, end).RunSerial()
		}
	})
}

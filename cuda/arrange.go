//go:build gpu

package cuda

import (
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

func init() {
	implement(plainTypes, (*queue).band)
	implement(indexTypes, (*queue).ravel)
	implement(floats, (*queue).productAlong)
	implement(floats, (*queue).rowSquares)
	implement(floats, (*queue).copyPeaks)
}

func (q *queue) band(k kernel.Band) {
	q.launch("arrange.keep_band", wordFor(k.Elem()), q.flat(k.Dst.Len), k.Dst, k.Src, k.Dst.Len, k.Rows, k.Columns, k.Low, k.High)
}

func (q *queue) ravel(k kernel.Ravel) {
	var lengths [kernel.MaxRank]int
	copy(lengths[:], k.Shape)
	q.launch("arrange.ravel", untyped, q.flat(k.Dst.Len), k.Dst, q.indices(k.Index), k.Dst.Len, len(k.Shape), lengths)
}

// productAlong shortens the axis by a factor of 64 with each launch.
func (q *queue) productAlong(k kernel.Product) {
	for x, length := k.X, k.Len; ; {
		dst, parts := k.Dst, ints.CeilDiv(length, 64)
		if parts > 1 {
			dst = q.scratch(k.Elem(), parts*k.Dst.Len)
		}
		q.launch("arrange.partial_products", k.Elem(), q.flat(dst.Len), dst, x, dst.Len, length, k.Inner, parts)
		if parts == 1 {
			return
		}
		x, length = dst, parts
	}
}

func (q *queue) rowSquares(k kernel.RowSquares) {
	q.launch("arrange.row_squares", k.Elem(), q.rows(k.Dst.Len, k.Len), k.Dst, k.X, k.Dst.Len, k.Len)
}

// logitsFault is the limit of a fault that is a kernel.LogitsError.
const logitsFault int64 = blankFault + 1

func (q *queue) copyPeaks(k kernel.CopyPeaks) {
	q.launch("arrange.copy_peaks", k.Elem(), q.flat(k.Dst.Len), k.Dst, k.Src, k.Dst.Len, q.reporting(), logitsFault)
}

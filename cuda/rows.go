//go:build gpu

package cuda

import (
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

func init() {
	implement(plainTypes, (*queue).takeRows)
	implement(floats, (*queue).putRows)
	implement(floats, (*queue).addRows)
	implement(plainTypes, (*queue).expand)
	implement(floats, (*queue).argMax)
}

// picks is Picks in rows.cu.
type picks struct {
	indices               indices
	outer, rows, n, width int
}

// maxOrderedPicks is MAX_ORDERED_PICKS in rows.cu. The time of one ordered launch grows with its square.
const maxOrderedPicks = 8192

func (q *queue) takeRows(k kernel.TakeRows) {
	if k.Src.IsBFloat16() && !k.Dst.IsBFloat16() {
		q.widenRows(k)
		return
	}
	p := picks{q.indices(k.Index), k.Outer, k.Rows, k.Index.Len, k.Width}
	if !k.Bias.IsZero() || k.Fn != kernel.Identity {
		q.launch("rows.take_rows_activate", k.Elem(), q.flat(k.Dst.Len), k.Dst, k.Src, p, k.Bias, k.Fn)
		return
	}
	word, each := widestWord(k.Dst, k.Src, k.Width)
	p.width /= each
	q.launch("rows.take_rows", word, q.flat(k.Dst.Len/each), k.Dst, k.Src, p)
}

func (q *queue) putRows(k kernel.PutRows) {
	q.launch("rows.put_rows", k.Elem(), q.flat(k.Index.Len*k.Width), k.Dst, k.Src, picks{q.indices(k.Index), 1, k.Rows, k.Index.Len, k.Width})
}

func (q *queue) addRows(k kernel.AddRows) {
	p := picks{q.indices(k.Index), k.Outer, k.Rows, k.Index.Len, k.Width}
	atomic, some := q.unordered && p.n > maxOrderedPicks, min(p.n, maxOrderedPicks)
	if k.Clear && (atomic || p.rows > some) {
		q.fill(kernel.Fill{Dst: k.Dst})
	}
	if atomic {
		q.launch("rows.add_rows_atomic", k.Elem(), q.flat(k.Src.Len), k.Dst, k.Src, p)
		return
	}
	for first := 0; first < p.n; first += maxOrderedPicks {
		n := min(p.n-first, some)
		owners := min(p.rows, n)
		across := min(ints.CeilDiv(p.outer*p.width, block), ints.CeilDiv(8*q.processors, owners))
		size := grid{blocks: [3]int{owners, across}, threads: [3]int{block}}
		q.launch("rows.add_rows_ordered", k.Elem(), size, k.Dst, k.Src, p, first, n, k.Clear && first == 0)
	}
}

func (q *queue) expand(k kernel.Expand) {
	dt := k.Elem()
	q.launch("rows.expand", wordFor(dt), q.flat(k.Dst.Len), k.Dst, q.indices(k.Index), k.Index.Len, k.Classes, patternOf(dt, k.On), patternOf(dt, k.Off))
}

func (q *queue) argMax(k kernel.ArgMax) {
	q.launch("rows.arg_max", k.Elem(), q.rows(k.Index.Len, k.Classes), q.indices(k.Index), k.X, k.Index.Len, k.Classes)
}

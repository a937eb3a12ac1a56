package cpu

import (
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

// maxTaskBlocks bounds the terms that a task adds one after another.
const maxTaskBlocks = 256

type chainWork[T kernel.Float] struct {
	*script[T]
	out, in []kernel.Buffer
	tasks   int

	partials []T // for each closing sum, a term for each block or a row for each task
	terms    int // room for one sum
}

func chain[T kernel.Float](k kernel.Chain) error {
	w := chainWork[T]{script: scriptOf[T](k), out: k.Out, in: k.In}
	w.tasks = max(min(pool.Parts(w.Rows*w.Width, w.grain), w.blocks), ints.CeilDiv(w.blocks, maxTaskBlocks))
	for _, at := range w.closing {
		w.terms = max(w.terms, w.blocks)
		if w.Code[at].Action == kernel.DoSumColumns {
			w.terms = max(w.terms, w.tasks*w.Width)
		}
	}
	loan := pool.Borrow[T](len(w.closing) * w.terms)
	defer loan.Return()
	w.partials = loan.Data
	split(w.tasks, 1, w)
	for sum, at := range w.closing {
		in := &w.Code[at]
		dst, partials := kernel.Elems[T](w.out[in.Buffer]), w.partials[sum*w.terms:]
		if in.Action == kernel.DoSumColumns {
			sumMiddle(dst, partials, 1, w.tasks, len(dst), T(in.P))
		} else {
			sumMiddle(dst, partials, len(dst), w.blocks/len(dst), 1, T(in.P))
		}
	}
	return nil
}

func (w chainWork[T]) run(from, to int) {
	loan := pool.Borrow[T](w.scratch)
	defer loan.Return()
	b := chainBlock[T]{chainWork: &w, room: loan.Data}
	b.placeFixed()
	for b.task = from; b.task < to; b.task++ {
		first, end := pool.Span(w.blocks, w.tasks, b.task)
		for b.index = first; b.index < end; b.index++ {
			b.row, b.column, b.isFirst = b.index/w.pieces*w.height, b.index%w.pieces*w.length, b.index == first
			b.rows, b.columns = min(w.height, w.Rows-b.row), min(w.length, w.Width-b.column)
			b.run()
		}
	}
}

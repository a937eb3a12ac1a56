//go:build gpu

package cuda

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
)

func init() {
	implement([]kernel.Dtype{tensor.Float32, tensor.Float64, tensor.Int64}, (*queue).cumulate)
	implement(dtype.All(dtype.Ordered), (*queue).argSort)
	implement(plainTypes, (*queue).flip)
}

// recurrenceLines is Recurrence in sequence.cu.
type recurrenceLines struct {
	y, factor, term kernel.Buffer
	length, inner   int
	reverse         bool
}

func (q *queue) cumulate(k kernel.Cumulate) {
	r, lines := recurrenceLines{k.Y, k.Factor, k.Term, k.Len, k.Inner, k.Reverse}, k.Outer*k.Inner
	if k.Len >= 2*block && lines < block*q.processors {
		q.launch("sequence.cumulate_blocks", k.Elem(), q.blocks(lines), r, lines)
		return
	}
	q.launch("sequence.cumulate_lines", k.Elem(), q.flat(lines), r, lines)
}

// argSort is a merge sort, with a launch for each doubling of the sorted runs.
func (q *queue) argSort(k kernel.ArgSort) {
	x, n := k.X, k.X.Len
	if !dtype.IsFloat(x.Dtype) {
		x = q.scratch(dtype.Info(x.Dtype).Accumulator, n)
		q.convert(kernel.Convert{Dst: x, Src: k.X})
	}
	keys, otherKeys := q.scratch(tensor.Uint64, n), q.scratch(tensor.Uint64, n)
	index, otherIndex := k.Index, q.scratch(tensor.Int64, n)
	q.launch("sequence.sort_keys", x.Dtype, q.flat(n), keys, index, x, n, k.Len, k.Descending)
	for width := 1; width < k.Len; width *= 2 {
		q.launch("sequence.sort_merge", untyped, q.flat(n), otherKeys, otherIndex, keys, index, n, k.Len, width)
		keys, otherKeys, index, otherIndex = otherKeys, keys, otherIndex, index
	}
	if index != k.Index {
		q.copy(kernel.Copy{Dst: k.Index, Src: index})
	}
}

func (q *queue) flip(k kernel.Flip) {
	q.launch("sequence.flip_rows", wordFor(k.Elem()), q.flat(k.Dst.Len), k.Dst, k.Src, k.Dst.Len, k.Len)
}

package solver

import (
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/learn"
)

// NewLazyAdam returns Adam that, in a table that a model only looks up with one-hot input,
// touches just the rows that the batch used, so that a step's cost does not grow with the
// table. The other rows keep their weights and moments, as with PyTorch's SparseAdam.
// Every other parameter, and all in a plain Gorgonia program, get ordinary Adam.
func NewLazyAdam(rate float64, options ...AdamOption) *Solver {
	s := newAdam("lazy Adam", rate, settings{}, options)
	learn.SolverOf(s).Lazy = true
	return s
}

func (st *state) whole(t learn.Target) [4]kernel.Buffer {
	return [4]kernel.Buffer{t.Weight.Buffer, st.m.Buffer, st.v.Buffer, t.Grad.Buffer}
}

func (st *state) part(i int, t learn.Target) kernel.Buffer {
	n := t.Rows.Len() * t.Weight.Shape[1]
	return st.compact.Buffer.Slice(i*n, (i+1)*n)
}

// slot returns the arrays to step: the parameter's own, or copies of the rows that it lists.
func (st *state) slot(t learn.Target) kernel.Slot {
	arrays := st.whole(t)
	if t.Rows.Backend != nil {
		rows, width := t.Weight.Shape[0], t.Weight.Shape[1]
		if n := len(arrays) * t.Rows.Len() * width; st.compact.Buffer.Len < n {
			st.compact.Free()
			st.compact = fail.Must(array.New(st.on, st.spec.WithShape(n+n/4)))
		}
		for i, table := range arrays {
			arrays[i] = st.part(i, t)
			fail.Check(kernel.Run(st.on, kernel.TakeRows{Dst: arrays[i], Src: table, Index: t.Rows.Buffer, Outer: 1, Rows: rows, Width: width}))
		}
	}
	return kernel.Slot{W: arrays[0], M: arrays[1], V: arrays[2], G: arrays[3]}
}

// putRows copies back what a step changed in the rows.
func (st *state) putRows(t learn.Target) {
	tables := st.whole(t)
	for i, table := range tables[:3] {
		fail.Check(kernel.Run(st.on, kernel.PutRows{Dst: table, Src: st.part(i, t), Index: t.Rows.Buffer, Rows: t.Weight.Shape[0], Width: t.Weight.Shape[1]}))
	}
}

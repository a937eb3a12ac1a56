package engine

import (
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

// Gradient is the memory of a parameter's gradient. For a table, it can track the rows that are not zero.
type Gradient struct {
	array.Array
	Writer any // the objective that wrote it last
	// While Rows is not nil, they are the only ones that may differ from zero.
	Rows     []int
	Uploaded array.Array // Rows, on the device
	compact  array.Array // where Used gathers them
}

// Whole returns the array for a pass that writes all of it.
func (g *Gradient) Whole(like array.Array) array.Array {
	if g.Backend == nil {
		g.Array = fail.Must(array.Zeros(like.Backend, like.Spec))
	}
	g.Rows = nil
	return g.Array
}

// Zero makes it a whole gradient of zeros.
func (g *Gradient) Zero(like array.Array) {
	fail.Check(kernel.Run(like.Backend, kernel.Fill{Dst: g.Whole(like).Buffer}))
}

// ZeroRows is Zero that touches only the tracked rows, if there are any, and keeps their list.
func (g *Gradient) ZeroRows(like array.Array) {
	if g.Rows == nil {
		g.Zero(like)
		return
	}
	g.PutUsed(kernel.Buffer{})
}

// SetRows makes the gradient the sum of values at indices, touching only their rows and the last ones.
func (g *Gradient) SetRows(like, indices, values array.Array) {
	g.ZeroRows(like)
	fail.Check(kernel.Run(g.Backend, kernel.AddRows{Dst: g.Buffer, Src: values.Buffer, Index: indices.Buffer,
		Outer: 1, Rows: g.Shape[0], Width: g.Shape[1]}))
	g.LimitTo(slices.Clone(kernel.Elems[int](fail.Must(indices.On(array.Host)).Buffer)))
}

// LimitTo sets the tracked rows, which it sorts in place. nil means all.
func (g *Gradient) LimitTo(rows []int) {
	g.Uploaded.Free()
	g.Rows, g.Uploaded = nil, array.Array{}
	if rows != nil {
		slices.Sort(rows)
		rows = slices.Compact(rows)
		g.Uploaded, g.Rows = fail.Must(array.FromSlice(rows, len(rows)).On(g.Backend)), rows
	}
}

// Used returns the elements that may differ from zero: the array itself, or a copy of its tracked rows.
func (g *Gradient) Used() kernel.Buffer {
	if g.Rows == nil {
		return g.Buffer
	}
	n := len(g.Rows) * g.Shape[1]
	if g.compact.Buffer.Len < n {
		g.compact.Free()
		g.compact = fail.Must(array.New(g.Backend, g.WithShape(n+n/4)))
	}
	dst := g.compact.Buffer.Slice(0, n)
	fail.Check(kernel.Run(g.Backend, kernel.TakeRows{Dst: dst, Src: g.Buffer, Index: g.Uploaded.Buffer,
		Outer: 1, Rows: g.Shape[0], Width: g.Shape[1]}))
	return dst
}

// PutUsed writes back a result of Used. The zero Buffer stands for zeros.
func (g *Gradient) PutUsed(used kernel.Buffer) {
	if g.Rows != nil {
		fail.Check(kernel.Run(g.Backend, kernel.PutRows{Dst: g.Buffer, Src: used, Index: g.Uploaded.Buffer,
			Rows: g.Shape[0], Width: g.Shape[1]}))
	}
}

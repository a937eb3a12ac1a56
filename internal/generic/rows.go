package generic

import (
	"github.com/nn/nn/internal/generic/arith"
	"github.com/nn/nn/internal/kernel"
)

// indices returns the elements of an index buffer, all of them in [0, limit).
func indices(index kernel.Buffer, limit int) ([]int, error) {
	stored, checked := sliceOf(index), make([]int, index.Len)
	for i := range checked {
		at := as[int64](stored.Index(i))
		if at < 0 || at >= int64(limit) {
			return nil, &kernel.IndexError{Index: at, Position: i, Limit: limit}
		}
		checked[i] = int(at)
	}
	return checked, nil
}

// eachRow calls visit with each row of picked [outer, index.Len, width], and the row of
// table [outer, rows, width] that its index names.
func eachRow[T any](picked, table, index kernel.Buffer, rows, width int, visit func(picked, table []T)) error {
	at, err := indices(index, rows)
	if err != nil {
		return err
	}
	for i := range picked.Len / width {
		visit(nth(kernel.Elems[T](picked), i, width), nth(kernel.Elems[T](table), i/len(at)*rows+at[i%len(at)], width))
	}
	return nil
}

// pickRows is TakeRows without bias or activation.
func (g *kernels[T]) pickRows(k kernel.TakeRows) error {
	return eachRow(k.Dst, k.Src, k.Index, k.Rows, k.Width, func(dst, src []T) {
		for j, x := range src {
			dst[j] = g.Copy(x)
		}
	})
}

func (g *kernels[T]) takeRows(pick func(kernel.TakeRows) error) func(kernel.TakeRows) error {
	return func(k kernel.TakeRows) error {
		bare := k
		bare.Bias, bare.Fn = kernel.Buffer{}, kernel.Identity
		if err := pick(bare); err != nil {
			return err
		}
		return g.finish(k.Dst, k.Bias, k.Fn)
	}
}

func (g *kernels[T]) addRows(k kernel.AddRows) error {
	if k.Clear {
		if err := g.fill(kernel.Fill{Dst: k.Dst}); err != nil {
			return err
		}
	}
	return eachRow(k.Src, k.Dst, k.Index, k.Rows, k.Width, func(src, dst []T) {
		for j, x := range src {
			dst[j] = g.Add(dst[j], x)
		}
	})
}

func (g *kernels[T]) expand(k kernel.Expand) error {
	on, err := g.constant(k.On)
	if err != nil {
		return err
	}
	classes, err := indices(k.Index, k.Classes)
	if err != nil {
		return err
	}
	if err := g.fill(kernel.Fill{Dst: k.Dst, Value: k.Off}); err != nil {
		return err
	}
	for row, class := range classes {
		kernel.Elems[T](k.Dst)[row*k.Classes+class] = on()
	}
	return nil
}

func (g *kernels[T]) argMax(k kernel.ArgMax) error {
	if g.Less == nil {
		return arith.Missing[T]("finding the largest", "Less")
	}
	best := make([]int, k.Index.Len)
	for r := range best {
		row := nth(kernel.Elems[T](k.X), r, k.Classes)
		for c, x := range row {
			if g.Beats(x, row[best[r]]) {
				best[r] = c
			}
		}
	}
	store(k.Index, best)
	return nil
}

package cpu

import (
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/kernel"
)

// takeWork has an item for each row of Dst.
type takeWork[T any] struct {
	*mover[T]
	dst, src, bias []T
	index          indexArray
	rows, width    int
	fn             kernel.Activation
}

func (m *mover[T]) takeRows(k kernel.TakeRows) error {
	index, err := checkedIndexArray(k.Index, k.Rows)
	if err != nil {
		return err
	}
	if k.Src.IsBFloat16() && !k.Dst.IsBFloat16() {
		split(k.Outer*index.len, grainOf(k.Fn.Row().Value)/(k.Width+8), widenRowsWork{k, index})
		return nil
	}
	work := takeWork[T]{m, kernel.Elems[T](k.Dst), kernel.Elems[T](k.Src), kernel.Elems[T](k.Bias), index, k.Rows, k.Width, k.Fn}
	split(k.Outer*index.len, grainOf(k.Fn.Row().Value)/(k.Width+8), work)
	return nil
}

func (k takeWork[T]) run(from, to int) {
	for from < to {
		outer, first := from/k.index.len, from%k.index.len
		n := min(k.index.len-first, to-from)
		dst, src := k.dst[from*k.width:][:n*k.width], k.src[outer*k.rows*k.width:]
		switch words := k.words(); {
		case k.width == 1 && len(k.bias) == 0 && k.fn == kernel.Identity:
			for i := range dst {
				dst[i] = src[k.index.at(first+i)]
			}
		case words == 2:
			takeFloats(&k, reinterpret[float64](dst), reinterpret[float64](src), first, k.width)
		case words > 0:
			takeFloats(&k, reinterpret[float32](dst), reinterpret[float32](src), first, k.width*words)
		default:
			for i := range n {
				copy(dst[i*k.width:][:k.width], src[k.index.at(first+i)*k.width:])
			}
		}
		from += n
	}
}

// takeFloats fills dst with the rows that the indices from first onwards name.
func takeFloats[F kernel.Float, T any](k *takeWork[T], dst, src []F, first, width int) {
	const batch = 64
	bias, n := reinterpret[F](k.bias), len(dst)/width
	if len(bias) > 0 {
		for i := range n {
			vec.Add(dst[i*width:][:width], src[k.index.at(first+i)*width:], bias)
		}
	} else {
		var buffer [batch + vec.RowsAhead]int
		for done := 0; done < n; done += batch {
			starts := buffer[:min(batch, n-done)+vec.RowsAhead]
			k.index.scaled(starts, first+done, width)
			vec.TakeRows(dst[done*width:], src, starts, width)
		}
	}
	vec.Activate(k.fn, dst, dst)
}

// addRowsWork has an item for each row of Dst. Each part scans all the indices for its
// own rows, so no two write the same one and each row adds up in the order of the indices.
type addRowsWork[T kernel.Float] struct {
	dst, src    []T
	index       indexArray
	rows, width int
	clear       bool
}

func addRows[T kernel.Float](k kernel.AddRows) error {
	index, err := checkedIndexArray(k.Index, k.Rows)
	if err != nil {
		return err
	}
	elems := k.Src.Len
	if k.Clear {
		elems += k.Dst.Len
	}
	parts := min(max(elems/moveGrain, 1), pool.Workers())
	if k.Width < 8 { // a scan costs as much as the additions
		parts = min(parts, k.Outer)
	}
	work := addRowsWork[T]{kernel.Elems[T](k.Dst), kernel.Elems[T](k.Src), index, k.Rows, k.Width, k.Clear}
	split(k.Outer*k.Rows, k.Outer*k.Rows/parts, work)
	return nil
}

func (k addRowsWork[T]) run(from, to int) {
	if k.clear {
		vec.Fill(k.dst[from*k.width:to*k.width], 0)
	}
	for outer := from / k.rows; outer*k.rows < to; outer++ {
		dst, src := k.dst[outer*k.rows*k.width:], k.src[outer*k.index.len*k.width:]
		lo, hi := from-outer*k.rows, to-outer*k.rows
		for i := range k.index.len {
			switch row := k.index.at(i); {
			case row < lo || row >= hi:
			case k.width == 1:
				dst[row] += src[i]
			default:
				vec.Axpy(dst[row*k.width:][:k.width], 1, src[i*k.width:])
			}
		}
	}
}

type expandWork[T any] struct {
	off     fillWork[T]
	on      float64
	index   indexArray
	classes int
}

func (m *mover[T]) expand(k kernel.Expand) error {
	index, err := checkedIndexArray(k.Index, k.Classes)
	if err != nil {
		return err
	}
	split(index.len, 2*moveGrain/k.Classes, expandWork[T]{fillWork[T]{m, kernel.Elems[T](k.Dst), k.Off}, k.On, index, k.Classes})
	return nil
}

func (k expandWork[T]) run(from, to int) {
	k.off.run(from*k.classes, to*k.classes)
	for r := from; r < to; r++ {
		k.off.dst[r*k.classes+k.index.at(r)] = k.off.fromFloat(k.on)
	}
}

type argMaxWork[T kernel.Float] kernel.ArgMax

func argMax[T kernel.Float](k kernel.ArgMax) error {
	split(k.Index.Len, moveGrain/(k.Classes+32), argMaxWork[T](k))
	return nil
}

func (k argMaxWork[T]) run(from, to int) {
	index, x := indexArrayOf(k.Index), kernel.Elems[T](k.X)
	var room [64]int
	for ; from < to; from += len(room) {
		best := room[:min(len(room), to-from)]
		vec.ArgMaxRows(best, x[from*k.Classes:], k.Classes)
		for i, class := range best {
			index.set(from+i, class)
		}
	}
}

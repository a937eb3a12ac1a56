package cpu

import (
	"math/bits"
	"slices"

	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/kernel"
)

func gather[T any](k kernel.Gather) error {
	if _, err := checkedIndexArray(k.Index, k.Rows); err != nil {
		return err
	}
	dst, x := kernel.Elems[T](k.Dst), kernel.Elems[T](k.X)
	if index := plainLines(&k.Lines, len(x)); index != nil {
		eachLine(&k.Lines, func(line int) { vec.Gather(dst[line*k.Len:], x[line*k.Rows:], index[line*k.Len:][:k.Len]) })
		return nil
	}
	newSweep(k.Lines).reading(func(at int, cells []int) { vec.Gather(dst[at:], x, cells) })
	return nil
}

// plainLines returns the index if it needs no sweep: it holds ints along the last axis, and has a
// line for each of an array of the given size. It returns nil if they are too short or too few for that to pay.
func plainLines(l *kernel.Lines, size int) []int {
	const short = 16
	lines := size / l.Rows
	if l.Stride > 1 || l.Index.Dtype.Size() != bits.UintSize/8 || l.Index.Len != lines*l.Len ||
		l.Len+l.Rows/short < short || lines < pool.Workers() && l.Len > 2*scatterGrain {
		return nil
	}
	return kernel.Elems[int](l.Index)
}

func eachLine(l *kernel.Lines, do func(line int)) {
	pool.For(l.Index.Len/l.Len, scatterGrain/(l.Len+l.Rows/8), func(from, to int) {
		for line := from; line < to; line++ {
			do(line)
		}
	})
}

// source is the Src of a scatter. One element that stands for all is repeated for a run, with step 0.
type source[T any] struct {
	elems []T
	step  int
}

func sourceOf[T any](k *kernel.Scattering) source[T] {
	if k.Src.Len == k.Index.Len {
		return source[T]{kernel.Elems[T](k.Src), 1}
	}
	return source[T]{slices.Repeat(kernel.Elems[T](k.Src), min(runLength, k.Index.Len)), 0}
}

func (s source[T]) from(at int) []T { return s.elems[at*s.step:] }

// scatterOnto checks the indices, sets Dst to X, and merges the sources into it.
func scatterOnto[T any](k *kernel.Scatter, merge func(dst, src []T, cells []int)) error {
	_, err := checkedIndexArray(k.Index, k.Rows)
	dst, x, src := kernel.Elems[T](k.Dst), kernel.Elems[T](k.X), sourceOf[T](&k.Scattering)
	switch index := plainLines(&k.Lines, len(dst)); {
	case err == nil && index != nil && src.step == 1:
		eachLine(&k.Lines, func(line int) { // which the copy leaves in the cache
			cells := dst[line*k.Rows:][:k.Rows]
			if x == nil {
				clear(cells)
			} else if k.X != k.Dst {
				copy(cells, x[line*k.Rows:])
			}
			merge(cells, src.from(line*k.Len), index[line*k.Len:][:k.Len])
		})
		return nil
	case err != nil || k.X == k.Dst:
	case k.X.IsZero():
		err = kernel.Run(Backend, kernel.Fill{Dst: k.Dst})
	default:
		err = kernel.Run(Backend, kernel.Copy{Dst: k.Dst, Src: k.X})
	}
	if err == nil {
		newSweep(k.Lines).writing(func(at int, cells []int) { merge(dst, src.from(at), cells) })
	}
	return err
}

// scatterLast is all of Scatter for the types that have no reductions.
func scatterLast[T any](k kernel.Scatter) error { return scatterOnto(&k, put[T]) }

type reducible interface{ kernel.Float | kernel.Index }

// fewSources is the most that take less time one by one than a sweep takes to set up.
const fewSources = 64

func scatter[T reducible](k kernel.Scatter) error {
	if k.Index.Len > fewSources || k.Dst.Len > moveGrain || k.Src.Len != k.Index.Len || k.Combine == kernel.CombineMean {
		return scatterMany[T](k)
	}
	index, err := checkedIndexArray(k.Index, k.Rows)
	if err != nil {
		return err
	}
	var cells [fewSources]int
	for at := range index.len {
		cells[at] = index.at(at) * k.Stride
		for a, n := range k.Shape {
			cells[at] += at / k.IndexStrides[a] % n * k.Strides[a]
		}
	}
	dst := kernel.Elems[T](k.Dst)
	clear(dst[copy(dst, kernel.Elems[T](k.X)):])
	vec.Scatter(merges[k.Combine], dst, kernel.Elems[T](k.Src), cells[:index.len])
	return nil
}

func scatterMany[T reducible](k kernel.Scatter) error {
	parts := partialsFor(&k)
	switch {
	case k.Combine == kernel.CombineMean || k.Combine == kernel.CombineNone && parts > 1:
		return scatterCounted[T](&k, parts)
	case parts > 1:
		return scatterFolded[T](&k, parts)
	}
	return scatterOnto(&k, mergeFor[T](k.Combine))
}

// partialsFor returns how many workers should each scatter part of the axis into an array of their
// own. That pays if the array is small and has only one slab, whose strips would share cache lines.
func partialsFor(k *kernel.Scatter) int {
	if k.Len*k.IndexStride < k.Index.Len {
		return 1
	}
	return max(min(k.Index.Len/(k.Dst.Len+scatterGrain), pool.Workers()), 1)
}

// scatterPartials starts parts arrays of cells, merges a range of the sources into each, and has
// finish write Dst from them. They are scratch, so the indices need no check beforehand.
func scatterPartials[C, T any](k *kernel.Scatter, parts int, start func(part int, partial []C),
	merge func(partial []C, src []T, cells []int), finish func(from, to int, partials [][]C),
) error {
	padded := k.Dst.Len + 2048 // so that no worker's prefetches reach the next
	loan := pool.Borrow[C](parts * padded)
	defer loan.Return()
	s, src, partials := newSweep(k.Lines), sourceOf[T](&k.Scattering), slices.Collect(slices.Chunk(loan.Data, padded))
	s.spans(k.Index.Len, parts, func(part, from, to int, cells []int) {
		partial := partials[part][:k.Dst.Len]
		start(part, partial)
		do := func(at int, cells []int) { merge(partial, src.from(at), cells) }
		if parts == 1 {
			s.writing(do)
		} else {
			s.visit(from, to, cells, do)
		}
	})
	if s.badIndex.Load() {
		return checkIndex(kernel.CheckIndex{Index: k.Index, Limit: k.Rows})
	}
	pool.For(k.Dst.Len, mathGrain, func(from, to int) { finish(from, to, partials) })
	return nil
}

// scatterFolded is for the reductions that merge partial results as they do sources.
func scatterFolded[T reducible](k *kernel.Scatter, parts int) error {
	dst, x, merge := kernel.Elems[T](k.Dst), kernel.Elems[T](k.X), mergeFor[T](k.Combine)
	start := func(part int, partial []T) {
		switch {
		case x == nil || part > 0 && k.Combine == kernel.CombineSum:
			clear(partial)
		case part > 0 && k.Combine == kernel.CombineProd:
			for cell := range partial {
				partial[cell] = 1
			}
		default:
			copy(partial, x)
		}
	}
	return scatterPartials(k, parts, start, merge, func(from, to int, partials [][]T) {
		copy(dst[from:to], partials[0][from:])
		for _, partial := range partials[1:] {
			if k.Combine == kernel.CombineSum && addAll(dst[from:to], partial[from:]) {
				continue
			}
			for at := from; at < to; at += runLength {
				merge(dst[at:], partial[at:], eachInTurn[:min(runLength, to-at)])
			}
		}
	})
}

// addAll adds src to dst, if they are floats.
func addAll[T reducible](dst, src []T) bool {
	switch dst := any(dst).(type) {
	case []float32:
		vec.Add(dst, dst, any(src).([]float32))
	case []float64:
		vec.Add(dst, dst, any(src).([]float64))
	default:
		return false
	}
	return true
}

// eachInTurn is the cells that merge one array into another.
var eachInTurn = func() (cells [runLength]int) {
	for i := range cells {
		cells[i] = i
	}
	return cells
}()

// counted is a cell with the number of sources in it. The two share a cache line.
type counted[T any] struct {
	value T
	count uint32
}

// scatterCounted is for a mean, and for the last source where parts must tell whether they had one.
func scatterCounted[T reducible](k *kernel.Scatter, parts int) error {
	dst, x, mean, merge := kernel.Elems[T](k.Dst), kernel.Elems[T](k.X), k.Combine == kernel.CombineMean, putCounted[T]
	if mean {
		merge = addCounted[T]
	}
	return scatterPartials(k, parts, func(_ int, partial []counted[T]) { clear(partial) }, merge, func(from, to int, partials [][]counted[T]) {
		if !mean {
			copy(dst[from:to], x[from:])
			for _, partial := range partials {
				keepLast(dst[from:to], partial[from:])
			}
			return
		}
		for cell := from; cell < to; cell++ {
			value, count := x[cell], 1
			for _, partial := range partials {
				value, count = value+partial[cell].value, count+int(partial[cell].count)
			}
			dst[cell] = value / T(count)
		}
	})
}

// keepLast has no branch, which random data would mispredict.
func keepLast[T any](dst []T, partial []counted[T]) {
	for i, c := range partial[:len(dst)] {
		dst[i] = [2]T{dst[i], c.value}[c.count&1]
	}
}

var merges = [...]vec.Merge{
	kernel.CombineNone: vec.Replace, kernel.CombineSum: vec.Plus, kernel.CombineProd: vec.Times,
	kernel.CombineMax: vec.Larger, kernel.CombineMin: vec.Smaller,
}

func mergeFor[T reducible](combine kernel.Combine) func(dst, src []T, cells []int) {
	merge := merges[combine]
	return func(dst, src []T, cells []int) { vec.Scatter(merge, dst, src, cells) }
}

func put[T any](dst, src []T, cells []int) {
	for i, v := range src[:len(cells)] {
		dst[cells[i]] = v
	}
}

func putCounted[T any](dst []counted[T], src []T, cells []int) {
	for i, v := range src[:len(cells)] {
		dst[cells[i]] = counted[T]{v, 1}
	}
}

func addCounted[T reducible](dst []counted[T], src []T, cells []int) {
	for i, v := range src[:len(cells)] {
		c := &dst[cells[i]]
		c.value += v
		c.count++
	}
}

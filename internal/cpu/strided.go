package cpu

import (
	"slices"
	"unsafe"

	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

// stridedWork loops over Dst (a) and Src (b).
type stridedWork[T any] struct {
	*mover[T]
	planes
	dst, src []T
}

func (m *mover[T]) copyStrided(k kernel.CopyStrided) error {
	var all [kernel.MaxRank]axis
	axes := all[:len(k.Shape)]
	for i, n := range k.Shape {
		axes[i] = axis{n, k.DstStrides[i], k.SrcStrides[i]}
	}
	slices.SortFunc(axes, func(x, y axis) int { return y.a - x.a })
	var loops nest
	for _, x := range axes {
		loops.push(x)
	}
	// If Src is contiguous along an outer axis, the two inner loops become a transpose.
	outer := loops.axes[:max(loops.rank-1, 0)]
	if i := slices.IndexFunc(outer, func(x axis) bool { return x.b == 1 }); i >= 0 && loops.axes[len(outer)].b > 1 {
		outer[i], outer[len(outer)-1] = outer[len(outer)-1], outer[i]
		work := transposeWork[T]{m, loops.planes(), kernel.Elems[T](k.Dst), kernel.Elems[T](k.Src)}
		tiles := work.outer.turns() * ints.CeilDiv(work.rows.n, transposeTile) * ints.CeilDiv(work.cols.n, transposeTile)
		split(tiles, moveGrain*tiles/work.size(), work)
		return nil
	}
	work := stridedWork[T]{m, loops.planes(), kernel.Elems[T](k.Dst), kernel.Elems[T](k.Src)}
	split(work.size(), moveGrain, work)
	return nil
}

func (k stridedWork[T]) run(from, to int) {
	for from < to {
		a, b, rows, cols := k.block(from, to)
		k.copyBlock(k.dst[a:], k.src[b:], rows, cols)
		from += rows * cols
	}
}

func (k *stridedWork[T]) copyBlock(dst, src []T, rows, cols int) {
	r, c := k.rows, k.cols
	switch transposed := c.a == 1 && r.b == 1; {
	case c.a == 1 && c.b == 1:
		k.copyRows(dst, r.a, src, r.b, rows, cols)
	case c.a == 1 && c.b == 0 && cols >= 8:
		for i := range rows {
			k.repeat(dst[i*r.a:][:cols], src[i*r.b])
		}
	case transposed && k.words() == 1:
		vec.Transpose(reinterpret[float32](dst), r.a, reinterpret[float32](src), c.b, cols, rows)
	case transposed && k.words() == 2:
		vec.Transpose(reinterpret[float64](dst), r.a, reinterpret[float64](src), c.b, cols, rows)
	case c.a == 1:
		for i := range rows {
			copyEvery(dst[i*r.a:][:cols], src[i*r.b:], c.b)
		}
	default:
		for i := range rows {
			out, in := dst[i*r.a:], src[i*r.b:]
			for j := range cols {
				out[j*c.a] = in[j*c.b]
			}
		}
	}
}

// copyEvery fills dst with every step-th element of src.
func copyEvery[T any](dst, src []T, step int) {
	_ = src[(len(dst)-1)*step] // the one check of bounds
	first, stride, i := unsafe.Pointer(&src[0]), step*int(unsafe.Sizeof(src[0])), 0
	for ; i+4 <= len(dst); i += 4 {
		d, p := (*[4]T)(dst[i:]), unsafe.Add(first, i*stride)
		d[0], d[1] = *(*T)(p), *(*T)(unsafe.Add(p, stride))
		d[2], d[3] = *(*T)(unsafe.Add(p, 2*stride)), *(*T)(unsafe.Add(p, 3*stride))
	}
	for ; i < len(dst); i++ {
		dst[i] = src[i*step]
	}
}

// transposeTile is the side of the squares in which both arrays stay in cache.
const transposeTile = 64

// transposeWork has an item for each tile.
type transposeWork[T any] stridedWork[T]

func (k transposeWork[T]) run(from, to int) {
	down, across := ints.CeilDiv(k.rows.n, transposeTile), ints.CeilDiv(k.cols.n, transposeTile)
	for tile := from; tile < to; tile++ {
		a, b := k.outer.offsets(tile / across / down)
		row, col := tile/across%down*transposeTile, tile%across*transposeTile
		(*stridedWork[T])(&k).copyBlock(k.dst[a+row*k.rows.a+col*k.cols.a:], k.src[b+row*k.rows.b+col*k.cols.b:],
			min(transposeTile, k.rows.n-row), min(transposeTile, k.cols.n-col))
	}
}

package gemm

import (
	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

// Float is the element types.
type Float = kernel.Float

// Layout is how a matrix lies in memory.
type Layout int

const (
	// RowMajor puts element (r, c) at r·Stride + c.
	RowMajor Layout = iota
	// Transposed puts element (r, c) at c·Stride + r.
	Transposed
	// Panels puts element (r, c) at c/w·Stride + r·w + c%w, where w is PanelWidth.
	// It is what the micro-kernel reads fastest, and is for the right operand only.
	// A caller may write it itself; the last panel's spare columns are never read.
	Panels
	// Pairs is Panels of float32 whose elements each hold two bfloat16: that of an even row in the low half,
	// and that of the next row, or zero, in the high half. Its parts start at even rows.
	Pairs
)

// Matrix is an operand. Its size comes from the Product.
type Matrix[T Float] struct {
	Data   []T
	Stride int
	Layout Layout
}

// Rows returns the matrix whose rows start stride apart in data.
func Rows[T Float](data []T, stride int) Matrix[T] { return Matrix[T]{data, stride, RowMajor} }

// Columns returns the matrix whose columns start stride apart in data: the transpose of Rows.
func Columns[T Float](data []T, stride int) Matrix[T] { return Matrix[T]{data, stride, Transposed} }

// From returns the part of m that starts at (row, col). For Panels, col is a multiple of PanelWidth.
func (m Matrix[T]) From(row, col int) Matrix[T] {
	m.Data = m.Data[m.offset(row, col):]
	return m
}

func (m *Matrix[T]) offset(row, col int) int {
	switch m.Layout {
	case RowMajor:
		return row*m.Stride + col
	case Transposed:
		return col*m.Stride + row
	case Pairs:
		row /= 2
	}
	w := PanelWidth[T]()
	return col/w*m.Stride + row*w + col%w
}

// PanelWidth returns the number of columns in a panel.
func PanelWidth[T Float]() int { return 2 * isa.Lanes[T]() }

// PackedLen returns the number of elements that a [k, n] matrix takes as Panels.
func PackedLen[T Float](k, n int) int { return k * ints.RoundUp(n, PanelWidth[T]()) }

// Pack copies b [k, n] into dst, which has PackedLen elements and is best aligned to a cache
// line, and returns it as Panels, for use as B in any number of products. It runs in parallel.
func Pack[T Float](dst []T, b Matrix[T], k, n int) Matrix[T] {
	const grain = 1 << 14
	w := PanelWidth[T]()
	if k*n < 2*grain {
		return PackSerial(dst, b, k, n)
	}
	pool.For(ints.CeilDiv(n, w), grain/max(k*w, 1), func(from, to int) {
		PackSerial(dst[from*w*k:], b.From(0, from*w), k, min(to*w, n)-from*w)
	})
	return Matrix[T]{dst, k * w, Panels}
}

// Part is a [K, N] matrix that starts at element First of an array of weights, RowMajor or Transposed.
type Part struct {
	K, N, First, Stride int
	Layout              Layout
}

// Within returns the part of weights of type T.
func Within[T Float](weights kernel.Buffer, part Part) Matrix[T] {
	return Matrix[T]{kernel.Elems[T](weights)[part.First:], part.Stride, part.Layout}
}

// PackOnce returns the Panels of a part of weights that never change. It returns Pairs if they are bfloat16, or
// if they are for products that may round, and gain by that.
func PackOnce[T Float](weights kernel.Buffer, part Part, mayRound bool) Matrix[T] {
	type packing struct {
		Part
		rounds bool
	}
	key, k, n := packing{part, mayRound && RepaysPairing[T](part.K, part.N)}, part.K, part.N
	return kernel.Derived(weights, key, func() Matrix[T] {
		switch {
		case weights.IsBFloat16():
			return pairHalves[T](kernel.Elems[dtype.BFloat16](weights), part)
		case key.rounds:
			return Pair(pool.New[T](PairedLen(k, n)), Within[T](weights, part), k, n)
		}
		return Pack(pool.New[T](PackedLen[T](k, n)), Within[T](weights, part), k, n)
	})
}

// PackSerial is Pack on the calling goroutine.
func PackSerial[T Float](dst []T, b Matrix[T], k, n int) Matrix[T] {
	w := PanelWidth[T]()
	done := 0 // rows of the whole panels
	if isa.Vector && b.Layout == RowMajor && k >= packedRows && n >= w {
		_, _ = dst[PackedLen[T](k, n)-1], b.Data[b.offset(k-1, n-1)]
		packRowsVector(&dst[0], k*w, &b.Data[0], b.Stride, k/packedRows, n/w)
		done = k / packedRows * packedRows
	}
	for col := 0; col < n; col += w {
		width := min(w, n-col)
		if width < w {
			done = 0
		}
		if done == k {
			continue
		}
		panel, src := dst[col*k+done*w:], b.Data[b.offset(done, col):]
		switch b.Layout {
		case RowMajor:
			vec.CopyRows(panel, w, src, b.Stride, k-done, width)
		case Transposed:
			vec.Transpose(panel, w, src, b.Stride, width, k)
		case Panels:
			vec.CopyRows(panel, w, src, w, k, width)
		}
	}
	return Matrix[T]{dst, k * w, Panels}
}

// transposed is for the layouts that are not packed.
func (m Matrix[T]) transposed() Matrix[T] {
	m.Layout = RowMajor + Transposed - m.Layout
	return m
}

package recurrent

import (
	"unsafe"

	"github.com/nn/nn/internal/cpu/gemm"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/kernel"
)

// matrix is an array of rows, or an absent one.
type matrix[T kernel.Float] struct {
	data   []T
	stride int
}

func matrixOf[T kernel.Float](b kernel.Buffer, width int) matrix[T] {
	if b.IsZero() {
		return matrix[T]{}
	}
	return matrix[T]{kernel.Elems[T](b), width}
}

func (m matrix[T]) start() *T { return unsafe.SliceData(m.data) }

func (m matrix[T]) row(i int) []T { return m.data[i*m.stride:] }

// below returns the rows from one onwards, each from the block's first unit.
func (m matrix[T]) below(row int, b *block) matrix[T] { return matrix[T]{m.from(row, b), m.stride} }

// take copies rows of src, unless m is absent.
func (m matrix[T]) take(src matrix[T], rows, width int) {
	if len(m.data) > 0 {
		vec.CopyRows(m.data, m.stride, src.data, src.stride, rows, width)
	}
}

// from returns everything from the block's first unit in a row, or nil if m is absent.
func (m matrix[T]) from(row int, b *block) []T {
	if len(m.data) == 0 {
		return nil
	}
	return m.data[row*m.stride+b.unit:]
}

// at returns the block's units in a row, or nil if m is absent.
func (m matrix[T]) at(row int, b *block) []T {
	if len(m.data) == 0 {
		return nil
	}
	return m.data[row*m.stride+b.unit:][:b.units]
}

// assign copies src to dst, with zeros for an absent src.
func assign[T kernel.Float](dst, src []T) { clear(dst[copy(dst, src):]) }

// workspace is the loans of one call.
type workspace[T kernel.Float] []pool.Loan[T]

func (w *workspace[T]) take(n int) []T {
	*w = append(*w, pool.Borrow[T](n))
	return (*w)[len(*w)-1].Data
}

// matrix returns rows that start on cache lines, an odd number of them apart, so that
// the rows of a tile do not compete for one set of the cache.
func (w *workspace[T]) matrix(rows, width int) matrix[T] {
	line := 64 / int(unsafe.Sizeof(T(0)))
	stride := ((width+line-1)/line | 1) * line
	return matrix[T]{w.take(rows * stride), stride}
}

// spares returns a row of memory for each block's products, if they take pairs.
func (w *workspace[T]) spares(s *schedule, weight gemm.Matrix[T]) matrix[T] {
	if weight.Layout != gemm.Pairs {
		return matrix[T]{}
	}
	return matrix[T]{w.take(s.groups * s.parts * gemm.PairingRoom), gemm.PairingRoom}
}

func (m matrix[T]) of(b *block) []T { return m.data[b.index*m.stride:][:m.stride] }

// weights returns a part of r.Weight, in the layout that is fastest for a product at each step.
func (w *workspace[T]) weights(r *kernel.Recurrence, part gemm.Part) gemm.Matrix[T] {
	if r.Weight.Memo != nil {
		return gemm.PackOnce[T](r.Weight, part, r.MayRound)
	}
	switch m, k, n := gemm.Within[T](r.Weight, part), part.K, part.N; {
	case r.Steps < packedSteps:
		return m
	case r.MayRound && gemm.RepaysPairing[T](k, n):
		return gemm.Pair(w.take(gemm.PairedLen(k, n)), m, k, n)
	default:
		return gemm.Pack(w.take(gemm.PackedLen[T](k, n)), m, k, n)
	}
}

func (w *workspace[T]) release() {
	for _, loan := range *w {
		loan.Return()
	}
}

package integer

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
)

// bit compiles to no branch.
func bit(holds bool) uint8 {
	if holds {
		return 1
	}
	return 0
}

func compare[T dtype.Integers](k kernel.Compare) error {
	dst, a, b, relation := kernel.Elems[T](k.Dst), kernel.Elems[T](k.A), kernel.Elems[T](k.B), k.Relation
	pool.For(len(dst), grain, func(from, to int) { relate(relation, dst[from:to], a[from:to], b[from:to]) })
	return nil
}

func relate[D dtype.Integers, T dtype.Reals](relation kernel.Relation, dst []D, a, b []T) {
	a, b = a[:len(dst)], b[:len(dst)]
	switch relation {
	case kernel.Equal:
		for i := range dst {
			dst[i] = D(bit(a[i] == b[i]))
		}
	case kernel.NotEqual:
		for i := range dst {
			dst[i] = D(bit(a[i] != b[i]))
		}
	case kernel.Less:
		for i := range dst {
			dst[i] = D(bit(a[i] < b[i]))
		}
	case kernel.LessOrEqual:
		for i := range dst {
			dst[i] = D(bit(a[i] <= b[i]))
		}
	}
}

const blockLen = 256

// rounded is numbers as their nearest floats, and what that rounding left out.
type rounded struct{ nearest, rest [blockLen]float64 }

// compareWide compares the nearest floats, or where those are equal, the rests.
func compareWide(k kernel.Compare) error {
	dst := kernel.Elems[uint8](k.Dst)
	pool.For(len(dst), grain/4, func(from, to int) {
		var a, b rounded
		for ; from < to; from += blockLen {
			end := min(from+blockLen, to)
			a.set(k.A.Slice(from, end))
			b.set(k.B.Slice(from, end))
			for i := range end - from {
				if a.nearest[i] == b.nearest[i] {
					a.nearest[i], b.nearest[i] = a.rest[i], b.rest[i]
				}
			}
			relate(k.Relation, dst[from:end], a.nearest[:], b.nearest[:])
		}
	})
	return nil
}

// set leaves the rests of floats alone: they stay 0.
func (r *rounded) set(x kernel.Buffer) {
	switch x.Dtype {
	case tensor.Int64:
		round(r, kernel.Elems[int64](x))
	case tensor.Uint64:
		round(r, kernel.Elems[uint64](x))
	default:
		copy(r.nearest[:], kernel.Elems[float64](x))
	}
}

func round[T int64 | uint64](r *rounded, x []T) {
	for i, v := range x {
		high, low := float64(int64(v>>32))*(1<<32), float64(uint32(v)) // both exact
		r.nearest[i] = high + low
		r.rest[i] = high - r.nearest[i] + low
	}
}

func where[T any](k kernel.Where) error {
	dst, condition := kernel.Elems[T](k.Dst), kernel.Elems[bool](k.Condition)
	yes, no := kernel.Elems[T](k.Yes), kernel.Elems[T](k.No)
	pool.For(len(dst), grain, func(from, to int) { choose(dst[from:to], condition[from:to], yes[from:to], no[from:to]) })
	return nil
}

func choose[T any](dst []T, condition []bool, yes, no []T) {
	condition, yes, no = condition[:len(dst)], yes[:len(dst)], no[:len(dst)]
	for i := range dst {
		both := [2]T{no[i], yes[i]} // a branch would be mispredicted
		dst[i] = both[bit(condition[i])]
	}
}

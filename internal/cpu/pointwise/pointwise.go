// Package pointwise implements comparisons and choices of floats, and maxima and softmax along an axis.
package pointwise

import (
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
)

// Elements that make a part worth handing to another core.
const (
	moveGrain = 1 << 14
	mathGrain = 1 << 12
)

// Register adds the kernels for T to b.
func Register[T kernel.Float](b *kernel.Backend) {
	dt := dtype.Of[T]()
	kernel.Implement(b, dt, compare[T])
	kernel.Implement(b, dt, where[T])
	kernel.Implement(b, dt, maximum[T])
	kernel.Implement(b, dt, softmax[T])
	kernel.Implement(b, dt, softmaxGrad[T])
}

func compare[T kernel.Float](k kernel.Compare) error {
	dst, a, b, relation := kernel.Elems[T](k.Dst), kernel.Elems[T](k.A), kernel.Elems[T](k.B), k.Relation
	pool.For(len(dst), moveGrain, func(from, to int) { vec.Compare(relation, dst[from:to], a[from:to], b[from:to]) })
	return nil
}

func where[T kernel.Float](k kernel.Where) error {
	dst, condition, yes, no := kernel.Elems[T](k.Dst), kernel.Elems[T](k.Condition), kernel.Elems[T](k.Yes), kernel.Elems[T](k.No)
	pool.For(len(dst), moveGrain, func(from, to int) { vec.Where(dst[from:to], condition[from:], yes[from:], no[from:]) })
	return nil
}

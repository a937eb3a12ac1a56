// Package pointwise implements the element-wise functions of floats, and maxima and softmax along an axis.
package pointwise

import (
	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/cpu/pool"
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
	kernel.Implement(b, dt, apply[T])
	kernel.Implement(b, dt, applyGrad[T])
	kernel.Implement(b, dt, compare[T])
	kernel.Implement(b, dt, where[T])
	kernel.Implement(b, dt, maximum[T])
	kernel.Implement(b, dt, softmax[T])
	kernel.Implement(b, dt, softmaxGrad[T])
}

func grainOf(fn kernel.Function) int {
	if fn < kernel.ELU {
		return moveGrain
	}
	return mathGrain
}

// rounded returns f with its constants as T holds them, which decides on what side of one an element lies.
func rounded[T kernel.Float](f kernel.Formula) kernel.Formula {
	return kernel.Formula{Fn: f.Fn, P: float64(T(f.P)), Q: float64(T(f.Q))}
}

func apply[T kernel.Float](k kernel.Map) error {
	y, x, f := kernel.Elems[T](k.Y), kernel.Elems[T](k.X), rounded[T](k.Formula)
	pool.For(len(y), grainOf(f.Fn), func(from, to int) { mapRun(f, y[from:to], x[from:to]) })
	return nil
}

func mapRun[T kernel.Float](f kernel.Formula, y, x []T) {
	if isa.Vector {
		applyVector(int(f.Fn), y, x, T(f.P), T(f.Q))
		return
	}
	for i, v := range x {
		y[i] = T(value(f, float64(v)))
	}
}

func applyGrad[T kernel.Float](k kernel.MapGrad) error {
	dx, dy, x, f := kernel.Elems[T](k.DX), kernel.Elems[T](k.DY), kernel.Elems[T](k.X), rounded[T](k.Formula)
	pool.For(len(dx), grainOf(f.Fn), func(from, to int) {
		if isa.Vector {
			applyGradVector(int(f.Fn), dx[from:to], dy[from:to], x[from:to], T(f.P), T(f.Q))
			return
		}
		for i := from; i < to; i++ {
			dx[i] = T(gradient(f, float64(dy[i]), float64(x[i])))
		}
	})
	return nil
}

func compare[T kernel.Float](k kernel.Compare) error {
	dst, a, b, relation := kernel.Elems[T](k.Dst), kernel.Elems[T](k.A), kernel.Elems[T](k.B), k.Relation
	pool.For(len(dst), moveGrain, func(from, to int) {
		if isa.Vector {
			compareVector(int(relation), dst[from:to], a[from:to], b[from:to])
			return
		}
		for i := from; i < to; i++ {
			dst[i] = choose[T]([...]bool{a[i] == b[i], a[i] != b[i], a[i] < b[i], a[i] <= b[i]}[relation], 1, 0)
		}
	})
	return nil
}

func where[T kernel.Float](k kernel.Where) error {
	dst, condition, yes, no := kernel.Elems[T](k.Dst), kernel.Elems[T](k.Condition), kernel.Elems[T](k.Yes), kernel.Elems[T](k.No)
	pool.For(len(dst), moveGrain, func(from, to int) {
		if isa.Vector {
			whereVector(dst[from:to], condition[from:to], yes[from:to], no[from:to])
			return
		}
		for i := from; i < to; i++ {
			dst[i] = choose(condition[i] != 0, yes[i], no[i])
		}
	})
	return nil
}

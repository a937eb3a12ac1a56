package lines

import (
	"github.com/nn/nn/internal/kernel"
)

// MaxPoints is the most lines that a Transform takes or gives.
const MaxPoints = 8

// Transform multiplies vectors of In lines by a fixed matrix.
type Transform[T kernel.Float] struct {
	In, Out int
	Run     apply[T]
}

// apply transforms lines srcStep apart into lines dstStep apart, in three nested loops.
type apply[T kernel.Float] = func(dst, src []T, dstStep, srcStep int, outer, middle, inner Loop)

// Scheme is a minimal filtering algorithm: Output·(Filter·w ⊙ Data·x) is the correlation of x with w.
type Scheme[T kernel.Float] struct {
	Data, Filter, Output Transform[T]
	FilterT, OutputT     Transform[T] // their transposes
	One                  int          // the column of Output that is all ones
}

func newTransform[T kernel.Float](vector apply[T], matrix [][]float64) Transform[T] {
	return Transform[T]{In: len(matrix[0]), Out: len(matrix), Run: choose(vector, transform[T](matrix))}
}

func transform[T kernel.Float](matrix [][]float64) apply[T] {
	one := func(dst, src []T, dstStep, srcStep int) {
		for r, row := range matrix {
			line := dst[r*dstStep:][:lanesOf[T]()]
			clear(line)
			for c, scale := range row {
				if scale != 0 {
					addScaled(line, src[c*srcStep:], T(scale))
				}
			}
		}
	}
	return func(dst, src []T, dstStep, srcStep int, outer, middle, inner Loop) {
		for i := range outer.Count {
			for j := range middle.Count {
				for k := range inner.Count {
					one(dst[i*outer.Dst+j*middle.Dst+k*inner.Dst:], src[i*outer.Src+j*middle.Src+k*inner.Src:], dstStep, srcStep)
				}
			}
		}
	}
}

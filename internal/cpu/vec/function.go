package vec

import (
	"math"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/formula"
	"github.com/nn/nn/internal/kernel"
)

// Activate sets y = fn(x).
func Activate[T Float](fn kernel.Activation, y, x []T) { Map(kernel.Formula{Fn: fn}, y, x) }

// Map sets y = f(x). Here and in MapGrad the constants are first rounded to T, which decides
// on what side of one an element lies.
func Map[T Float](f kernel.Formula, y, x []T) {
	x = x[:len(y)]
	switch {
	case f.Fn == kernel.Identity:
		move(y, x)
	case isa.Vector && f.Fn.Row().Extra:
		mapExtra(f, y, x)
	case isa.Vector:
		mapVector(int(f.Fn), y, x, T(f.P), T(f.Q))
	default:
		mapPortable(f.Fn, y, x, float64(T(f.P)), float64(T(f.Q)))
	}
}

// MapGrad is kernel.MapGrad.
func MapGrad[T Float](f kernel.Formula, dx, dy, at []T) {
	dy, at = dy[:len(dx)], at[:len(dx)]
	switch {
	case isa.Vector && f.Fn.Row().Extra:
		mapGradExtraVector(int(f.Fn)-formula.CommonFunctions, dx, dy, at, T(f.P), T(f.Q))
	case isa.Vector:
		mapGradVector(int(f.Fn), dx, dy, at, T(f.P), T(f.Q))
	default:
		mapGradPortable(f.Fn, dx, dy, at, float64(T(f.P)), float64(T(f.Q)))
	}
}

// Compare sets dst to 1 where the relation holds between a and b, and to 0 elsewhere.
func Compare[T Float](relation kernel.Relation, dst, a, b []T) {
	a, b = a[:len(dst)], b[:len(dst)]
	if isa.Vector {
		compareVector(int(relation), dst, a, b)
		return
	}
	comparePortable(relation, dst, a, b)
}

// Where sets dst to no where condition is 0, and to yes elsewhere.
func Where[T Float](dst, condition, yes, no []T) {
	condition, yes, no = condition[:len(dst)], yes[:len(dst)], no[:len(dst)]
	if isa.Vector {
		whereVector(dst, condition, yes, no)
		return
	}
	for i := range dst {
		dst[i] = choose(condition[i] != 0, yes[i], no[i])
	}
}

func move[T Float](dst, src []T) {
	if len(dst) > 0 && &dst[0] != &src[0] {
		copy(dst, src)
	}
}

// choose and logarithm serve the generated portable code.

func choose[T Float](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

// logarithm is math.Log, which on amd64 is wrong for denormal numbers.
func logarithm(x float64) float64 {
	if x < 0x1p-1022 {
		return math.Log(x*0x1p52) - 52*math.Ln2
	}
	return math.Log(x)
}

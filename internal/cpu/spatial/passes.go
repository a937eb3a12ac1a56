package spatial

import (
	"math"
	"unsafe"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/kernel"
)

// axis maps positions along one spatial axis of X, the long array, to runs: those of Y, the short one.
type axis[T kernel.Float] struct {
	runs    []int // for each: its first position and its count, which is at least 1
	weights []T   // for each: that of its first position, and that of the others
	length  int   // of the long array
	step    int   // between the positions of a run
}

// count returns the length of the short array.
func (a *axis[T]) count() int { return len(a.runs) / 2 }

// isIdentity reports whether each run is just its own position, with weight 1.
func (a *axis[T]) isIdentity() bool {
	for o := range a.count() {
		if a.runs[2*o] != o || a.runs[2*o+1] != 1 || a.weights[2*o] != 1 {
			return false
		}
	}
	return a.count() == a.length
}

// eachRun calls visit with where the inner axis starts in short [outer, count, inner] and
// long [outer, length, inner], for the first tap of each run o.
func (a *axis[T]) eachRun(outer, inner int, visit func(short, long, o int)) {
	for i := range outer {
		for o := range a.count() {
			visit((i*a.count()+o)*inner, (i*a.length+a.runs[2*o])*inner, o)
		}
	}
}

// eachTap is eachRun for every tap k.
func (a *axis[T]) eachTap(outer, inner int, visit func(short, long, o, k int)) {
	a.eachRun(outer, inner, func(short, long, o int) {
		for k := range a.runs[2*o+1] {
			visit(short, long+k*a.step*inner, o, k)
		}
	})
}

// blend sets each run of short to the weighted sum of its positions in long.
func (a *axis[T]) blend(short, long []T, outer, inner int) {
	short, long = short[:outer*a.count()*inner], long[:outer*a.length*inner]
	switch {
	case a.hasLongRun():
		a.eachRun(outer, inner, func(s, l, o int) {
			sums := short[s:][:inner]
			vec.SumColumns(sums, long[l:], a.runs[2*o+1], a.step*inner)
			vec.Scale(sums, a.weights[2*o], sums)
		})
	case isa.Vector:
		blendVector(short, long, a.weights, a.runs, outer, a.length, inner, a.step)
	default:
		clear(short)
		a.eachTap(outer, inner, func(s, l, o, k int) { addScaled(short[s:][:inner], long[l:], a.weights[2*o+min(k, 1)]) })
	}
}

// hasLongRun reports whether a sum in sequence would round too much. Only means have such runs,
// so all positions of a run have the same weight.
func (a *axis[T]) hasLongRun() bool {
	const longest = 128
	for o := range a.count() {
		if a.runs[2*o+1] > longest {
			return true
		}
	}
	return false
}

// spread is the transpose of blend: it sets long from short.
func (a *axis[T]) spread(short, long []T, outer, inner int) {
	short, long = short[:outer*a.count()*inner], long[:outer*a.length*inner]
	if clear(long); isa.Vector {
		spreadVector(short, long, a.weights, a.runs, outer, a.length, inner, a.step)
		return
	}
	a.eachTap(outer, inner, func(s, l, o, k int) { addScaled(long[l:][:inner], short[s:], a.weights[2*o+min(k, 1)]) })
}

func addScaled[T kernel.Float](dst, src []T, weight T) {
	for i, v := range src[:len(dst)] {
		dst[i] += weight * v
	}
}

// place returns the bits of an element as the position in a plane that they hold.
func place[T kernel.Float](elem *T) *int32 { return (*int32)(unsafe.Pointer(elem)) }

// largest sets each run of short to the largest of its positions in long. Each array has a place for
// each element, gap further on. That of a winner is its position times apart and, again, its old place.
func (a *axis[T]) largest(short, long []T, gap, apart, outer, inner int, again bool) {
	short, long = short[:gap+outer*a.count()*inner], long[:gap+outer*a.length*inner]
	switch {
	case isa.Vector && again:
		largestAgainVector(short, long, gap, apart, a.runs, outer, a.length, inner, a.step)
	case isa.Vector:
		largestVector(short, long, gap, apart, a.runs, outer, a.length, inner, a.step)
	default:
		a.eachTap(outer, inner, func(s, l, o, k int) {
			for i, v := range long[l:][:inner] {
				if best := short[s+i]; k == 0 || v > best || isNaN(v) && !isNaN(best) {
					at := int32((a.runs[2*o] + k*a.step) * apart)
					if again {
						at += *place(&long[gap+l+i])
					}
					short[s+i], *place(&short[gap+s+i]) = v, at
				}
			}
		})
	}
}

func isNaN[T kernel.Float](v T) bool { return math.IsNaN(float64(v)) }

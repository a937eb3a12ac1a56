package lines

import (
	"math"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/kernel"
)

func batched[T kernel.Float](one func(c, a, b, add []T, addStep int, rows, depth []int)) Product[T] {
	return func(c, a, b, add []T, addStep int, rows, depth []int, batch Batch) {
		for i := range batch.Count {
			one(c[i*batch.C:], a[i*batch.A:], b[i*batch.B:], add[i*batch.Add:], addStep, rows, depth)
		}
	}
}

func oneByOne[T kernel.Float](one Product[T]) Product[T] {
	return func(c, a, b, add []T, addStep int, rows, depth []int, batch Batch) {
		for i := range 1 + batch.Team.Others {
			one(c[i*batch.Team.C:], a, b[i*batch.Team.B:], add[i*batch.Team.Add:], addStep, rows, depth, batch)
		}
	}
}

// The products keep eight sums in variables, which the compiler gives registers, unlike an array.

func broadcast[T kernel.Float](c, a, b, add []T, addStep int, rows, depth []int) {
	lanes := lanesOf[T]()
	for i, row := range rows {
		for l := 0; l < lanes; l += 8 {
			var s0, s1, s2, s3, s4, s5, s6, s7 T
			for k, at := range depth {
				x, w := a[row+at], (*[8]T)(b[k*lanes+l:])
				s0, s1, s2, s3 = s0+x*w[0], s1+x*w[1], s2+x*w[2], s3+x*w[3]
				s4, s5, s6, s7 = s4+x*w[4], s5+x*w[5], s6+x*w[6], s7+x*w[7]
			}
			addEight(c[i*lanes+l:], add[i*addStep+l:], [8]T{s0, s1, s2, s3, s4, s5, s6, s7})
		}
	}
}

func lanewise[T kernel.Float](c, a, b, add []T, addStep int, rows, depth []int) {
	lanes := lanesOf[T]()
	for i, row := range rows {
		for l := 0; l < lanes; l += 8 {
			var s0, s1, s2, s3, s4, s5, s6, s7 T
			for k, at := range depth {
				x, w := (*[8]T)(a[row+at+l:]), (*[8]T)(b[k*lanes+l:])
				s0, s1, s2, s3 = s0+x[0]*w[0], s1+x[1]*w[1], s2+x[2]*w[2], s3+x[3]*w[3]
				s4, s5, s6, s7 = s4+x[4]*w[4], s5+x[5]*w[5], s6+x[6]*w[6], s7+x[7]*w[7]
			}
			addEight(c[i*lanes+l:], add[i*addStep+l:], [8]T{s0, s1, s2, s3, s4, s5, s6, s7})
		}
	}
}

func addEight[T kernel.Float](dst, src []T, sums [8]T) {
	for l, s := range sums {
		dst[l] = src[l] + s
	}
}

func stencil[T kernel.Float](height int) Stencil[T] {
	return func(c, a []T, cRow, aRow int, weights, bias []T, tops []int, outer, inner Loop, _, _ *T) {
		for i := range outer.Count {
			for j := range inner.Count {
				for r := range BlockRows {
					dst, src := c[i*outer.Dst+j*inner.Dst+r*cRow:], a[i*outer.Src+j*inner.Src+r*aRow:]
					stencilVector(dst[:isa.Lanes[T]()], src, aRow, height, weights, bias, tops)
				}
			}
		}
	}
}

func stencilVector[T kernel.Float](c, a []T, aRow, height int, weights, bias []T, tops []int) {
	for l := 0; l < len(c); l += 4 {
		s0, s1, s2, s3 := c[l], c[l+1], c[l+2], c[l+3]
		if len(bias) > 0 {
			s0, s1, s2, s3 = bias[0], bias[0], bias[0], bias[0]
		}
		for k, top := range tops {
			for i, w := range weights[k*height:][:height] {
				x := (*[4]T)(a[top+i*aRow+l:])
				s0, s1, s2, s3 = s0+w*x[0], s1+w*x[1], s2+w*x[2], s3+w*x[3]
			}
		}
		c[l], c[l+1], c[l+2], c[l+3] = s0, s1, s2, s3
	}
}

// stencilGrad totals a call's terms before it adds them to the gradient, so that no sum in sequence is long.
func stencilGrad[T kernel.Float](height int) Stencil[T] {
	return func(c, a []T, cRow, aRow int, weights, _ []T, tops []int, outer, inner Loop, _, _ *T) {
		lanes := isa.Lanes[T]()
		for tap := range len(tops) * height {
			var sums [Bytes / 4]T
			src := a[tops[tap/height]+tap%height*aRow:]
			for i := range outer.Count {
				for j := range inner.Count {
					for r := range BlockRows {
						dy := c[i*outer.Dst+j*inner.Dst+r*cRow:][:lanes]
						for l, x := range src[i*outer.Src+j*inner.Src+r*aRow:][:lanes] {
							sums[l] += x * dy[l]
						}
					}
				}
			}
			addScaled(weights[tap*lanes:][:lanes], sums[:], 1)
		}
	}
}

func addScaled[T kernel.Float](dst, src []T, scale T) {
	for i, x := range src[:len(dst)] {
		dst[i] += x * scale
	}
}

func gather[T kernel.Float](lines, planes []T, step, lanes int, at []int) {
	for l := range lanes {
		for i, x := range planes[l*step:][:len(at)] {
			lines[at[i]+l] = x
		}
	}
}

func scatter[T kernel.Float](lines, planes []T, step, lanes int, at []int) {
	for l := range lanes {
		plane := planes[l*step:][:len(at)]
		for i, from := range at {
			plane[i] = lines[from+l]
		}
	}
}

func copyRows[T kernel.Float](dst, src []T, n int, outer, inner Loop) {
	for i := range outer.Count {
		for j := range inner.Count {
			copy(dst[i*outer.Dst+j*inner.Dst:][:n], src[i*outer.Src+j*inner.Src:][:n])
		}
	}
}

func sum[T kernel.Float](dst, src []T) {
	var sums [Bytes / 4]T
	lanes := lanesOf[T]()
	for ; len(src) > 0; src = src[lanes:] {
		addScaled(sums[:lanes], src, 1)
	}
	addScaled(dst[:lanes], sums[:], 1)
}

func addSquares[T kernel.Float](dst, src []T) {
	for dst = dst[:lanesOf[T]()]; len(src) > 0; src = src[len(dst):] {
		for l, x := range src[:len(dst)] {
			dst[l] += x * x
		}
	}
}

func above[T kernel.Float](masks []uint16, src, limits []T, scale T, keep, counted int) (count int) {
	limits = limits[:lanesOf[T]()]
	for i := range masks {
		mask := 0
		for l, x := range src[i*len(limits):][:len(limits)] {
			if !(math.Abs(float64(x)) <= float64(scale*limits[l])) {
				mask |= 1 << l
			}
		}
		masks[i] = uint16(mask & keep)
		if mask&keep == counted {
			count++
		}
	}
	return count
}

func maxOfSquares[T kernel.Float](best, choice, src []T, down int, at []int) {
	lanes := lanesOf[T]()
	for i := range len(at) * lanes {
		square := src[at[i/lanes]+i%lanes:]
		best[i], choice[i] = square[0], 0
		for k, offset := range [...]int{lanes, down, down + lanes} {
			if x := square[offset]; x > best[i] || math.IsNaN(float64(x)) && !math.IsNaN(float64(best[i])) {
				best[i], choice[i] = x, T(k+1)
			}
		}
	}
}

func fillSquares[T kernel.Float](best, choice, src []T, down int, at []int) {
	lanes := lanesOf[T]()
	for i := range len(at) * lanes {
		square := src[at[i/lanes]+i%lanes:]
		for k, offset := range [...]int{0, lanes, down, down + lanes} {
			if square[offset] = 0; choice[i] == T(k) {
				square[offset] = best[i]
			}
		}
	}
}

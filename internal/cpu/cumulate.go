package cpu

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

func init() {
	kernel.Implement(Backend, tensor.Float32, cumulate[float32, float64])
	kernel.Implement(Backend, tensor.Float64, cumulate[float64, float64])
	kernel.Implement(Backend, tensor.Int64, cumulate[int64, int64])
}

type cumulable interface{ float32 | float64 | int64 }

// cumulateWidth is how many neighbouring lines advance together.
const cumulateWidth = 512

// cumulateWork has an item for each band of lines. C is the type of the running values.
type cumulateWork[T, C cumulable] kernel.Cumulate

func cumulate[T, C cumulable](k kernel.Cumulate) error {
	bands := k.Outer * ints.CeilDiv(k.Inner, cumulateWidth)
	split(bands, moveGrain/(k.Y.Len/bands), cumulateWork[T, C](k))
	return nil
}

func (k cumulateWork[T, C]) run(from, to int) {
	y, factor, term := kernel.Elems[T](k.Y), kernel.Elems[T](k.Factor), kernel.Elems[T](k.Term)
	first := term
	if term == nil {
		first = factor
	}
	if k.Inner == 1 && (factor == nil || term == nil) {
		for ; from+4 <= to; from += 4 {
			cumulateFour[T, C](y[from*k.Len:], first[from*k.Len:], k.Len, k.Reverse, term == nil)
		}
	}
	var room [cumulateWidth]C
	across := ints.CeilDiv(k.Inner, cumulateWidth)
	for band := from; band < to; band++ {
		column := band % across * cumulateWidth
		at, step := band/across*k.Len*k.Inner+column, k.Inner
		if k.Reverse {
			at, step = at+(k.Len-1)*step, -step
		}
		running := room[:min(cumulateWidth, k.Inner-column)]
		for i := range running {
			running[i], y[at+i] = C(first[at+i]), first[at+i]
		}
		if len(running) == 1 {
			cumulateLine(y, factor, term, running[0], at, step, k.Len-1)
			continue
		}
		for range k.Len - 1 {
			at += step
			cumulateRow(y, factor, term, running, at)
		}
	}
}

// cumulateFour takes four lines of length n together, as each step waits for the one before.
func cumulateFour[T, C cumulable](y, x []T, n int, reverse, multiply bool) {
	y0, y1, y2, y3 := y[:n], y[n:][:n], y[2*n:][:n], y[3*n:][:n]
	x0, x1, x2, x3 := x[:n], x[n:][:n], x[2*n:][:n], x[3*n:][:n]
	i, step := 0, 1
	if reverse {
		i, step = n-1, -1
	}
	a, b, c, d := C(x0[i]), C(x1[i]), C(x2[i]), C(x3[i])
	for {
		y0[i], y1[i], y2[i], y3[i] = T(a), T(b), T(c), T(d)
		i += step
		switch {
		case i < 0 || i >= n:
			return
		case multiply:
			a, b, c, d = a*C(x0[i]), b*C(x1[i]), c*C(x2[i]), d*C(x3[i])
		default:
			a, b, c, d = a+C(x0[i]), b+C(x1[i]), c+C(x2[i]), d+C(x3[i])
		}
	}
}

// cumulateLine takes n steps along one line, from position at.
func cumulateLine[T, C cumulable](y, factor, term []T, running C, at, step, n int) {
	if factor == nil && step == 1 { // the usual case, without its tests
		y = y[at+1:][:n]
		for i, t := range term[at+1:][:n] {
			running += C(t)
			y[i] = T(running)
		}
		return
	}
	for range n {
		at += step
		if factor != nil {
			running *= C(factor[at])
		}
		if term != nil {
			running += C(term[at])
		}
		y[at] = T(running)
	}
}

// cumulateRow takes one step along neighbouring lines, to position at.
func cumulateRow[T, C cumulable](y, factor, term []T, running []C, at int) {
	y = y[at:][:len(running)]
	if factor != nil {
		for i, f := range factor[at:][:len(running)] {
			running[i] *= C(f)
			y[i] = T(running[i])
		}
	}
	if term != nil {
		for i, t := range term[at:][:len(running)] {
			running[i] += C(t)
			y[i] = T(running[i])
		}
	}
}

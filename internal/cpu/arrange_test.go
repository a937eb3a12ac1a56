package cpu

import (
	"testing"

	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
)

func TestBand(t *testing.T) { forDraws(t, bandProperty[float32], bandProperty[uint8]) }

func bandProperty[T dtype.Reals](s draw) {
	shape, size := s.shape(3)
	x, y, rows, columns := integers[T](s, size, 99), integers[T](s, size, 99), shape[1], shape[2]
	k := kernel.Band{Dst: kernel.HostBuffer(y), Src: kernel.HostBuffer(x), Rows: rows, Columns: columns,
		Low: s.IntN(rows+columns+1) - rows, High: s.IntN(rows+columns+1) - rows}
	mustRun(s, k)
	expectEach(s, shape, y, 0, func(i int) float64 {
		if diagonal := i%columns - i/columns%rows; diagonal < k.Low || diagonal > k.High {
			return 0
		}
		return float64(x[i])
	})
}

func TestFlipOfRows(t *testing.T) {
	forDraws(t, flipProperty[float32], flipProperty[int64], flipProperty[uint8])
}

func flipProperty[T dtype.Reals](s draw) {
	shape, size := s.shape(2)
	x, y, n := integers[T](s, size, 99), make([]T, size), shape[1]
	mustRun(s, kernel.Flip{Dst: kernel.HostBuffer(y), Src: kernel.HostBuffer(x), Len: n})
	expectEach(s, shape, y, 0, func(i int) float64 { return float64(x[i/n*n+n-1-i%n]) })
}

func TestProductOfAnyAxis(t *testing.T) {
	forDraws(t, productProperty[float32], productProperty[float64])
}

func productProperty[T kernel.Float](s draw) {
	shape, size := s.shape(3)
	length, inner := shape[1], shape[2]
	x, y := make([]T, size), make([]T, size/length)
	for i := range x { // exact in any order
		x[i] = T(1 - 2*s.IntN(2))
		if s.IntN(length) < 8 {
			x[i] *= 2
		}
	}
	mustRun(s, kernel.Product{Dst: kernel.HostBuffer(y), X: kernel.HostBuffer(x), Outer: shape[0], Len: length, Inner: inner})
	expectEach(s, shape, y, 0, func(i int) float64 {
		product := 1.0
		for r := range length {
			product *= float64(x[(i/inner*length+r)*inner+i%inner])
		}
		return product
	})
}

func TestRunningSumsOfRows(t *testing.T) {
	forDraws(t, func(s draw) {
		shape, size := s.shape(2)
		x, y, n, reverse := integers[float32](s, size, 9), make([]float32, size), shape[1], s.IntN(2) == 0
		mustRun(s, kernel.Cumulate{Y: kernel.HostBuffer(y), Term: kernel.HostBuffer(x), Outer: shape[0], Len: n, Inner: 1, Reverse: reverse})
		expectEach(s, shape, y, 0, func(i int) float64 {
			switch {
			case reverse && i%n < n-1:
				return float64(x[i] + y[i+1])
			case !reverse && i%n > 0:
				return float64(x[i] + y[i-1])
			}
			return float64(x[i])
		})
	})
}

func TestBitwise(t *testing.T) {
	forDraws(t, bitwiseProperty[uint8], bitwiseProperty[int16], bitwiseProperty[int32], bitwiseProperty[int64])
}

func bitwiseProperty[T dtype.Integers](s draw) {
	shape, size := s.shape(2)
	a, b, y := integers[T](s, size, 1<<30), integers[T](s, size, 80), make([]T, size)
	for i := range b {
		b[i] -= 8
	}
	strides := [][]int{{shape[1], 1}, {0, 1}, {1, 0}, {0, 0}}[s.IntN(4)]
	for fn, want := range map[kernel.IntegerOperator]func(x, y T) T{
		kernel.IntAnd: func(x, y T) T { return x & y }, kernel.IntOr: func(x, y T) T { return x | y },
		kernel.IntXor: func(x, y T) T { return x ^ y }, kernel.IntShiftLeft: func(x, y T) T { return x << uint64(y) },
	} {
		mustRun(s, kernel.IntegerBinary{Fn: fn, Dst: kernel.HostBuffer(y), A: kernel.HostBuffer(a), B: kernel.HostBuffer(b),
			Shape: shape, AStrides: []int{shape[1], 1}, BStrides: strides})
		expectEach(s, fn, y, 0, func(i int) float64 { return float64(want(a[i], b[offsetOf(i, shape, strides)])) })
	}
}

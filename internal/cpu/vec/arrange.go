package vec

import (
	"unsafe"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/kernel"
)

// ReverseRows sets each row of dst [rows, width] to that row of src, reversed. The two must not overlap.
func ReverseRows[T any](dst, src []T, width int) {
	src = src[:len(dst)]
	to, from := unsafe.Pointer(unsafe.SliceData(dst)), unsafe.Pointer(unsafe.SliceData(src))
	switch size := int(unsafe.Sizeof(dst[0])); {
	case isa.Vector && size == 4 && width >= isa.Lanes[float32]():
		reverseRowsVector((*float32)(to), (*float32)(from), len(dst)/width, width)
	case isa.Vector && size == 8 && width >= isa.Lanes[float64]():
		reverseRowsVector((*float64)(to), (*float64)(from), len(dst)/width, width)
	default:
		for at := 0; at < len(dst); at += width {
			copyReversed(dst[at:][:width], src[at:][:width])
		}
	}
}

func copyReversed[T any](dst, src []T) {
	for len(dst) >= 8 && len(src) >= 8 {
		d, s := (*[8]T)(dst), (*[8]T)(src[len(src)-8:])
		d[0], d[1], d[2], d[3], d[4], d[5], d[6], d[7] = s[7], s[6], s[5], s[4], s[3], s[2], s[1], s[0]
		dst, src = dst[8:], src[:len(src)-8]
	}
	for i := range dst {
		dst[i] = src[len(src)-1-i]
	}
}

// ProductRows sets dst to the product of each row of x [len(dst), width].
func ProductRows[T Float](dst, x []T, width int) {
	x = x[:len(dst)*width]
	if isa.Vector && width >= isa.Lanes[T]() {
		productRowsVector(dst, x, width)
		return
	}
	for r := range dst {
		product := T(1)
		for _, v := range x[r*width:][:width] {
			product *= v
		}
		dst[r] = product
	}
}

// ProductColumns sets dst to the product of the first rows rows of x, which start stride apart.
func ProductColumns[T Float](dst, x []T, rows, stride int) {
	const block = 8 // streams for the hardware to prefetch
	Fill(dst, 1)
	for r := 0; r < rows && !isa.Vector; r++ {
		Mul(dst, dst, x[r*stride:])
	}
	for r := 0; r < rows && isa.Vector; r += block {
		n := min(block, rows-r)
		multiplyColumnsVector(dst, x[r*stride:][:(n-1)*stride+len(dst)], n, stride)
	}
}

// Bitwise sets dst[i] = fn(a[i], b[i·bStep]) for integers, as far as it has vector code, and returns how far that is.
func Bitwise[T any](fn kernel.IntegerOperator, dst, a, b []T, bStep int) (done int) {
	size := int(unsafe.Sizeof(dst[0]))
	if !isa.Vector || fn < kernel.IntAnd || fn > kernel.IntShiftLeft || fn == kernel.IntShiftLeft && size < 4 ||
		len(dst)*size < isa.VectorBytes {
		return 0
	}
	_, _ = a[len(dst)-1], b[(len(dst)-1)*bStep]
	repeated := [4]T{b[0], b[0], b[0], b[0]} // fills a word
	if bStep == 0 {
		b = repeated[:]
	}
	variant := int(fn-kernel.IntAnd)<<1 | bStep
	to, left, right := unsafe.Pointer(&dst[0]), unsafe.Pointer(&a[0]), unsafe.Pointer(&b[0])
	if size == 8 {
		bitwiseVector(variant, unsafe.Slice((*float64)(to), len(dst)), (*float64)(left), (*float64)(right))
		return len(dst)
	}
	words := len(dst) * size / 4
	bitwiseVector(variant, unsafe.Slice((*float32)(to), words), (*float32)(left), (*float32)(right))
	return words * 4 / size
}

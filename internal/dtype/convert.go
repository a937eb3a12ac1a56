package dtype

import (
	"reflect"
	"unsafe"

	"gorgonia.org/tensor"
)

// Convert sets n elements at dst to those at src. Both types are in the table.
//
// Numbers convert as in Go. A bool is 0 or 1, and every number but 0 is true. A complex number
// gives its real part. A Half goes by way of float32.
func Convert(to tensor.Dtype, dst unsafe.Pointer, from tensor.Dtype, src unsafe.Pointer, n int) {
	Info(from).convert(to, dst, src, n)
}

// converter is Convert from one type.
type converter func(to tensor.Dtype, dst, src unsafe.Pointer, n int)

// Integers is the types of kind Integer.
type Integers interface {
	int | int8 | int16 | int32 | int64 | uint | uint8 | uint16 | uint32 | uint64 | uintptr
}

// Reals is the types of kind Real.
type Reals interface{ Integers | float32 | float64 }

func fromReal[S Reals](to tensor.Dtype, dst, from unsafe.Pointer, n int) {
	src := unsafe.Slice((*S)(from), n)
	switch to {
	case Of[Float16]():
		each(dst, src, func(x S) Float16 { return ToFloat16(float32(x)) })
		return
	case Of[BFloat16]():
		each(dst, src, func(x S) BFloat16 { return ToBFloat16(float32(x)) })
		return
	}
	switch to.Kind() {
	case reflect.Bool:
		each(dst, src, func(x S) bool { return x != 0 })
	case reflect.Int:
		cast[int](dst, src)
	case reflect.Int8:
		cast[int8](dst, src)
	case reflect.Int16:
		cast[int16](dst, src)
	case reflect.Int32:
		cast[int32](dst, src)
	case reflect.Int64:
		cast[int64](dst, src)
	case reflect.Uint, reflect.Uintptr:
		cast[uint](dst, src)
	case reflect.Uint8:
		cast[uint8](dst, src)
	case reflect.Uint16:
		cast[uint16](dst, src)
	case reflect.Uint32:
		cast[uint32](dst, src)
	case reflect.Uint64:
		cast[uint64](dst, src)
	case reflect.Float32:
		cast[float32](dst, src)
	case reflect.Float64:
		cast[float64](dst, src)
	case reflect.Complex64:
		each(dst, src, func(x S) complex64 { return complex(float32(x), 0) })
	case reflect.Complex128:
		each(dst, src, func(x S) complex128 { return complex(float64(x), 0) })
	}
}

func fromHalf[S interface{ Float32() float32 }](to tensor.Dtype, dst, src unsafe.Pointer, n int) {
	byWayOf(S.Float32, to, dst, unsafe.Slice((*S)(src), n))
}

func fromComplex[S complex64 | complex128](to tensor.Dtype, dst, from unsafe.Pointer, n int) {
	src := unsafe.Slice((*S)(from), n)
	switch to {
	case tensor.Bool:
		each(dst, src, func(x S) bool { return x != 0 })
	case tensor.Complex64:
		each(dst, src, func(x S) complex64 { return complex64(x) })
	case tensor.Complex128:
		each(dst, src, func(x S) complex128 { return complex128(x) })
	default:
		byWayOf(func(x S) float64 { return real(complex128(x)) }, to, dst, src)
	}
}

// byWayOf converts src to real numbers a block at a time, and those to the type to.
func byWayOf[S any, R Reals](value func(S) R, to tensor.Dtype, dst unsafe.Pointer, src []S) {
	var block [256]R
	for done := 0; done < len(src); done += len(block) {
		part := src[done:min(done+len(block), len(src))]
		each(unsafe.Pointer(&block), part, value)
		fromReal[R](to, unsafe.Add(dst, done*int(to.Size())), unsafe.Pointer(&block), len(part))
	}
}

func cast[D, S Reals](to unsafe.Pointer, src []S) {
	dst := unsafe.Slice((*D)(to), len(src))
	for i, x := range src {
		dst[i] = D(x)
	}
}

func each[D, S any](to unsafe.Pointer, src []S, convert func(S) D) {
	dst := unsafe.Slice((*D)(to), len(src))
	for i, x := range src {
		dst[i] = convert(x)
	}
}

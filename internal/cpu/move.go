package cpu

import (
	"unsafe"

	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
)

// mover implements the kernels that only move elements.
type mover[T any] struct {
	fromFloat func(float64) T
}

// words returns how many float32s an element may be moved as by the vector routines, or 0.
func (m *mover[T]) words() int {
	var elem T
	if size := int(unsafe.Sizeof(elem)); size%4 == 0 {
		return size / 4
	}
	return 0
}

// reinterpret returns the memory of s as elements of type U.
func reinterpret[U, T any](s []T) []U {
	var from T
	var to U
	return unsafe.Slice((*U)(unsafe.Pointer(unsafe.SliceData(s))), uintptr(len(s))*unsafe.Sizeof(from)/unsafe.Sizeof(to))
}

// repeat sets every element of dst to value.
func (m *mover[T]) repeat(dst []T, value T) {
	switch m.words() {
	case 1:
		vec.Fill(reinterpret[float32](dst), *(*float32)(unsafe.Pointer(&value)))
	case 2:
		vec.Fill(reinterpret[float64](dst), *(*float64)(unsafe.Pointer(&value)))
	default:
		const seed, most = 16, 4096 // copy from a run that stays in the first cache
		for i := range dst[:min(seed, len(dst))] {
			dst[i] = value
		}
		for done := seed; done < len(dst); {
			done += copy(dst[done:], dst[:min(done, most)])
		}
	}
}

type fillWork[T any] struct {
	*mover[T]
	dst   []T
	value float64
}

func (m *mover[T]) fill(k kernel.Fill) error {
	split(k.Dst.Len, 2*moveGrain, fillWork[T]{m, kernel.Elems[T](k.Dst), k.Value})
	return nil
}

func (k fillWork[T]) run(from, to int) { k.repeat(k.dst[from:to], k.fromFloat(k.value)) }

type copyWork[T any] struct {
	*mover[T]
	dst, src []T
}

func (m *mover[T]) copyAll(k kernel.Copy) error {
	split(k.Dst.Len, moveGrain, copyWork[T]{m, kernel.Elems[T](k.Dst), kernel.Elems[T](k.Src)})
	return nil
}

func (k copyWork[T]) run(from, to int) { k.copyRows(k.dst[from:], 0, k.src[from:], 0, 1, to-from) }

func (m *mover[T]) copyRows(dst []T, dstStride int, src []T, srcStride, rows, width int) {
	if w := m.words(); w > 0 {
		vec.CopyRows(reinterpret[float32](dst), w*dstStride, reinterpret[float32](src), w*srcStride, rows, w*width)
		return
	}
	for r := range rows {
		copy(dst[r*dstStride:][:width], src[r*srcStride:])
	}
}

type convertWork kernel.Convert

func convert(k kernel.Convert) error {
	split(k.Dst.Len, moveGrain/2, convertWork(k))
	return nil
}

func (k convertWork) run(from, to int) {
	dtype.Convert(k.Dst.Dtype, k.Dst.Slice(from, to).Host, k.Src.Dtype, k.Src.Slice(from, to).Host, to-from)
}

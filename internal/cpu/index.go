package cpu

import (
	"reflect"
	"sync/atomic"
	"unsafe"

	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/kernel"
)

// indexArray is an index buffer of any type. Its switch is well predicted, and spares
// each kernel a copy for each type.
type indexArray struct {
	data unsafe.Pointer
	len  int
	size uintptr
}

func indexArrayOf(b kernel.Buffer) indexArray { return indexArray{b.Host, b.Len, b.Dtype.Size()} }

// checkedIndexArray returns an *kernel.IndexError unless all of b is in [0, limit).
func checkedIndexArray(b kernel.Buffer, limit int) (indexArray, error) {
	find := byIndexType(b, firstOutside[uint8], firstOutside[uint16], firstOutside[uint32], firstOutside[int32], firstOutside[int64])
	if b.Len < 2*moveGrain || anyOutside(b, limit, find) {
		return indexArrayOf(b), find(b, limit)
	}
	return indexArrayOf(b), nil
}

// byIndexType picks the form of a function for the elements of index.
func byIndexType[F any](index kernel.Buffer, u8, u16, u32, i32, i64 F) F {
	switch kind := index.Dtype.Kind(); {
	case kind == reflect.Uint32:
		return u32
	case kind == reflect.Uint16:
		return u16
	case kind == reflect.Uint8:
		return u8
	case index.Dtype.Size() == 4:
		return i32
	}
	return i64
}

// anyOutside shares the search among the workers.
func anyOutside(b kernel.Buffer, limit int, find func(kernel.Buffer, int) error) bool {
	var found atomic.Bool
	pool.For(b.Len, moveGrain, func(from, to int) {
		if find(b.Slice(from, to), limit) != nil {
			found.Store(true)
		}
	})
	return found.Load()
}

func firstOutside[I kernel.Index](b kernel.Buffer, limit int) error {
	rest, end := kernel.Elems[I](b), uint64(limit)
	for len(rest) > 8 && uint64(rest[0]) < end && uint64(rest[1]) < end && uint64(rest[2]) < end && uint64(rest[3]) < end &&
		uint64(rest[4]) < end && uint64(rest[5]) < end && uint64(rest[6]) < end && uint64(rest[7]) < end {
		rest = rest[8:]
	}
	for i, index := range rest {
		if uint64(index) >= end {
			return &kernel.IndexError{Index: int64(index), Position: b.Len - len(rest) + i, Limit: limit}
		}
	}
	return nil
}

func checkIndex(k kernel.CheckIndex) error {
	_, err := checkedIndexArray(k.Index, k.Limit)
	return err
}

// at returns index i, which must not be negative. It does not check i.
func (x indexArray) at(i int) int {
	p := unsafe.Add(x.data, uintptr(i)*x.size)
	switch x.size {
	case 4:
		return int(*(*uint32)(p))
	case 8:
		return int(*(*int64)(p))
	case 2:
		return int(*(*uint16)(p))
	}
	return int(*(*uint8)(p))
}

// set writes index i. It does not check i.
func (x indexArray) set(i, index int) {
	p := unsafe.Add(x.data, uintptr(i)*x.size)
	switch x.size {
	case 4:
		*(*uint32)(p) = uint32(index)
	case 8:
		*(*int64)(p) = int64(index)
	case 2:
		*(*uint16)(p) = uint16(index)
	default:
		*(*uint8)(p) = uint8(index)
	}
}

// scaled fills dst with the indices from first onwards, times factor, and with 0 past the last.
func (x indexArray) scaled(dst []int, first, factor int) {
	n := min(len(dst), x.len-first)
	switch x.size { // checked indices are not negative
	case 1:
		scaleIndices(dst, unsafe.Slice((*uint8)(x.data), x.len)[first:][:n], factor)
	case 2:
		scaleIndices(dst, unsafe.Slice((*uint16)(x.data), x.len)[first:][:n], factor)
	case 4:
		scaleIndices(dst, unsafe.Slice((*uint32)(x.data), x.len)[first:][:n], factor)
	default:
		scaleIndices(dst, unsafe.Slice((*int64)(x.data), x.len)[first:][:n], factor)
	}
	clear(dst[n:])
}

func scaleIndices[I kernel.Index](dst []int, indices []I, factor int) {
	dst = dst[:len(indices)]
	for i, index := range indices {
		dst[i] = int(index) * factor
	}
}

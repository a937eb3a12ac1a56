//go:build gpu

package cuda

import (
	"math"
	"reflect"
	"unsafe"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
)

var (
	bufferType  = reflect.TypeFor[kernel.Buffer]()
	lenField    = bufferField("Len")
	blockField  = bufferField("Block")
	offsetField = bufferField("Offset")
)

func bufferField(name string) []int {
	field, found := bufferType.FieldByName(name)
	if !found {
		panic("cuda: kernel.Buffer has no field " + name)
	}
	return field.Index
}

// pack appends the words of one argument of launch. It lets nothing escape, so a launch allocates nothing.
func (q *queue) pack(argument any) {
	switch a := argument.(type) {
	case int:
		q.arguments = append(q.arguments, uint64(a))
	case kernel.Buffer:
		q.arguments = append(q.arguments, uint64(q.pointer(a)))
	default:
		q.packValue(reflect.ValueOf(argument))
	}
}

func (q *queue) packValue(v reflect.Value) {
	var word uint64
	switch {
	case v.CanInt():
		word = uint64(v.Int())
	case v.CanUint():
		word = v.Uint()
	case v.CanFloat():
		word = math.Float64bits(v.Float())
	case v.Kind() == reflect.Bool:
		if v.Bool() {
			word = 1
		}
	case v.Type() == bufferType:
		word = uint64(q.pointer(bufferOf(v)))
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() { //nolint:modernize // Fields would make the arguments escape
			q.packValue(v.Field(i))
		}
		return
	default:
		for i := range v.Len() {
			q.packValue(v.Index(i))
		}
		return
	}
	q.arguments = append(q.arguments, word)
}

// bufferOf reads where a Buffer is, even from an unexported field, for which Interface would refuse.
func bufferOf(v reflect.Value) kernel.Buffer {
	return kernel.Buffer{
		Len:    int(v.FieldByIndex(lenField).Int()),
		Block:  (*kernel.Block)(v.FieldByIndex(blockField).UnsafePointer()),
		Offset: int(v.FieldByIndex(offsetField).Int()),
	}
}

// strided is Strided in common.cuh.
type strided struct {
	rank                 int
	shape, first, second [kernel.MaxRank]int
}

func stridedOf(shape, first, second []int) strided {
	s := strided{rank: len(shape)}
	copy(s.shape[:], shape)
	copy(s.first[:], first)
	copy(s.second[:], second)
	return s
}

func (s *strided) size() int {
	n := 1
	for _, length := range s.shape[:s.rank] {
		n *= length
	}
	return n
}

// pattern is Pattern in common.cuh.
type pattern [2]uint64

// patternOf returns the bits of value as an element of type dt.
func patternOf(dt kernel.Dtype, value float64) (p pattern) {
	dtype.Convert(dt, unsafe.Pointer(&p), tensor.Float64, unsafe.Pointer(&value), 1)
	return p
}

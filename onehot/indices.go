package onehot

import (
	"math"
	"reflect"

	"gorgonia.org/tensor"

	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/internal/option"
)

// Option is a setting for making an [Array].
type Option func(*settings)

type settings struct{ indexType tensor.Dtype }

// IndexType stores the indices as tensor.Uint8, Uint16 or Int64 (or Int32 or Int).
// The default is tensor.Uint32.
func IndexType(dt tensor.Dtype) Option { return func(s *settings) { s.indexType = dt } }

// FromIndices returns the one-hot array [..., classes] of indices [...], each in [0, classes).
// indices is an integer, a slice of integers nested to any rank, or an integer tensor or
// device array. They are copied, and stay on their device.
func FromIndices(indices any, classes int, options ...Option) (_ *Array, err error) {
	defer fail.Guard("one-hot", &err)
	given := indexArray(indices)
	spec := specFor(given.Shape, classes, options)
	ops.CheckIndices(given, classes)
	a := fail.Must(given.Convert(spec.Dtype))
	a.Classes = classes
	return wrap(a), nil
}

// indexArray returns the indices that FromIndices takes, with an index type. It may share their memory.
func indexArray(indices any) array.Array {
	if v, ok := indices.(Value); ok {
		return ops.IndexArray(stored(v))
	}
	if v := reflect.ValueOf(indices); v.Kind() == reflect.Slice && v.Len() > 0 && dtype.IsIndex(tensor.Dtype{Type: v.Type().Elem()}) {
		return stored(fail.Must(device.FromSlice(indices, v.Len())))
	}
	var flat []int64
	add := func(v reflect.Value) {
		if v.CanInt() {
			flat = append(flat, v.Int())
		} else {
			flat = append(flat, int64(min(v.Uint(), math.MaxInt64)))
		}
	}
	shape := nested{want: "integers", row: func(v reflect.Value) int {
		switch {
		case isInteger(v):
			add(v)
			return single
		case !isList(v) || v.Len() == 0 || !isInteger(v.Index(0)):
			return deeper
		}
		flat = grown(flat, v.Len())
		for i := range v.Len() {
			add(v.Index(i))
		}
		return v.Len()
	}}.shapeOf(indices)
	return array.FromSlice(flat, shape...)
}

func isInteger(v reflect.Value) bool { return v.CanInt() || v.CanUint() }

// specFor checks the type of a new array whose indices have the given shape.
func specFor(shape []int, classes int, options []Option) array.Spec {
	s := settings{indexType: tensor.Uint32}
	for set := range option.Given(options) {
		set(&s)
	}
	checkBatchShape(shape)
	switch {
	case classes < 1 || int64(classes) > array.MaxLen:
		fail.Shape.With("there are %d classes, want 1 to %d", classes, array.MaxLen)
	case !dtype.IsIndex(s.indexType):
		fail.Type.With("the index type is %v, want uint8, uint16, uint32, int32, int64 or int", s.indexType.Type)
	case !holds(s.indexType, classes-1):
		fail.Type.With("indices of type %v cannot tell %d classes apart; choose a wider onehot.IndexType", s.indexType, classes)
	}
	return array.Spec{Dtype: s.indexType, Shape: shape, Classes: classes}
}

func holds(dt tensor.Dtype, index int) bool {
	return reflect.ValueOf(index).Convert(dt.Type).Convert(tensor.Int.Type).Int() == int64(index)
}

func checkBatchShape(shape []int) {
	fail.Check(array.CheckShape(shape))
	if len(shape) == kernel.MaxRank {
		fail.Shape.With("indices of shape %v leave no room for the class axis; the limit is %d axes", shape, kernel.MaxRank)
	}
}

package onnxfile

import (
	"math"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/onnxpb"
)

// Decode returns the elements of a tensor that has no external data. It may share their memory.
func Decode(t *onnxpb.Tensor) array.Array { return decode(t, newFolder(nil)) }

func decode(t *onnxpb.Tensor, external *folder) array.Array {
	dt, ok := t.Element.Dtype()
	if !ok {
		Unsupported.With("%s are not supported", Lacks(t.Element))
	}
	spec := array.Spec{Dtype: dt, Shape: Ints(t.Dims)}
	fail.Check(array.CheckShape(spec.Shape))
	var data []byte
	switch size := int64(spec.Len()) * int64(dt.Size()); {
	case t.Location == onnxpb.Tensor_EXTERNAL:
		data = external.read(t.ExternalData, size)
	case len(t.RawData) == 0:
		data = listed(t, spec)
	case int64(len(t.RawData)) == size:
		data = t.RawData
	default:
		fail.With("it is %v, which takes %d bytes, but it has %d", spec, size, len(t.RawData))
	}
	if dt == tensor.Bool {
		for i, b := range data {
			data[i] = min(b, 1)
		}
	}
	return array.Array{Spec: spec, Backend: array.Host, Buffer: kernel.HostBuffer(data).View(0, dt, spec.Len())}
}

// listed returns the bytes of a tensor whose elements are in one of its typed lists.
func listed(t *onnxpb.Tensor, spec array.Spec) []byte {
	list, stored := flat(t.Int32Data), spec.Dtype
	switch {
	case stored == tensor.Float32:
		list = flat(t.FloatData)
	case stored == tensor.Float64:
		list = flat(t.DoubleData)
	case stored == tensor.Int64:
		list = flat(t.Int64Data)
	case stored == tensor.Uint32 || stored == tensor.Uint64:
		list = flat(t.Uint64Data)
	case dtype.Is(stored, dtype.Half):
		stored = tensor.Uint16
	}
	if list.Len() != spec.Len() {
		fail.With("it is %v, which takes %d elements, but it has %d", spec, spec.Len(), list.Len())
	}
	if list.Dtype != stored {
		list = fail.Must(list.Convert(stored))
	}
	return list.Buffer.Bytes()
}

func flat[T any](elements []T) array.Array { return array.FromSlice(elements, len(elements)) }

// Ints converts a file's integers. Those past the range of int become its ends.
func Ints(values []int64) []int {
	ints := make([]int, len(values))
	for i, v := range values {
		ints[i] = int(min(max(v, math.MinInt), math.MaxInt))
	}
	return ints
}

// Package onnxpb is the messages of an ONNX file, and the element types that they name.
package onnxpb

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/dtype"
)

var dtypes = map[Element]tensor.Dtype{
	Element_BOOL:     tensor.Bool,
	Element_INT8:     tensor.Int8,
	Element_INT16:    tensor.Int16,
	Element_INT32:    tensor.Int32,
	Element_INT64:    tensor.Int64,
	Element_UINT8:    tensor.Uint8,
	Element_UINT16:   tensor.Uint16,
	Element_UINT32:   tensor.Uint32,
	Element_UINT64:   tensor.Uint64,
	Element_FLOAT16:  dtype.Of[dtype.Float16](),
	Element_BFLOAT16: dtype.Of[dtype.BFloat16](),
	Element_FLOAT:    tensor.Float32,
	Element_DOUBLE:   tensor.Float64,
}

// Dtype returns our type for x, if we have one.
func (x Element) Dtype() (tensor.Dtype, bool) {
	dt, ok := dtypes[x]
	return dt, ok
}

// ElementOf undoes Element.Dtype. It returns Element_UNDEFINED for a type that has no tag, such as int.
func ElementOf(dt tensor.Dtype) Element {
	for e, ours := range dtypes {
		if ours == dt {
			return e
		}
	}
	return Element_UNDEFINED
}

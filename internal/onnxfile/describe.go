package onnxfile

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/onnxpb"
)

// Describe writes a declared type as in "float32 [batch 3 ? ?]".
func Describe(t *onnxpb.Type) string {
	element := "any type"
	if dt, ok := t.GetTensor().GetElement().Dtype(); ok {
		element = dtype.Info(dt).Name
	}
	shape := t.GetTensor().GetShape()
	if shape == nil {
		return element
	}
	axes := make([]string, len(shape.Dims))
	for i, d := range shape.Dims {
		if axes[i] = cmp.Or(Plain(d.Name), "?"); d.GetLength() > 0 {
			axes[i] = strconv.FormatInt(d.GetLength(), 10)
		}
	}
	return fmt.Sprint(element, " ", axes)
}

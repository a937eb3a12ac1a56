// Package onnxtest builds small ONNX files, and compares what they give.
package onnxtest

import (
	"bytes"
	"fmt"
	"math"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
)

// Compare wants equal integers and bools, and floats within a share of the largest finite one expected.
func Compare(got, want nn.Value, tolerance float64) (err error) {
	defer fail.Recover(&err)
	a, b := fail.Must(fail.Must(array.Of(got)).On(array.Host)), fail.Must(array.Of(want))
	if !a.Equal(b.Spec) {
		return fmt.Errorf("got %v, want %v", a.Spec, b.Spec)
	}
	x, y := fail.Must(a.Floats()), fail.Must(b.Floats())
	exact, largest := !dtype.Is(b.Dtype, dtype.Float|dtype.Half), 0.0
	for _, v := range y {
		if !math.IsInf(v, 0) && !math.IsNaN(v) {
			largest = max(largest, math.Abs(v))
		}
	}
	size, limit := int(b.Dtype.Size()), tolerance*largest+1e-7
	for i := range y {
		same := bytes.Equal(a.Buffer.Bytes()[i*size:][:size], b.Buffer.Bytes()[i*size:][:size])
		near := math.Abs(x[i]-y[i]) <= limit || math.IsNaN(x[i]) && math.IsNaN(y[i])
		if !same && (exact || !near) {
			return fmt.Errorf("element %d of %v is %v, want %v; the largest is %v", i, b.Spec, x[i], y[i], largest)
		}
	}
	return nil
}

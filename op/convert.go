package op

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/ops"
)

// Convert returns x with elements of type dt. Between Go's integers and floats it is a Go
// conversion, and a complex number gives its real part. A bool is 0 or 1, and every number but 0 is
// true. A type from package element converts from and to integers and floats by its FromFloat and
// ToFloat. The gradient is converted back.
func Convert(x *Node, dt tensor.Dtype) (*Node, error) {
	return build("convert", func() *Node {
		if dt.Type == nil {
			fail.Type.With("the element type is the zero Dtype")
		}
		return ops.Convert(x, dt)
	}, x)
}

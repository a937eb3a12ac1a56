package ops

import (
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/kernel"
)

// BitCastOp reads the bytes of its input as elements of another type of the same size. It has no gradient.
type BitCastOp struct{ To kernel.Dtype }

func (BitCastOp) Name() string                            { return "bit cast" }
func (op BitCastOp) Outputs(in []array.Spec) []array.Spec { return ConvertOp(op).Outputs(in) }

func (op BitCastOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.Copy{Dst: out[0], Src: in[0].View(0, op.To, in[0].Len)})
}

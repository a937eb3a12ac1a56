package ops

import (
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// RotateOp is kernel.Rotate without its buffers. Its inputs are x and the constant cosines and sines.
type RotateOp struct {
	graph.LikeFirst
	Width, Heads, Depth, Pairs int
	Interleaved, Back          bool
}

func (RotateOp) Name() string         { return "rotary positions" }
func (RotateOp) Memory() graph.Memory { return graph.InPlace(0) }

func (op RotateOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.Rotate{Dst: out[0], Src: in[0], Cos: in[1], Sin: in[2],
		Width: op.Width, Heads: op.Heads, Depth: op.Depth, Pairs: op.Pairs, Interleaved: op.Interleaved, Back: op.Back})
}

func (op RotateOp) Grad(b graph.Backward) []*Node {
	op.Back = !op.Back
	return []*Node{graph.Apply(op, b.Grad[0], b.In[1], b.In[2])}
}

package attention

import (
	"github.com/nn/nn"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/op"
)

// Gated is the feed-forward layer DownProj(Activation(GateProj(x)) · UpProj(x)), on [..., width].
// With SiLU it is Llama's SwiGLU.
type Gated struct {
	GateProj, UpProj nn.Layer // width to hidden
	DownProj         nn.Layer // and back
	Activation       nn.Layer // of the gate
}

// NewGated returns a SwiGLU layer of dense layers with the given options.
func NewGated(width, hidden int, options ...layers.DenseOption) *Gated {
	return &Gated{layers.NewDense(width, hidden, options...), layers.NewDense(width, hidden, options...),
		layers.NewDense(hidden, width, options...), layers.SiLU()}
}

// Params implements nn.Layer.
func (g *Gated) Params() []nn.NamedParam { return nn.ParamsOf(g) }

// Forward implements nn.Layer.
func (g *Gated) Forward(s *nn.Scope, x *nn.Node) (_ *nn.Node, err error) {
	defer fail.Locate(&err)
	gate := apply(s, "activation", g.Activation, apply(s, "gate_proj", g.GateProj, x))
	return s.Apply("down_proj", g.DownProj, nn.Must(op.Mul(gate, apply(s, "up_proj", g.UpProj, x))))
}

// Package layers has the feed-forward layers. Their names, shapes and first values are PyTorch's.
//
// Constructors never fail: nn.NewModel reports a bad size, and the first run a bad setting.
package layers

import (
	"fmt"
	"math"

	"github.com/nn/nn"
	"github.com/nn/nn/op"
)

// Dense computes x·Weightᵀ + Bias, from [..., in] to [..., out]. For a one-hot x it looks
// up rows and never expands x. Both parameters start uniform in ±1/√in, or at 0 if in is 0.
type Dense struct {
	Weight *nn.Param // [out, in]
	Bias   *nn.Param // [out], or nil

	in, out int
	made    bool
}

// DenseOption is a setting of [NewDense].
type DenseOption func(*Dense)

// NoBias leaves out the bias.
func NoBias() DenseOption { return func(d *Dense) { d.Bias = nil } }

// NewDense returns a fully connected layer.
func NewDense(in, out int, options ...DenseOption) *Dense {
	init := nn.Uniform(1 / math.Sqrt(float64(in)))
	if in == 0 {
		init = nn.Constant(0)
	}
	d := &Dense{Weight: nn.NewWeight(init, out, in), Bias: nn.NewParam(init, out), in: in, out: out, made: true}
	for _, set := range options {
		if set != nil {
			set(d)
		}
	}
	return d
}

// Params implements nn.Layer.
func (d *Dense) Params() []nn.NamedParam { return nn.ParamsOf(d) }

// Forward implements nn.Layer.
func (d *Dense) Forward(s *nn.Scope, x *nn.Node) (*nn.Node, error) {
	if err := d.check(s, x); err != nil {
		return nil, err
	}
	return op.Linear(x, s.MatrixT(d.Weight), s.Param(d.Bias))
}

// String names the layer in errors and summaries: "Dense 784→256".
func (d *Dense) String() string { return fmt.Sprintf("Dense %d→%d", d.in, d.out) }

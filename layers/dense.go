// Package layers has the feed-forward layers. Their names, shapes and first values are PyTorch's.
//
// Constructors never fail: nn.NewModel reports a bad size, and the first run a bad setting.
package layers

import (
	"fmt"
	"math"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/option"
	"github.com/nn/nn/op"
)

// Dense computes x·Weightᵀ + Bias, from [..., in] to [..., out]. For a one-hot x it looks
// up rows and never expands x. Both parameters start uniform in ±1/√in.
type Dense struct {
	Weight *nn.Param // [out, in]
	Bias   *nn.Param // [out], or nil

	in, out int
}

// DenseOption is a setting of [NewDense].
type DenseOption func(*Dense)

// NoBias leaves out the bias.
func NoBias() DenseOption { return func(d *Dense) { d.Bias = nil } }

// NewDense returns a fully connected layer.
func NewDense(in, out int, options ...DenseOption) *Dense {
	init := nn.Uniform(1 / math.Sqrt(float64(in)))
	d := &Dense{Weight: nn.NewWeight(init, out, in), Bias: nn.NewParam(init, out), in: in, out: out}
	for set := range option.Given(options) {
		set(d)
	}
	return d
}

// Params implements nn.Layer.
func (d *Dense) Params() []nn.NamedParam { return nn.ParamsOf(d) }

// Forward implements nn.Layer.
func (d *Dense) Forward(s *nn.Scope, x *nn.Node) (_ *nn.Node, err error) {
	defer fail.Recover(&err)
	fail.UnlessMade(d.Weight != nil && d.in != 0, "layers.NewDense")
	if err := checkLastAxis(x, d.in); err != nil {
		return nil, err
	}
	if dtype.IsIndex(x.Dtype()) && dtype.IsFloat(s.Dtype()) {
		return nil, fmt.Errorf("input is %v, want %v; pass class numbers as a one-hot array", graph.SpecOf(x), s.Dtype())
	}
	if d.Weight.Transposed() {
		return op.Linear(x, s.Param(d.Weight), s.Param(d.Bias))
	}
	y, err := op.MatMulT(x, s.Param(d.Weight)) // the weight is tied to an embedding's
	if err != nil || d.Bias == nil {
		return y, err
	}
	return op.Add(y, s.Param(d.Bias))
}

// String names the layer in errors and summaries: "Dense 784→256".
func (d *Dense) String() string { return fmt.Sprintf("Dense %d→%d", d.in, d.out) }

func checkLastAxis(x *nn.Node, want int) error {
	if shape := graph.SpecOf(x).Shape; len(shape) == 0 || shape[len(shape)-1] != want {
		return fmt.Errorf("input has shape %v, want last axis %d", shape, want)
	}
	return nil
}

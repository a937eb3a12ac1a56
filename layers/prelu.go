package layers

import (
	"fmt"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/op"
)

// PReLU applies x above 0, and Weight·x elsewhere: a [LeakyReLU] whose slopes are learned.
type PReLU struct {
	Weight *nn.Param // [channels], starting at 0.25

	channels int
}

// NewPReLU returns a PReLU with a slope for each channel of [batch, channels, ...]. With 1 channel,
// which is PyTorch's default, all elements of an input of any shape share the slope.
func NewPReLU(channels int) *PReLU { return &PReLU{nn.NewParam(nn.Constant(0.25), channels), channels} }

// Params implements nn.Layer.
func (l *PReLU) Params() []nn.NamedParam { return nn.ParamsOf(l) }

// Forward implements nn.Layer.
func (l *PReLU) Forward(s *nn.Scope, x *nn.Node) (_ *nn.Node, err error) {
	defer fail.Locate(&err)
	fail.UnlessMade(l.Weight != nil, "layers.NewPReLU")
	return op.PReLU(x, s.Param(l.Weight))
}

// String names the layer in errors and summaries: "PReLU 64".
func (l *PReLU) String() string { return fmt.Sprint("PReLU ", l.channels) }

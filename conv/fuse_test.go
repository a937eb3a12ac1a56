package conv_test

import (
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/conv"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/op"
)

// A plan fuses these and a tape does not, and CheckLayer compares the two.
func TestConvolutionThenMaxPool(t *testing.T) {
	for name, build := range map[string]func() nn.Layer{
		"activation last":  func() nn.Layer { return nn.Chain(conv.New2D(2, 3, 3, conv.Same()), conv.MaxPool2D(2), layers.ReLU()) },
		"activation first": func() nn.Layer { return nn.Chain(conv.New2D(2, 3, 2, conv.NoBias()), layers.Tanh(), conv.MaxPool2D(2)) },
		"two activations": func() nn.Layer {
			return nn.Chain(conv.New2D(2, 4, 3, conv.Depthwise()), layers.Sigmoid(), conv.MaxPool2D(2), layers.Tanh())
		},
		"ceil mode": func() nn.Layer { return nn.Chain(conv.New2D(2, 3, 3), conv.MaxPool2D(2, conv.Ceil())) },
		"frozen weight": func() nn.Layer {
			l := conv.New2D(2, 3, 3)
			l.Weight.Frozen = true
			return nn.Chain(l, conv.MaxPool2D(2))
		},
	} {
		t.Run(name, func(t *testing.T) { optest.CheckLayer(t, build, optest.Random(1, 2, 2, 7, 6)) })
	}
}

// The backward pass that op.Grad builds before any fusion reads the winners of the pooling.
func TestPoolingIsNotFusedAwayFromItsOwnGradient(t *testing.T) {
	x, w := optest.Random(1, 2, 2, 6, 6), optest.Random(2, 3, 2, 3, 3)
	f := optest.Func(func(in []*nn.Node) ([]*nn.Node, error) {
		y := nn.Must(conv.MaxPool2D(2).Apply(nn.Must(conv.Apply(in[0], in[1], nil))))
		return op.Grad(nn.Must(op.Sum(nn.Must(op.Mul(y, y)))), in[0])
	})
	var results []optest.Result
	for _, way := range optest.Ways() {
		model := optest.Must(nn.NewNetworkModel(f, way.Options()...))
		results = append(results, optest.Must(way.Run(model, f, nn.Evaluation, []nn.Value{x, w}, nil)))
		optest.Close(t, way.String(), results[len(results)-1].Outputs[0], results[0].Outputs[0], way.Tolerance())
	}
}

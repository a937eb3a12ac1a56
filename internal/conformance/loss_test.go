package conformance

import (
	"cmp"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/loss"
)

func init() {
	register("cross_entropy",
		func(c *trial) {
			l, x := crossEntropy(c), c.shape("x")
			runLoss(c, l, c.oneHot("target", x[len(x)-1]))
		},
		func(c *trial) { runLoss(c, crossEntropy(c), c.input("target")) })
	for name, build := range map[string]func(...loss.Reduction) loss.Loss{"mse": loss.MSE, "mae": loss.MAE} {
		register(name, func(c *trial) {
			var a struct{ Reduction string }
			c.attrs(&a)
			runLoss(c, build(reduction(c, a.Reduction)), c.input("target"))
		})
	}
	register("huber", func(c *trial) {
		a := struct {
			Reduction string
			Delta     float64
		}{Delta: 1}
		c.attrs(&a)
		runLoss(c, loss.Huber(a.Delta, reduction(c, a.Reduction)), c.input("target"))
	})
}

func reduction(c *trial, name string) loss.Reduction {
	return choose(c, cmp.Or(name, "mean"), map[string]loss.Reduction{"mean": loss.Mean, "sum": loss.Sum, "none": loss.None})
}

func crossEntropy(c *trial) loss.Loss {
	var a struct {
		classAttrs
		Smoothing float64 `json:"label_smoothing"`
	}
	c.attrs(&a)
	return loss.CrossEntropy(append(a.options(c), loss.Smoothing(a.Smoothing))...)
}

type classAttrs struct {
	Reduction    string
	Ignore, Axis *int
}

func (a classAttrs) options(c *trial) []loss.ClassOption {
	options := []loss.ClassOption{reduction(c, a.Reduction)}
	if a.Ignore != nil {
		options = append(options, loss.Ignore(*a.Ignore))
	}
	if a.Axis != nil {
		options = append(options, loss.ClassAxis(*a.Axis))
	}
	if c.has("class_weight") {
		options = append(options, loss.ClassWeights(optest.Floats(c.input("class_weight"))...))
	}
	return options
}

func runLoss(c *trial, l loss.Loss, target nn.Value) {
	c.runOp(func(in []*nn.Node) (*nn.Node, error) { return l(in[0], in[1]) }, arg{"x", c.input("x")}, arg{"target", target})
}

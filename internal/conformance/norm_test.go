package conformance

import (
	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
)

func init() {
	register("batch_norm", batchNorm)
	register("group_norm", func(c *trial) {
		a := struct {
			Groups int
			Eps    float64
		}{Eps: 1e-5}
		c.attrs(&a)
		c.runLayer(layers.NewGroupNorm(a.Groups, c.shape("weight")[0], layers.Epsilon(a.Eps)), c.input("x"))
	})
	register("layer_norm", func(c *trial) {
		c.runLayer(layers.NewLayerNormOver(c.shape("weight"), normOptions(c)...), c.input("x"))
	})
	register("rms_norm", func(c *trial) {
		c.runLayer(layers.NewRMSNormOver(c.shape("weight"), normOptions(c)...), c.input("x"))
	})
}

func batchNorm(c *trial) {
	a := struct {
		Train         bool
		Momentum, Eps float64
	}{Momentum: 0.1, Eps: 1e-5}
	c.attrs(&a)
	mode := nn.Evaluation
	if a.Train {
		mode = nn.Training
	}
	l := layers.NewBatchNorm(c.shape("weight")[0], layers.Momentum(a.Momentum), layers.Epsilon(a.Eps))
	c.run(optest.Layer{Layer: l}, mode, c.args("x"), "y")
	c.outputs["running_mean"], c.outputs["running_var"] = must(l.RunningMean.Value()), must(l.RunningVar.Value())
}

func normOptions(c *trial) []layers.NormOption {
	var a struct{ Eps *float64 }
	if c.attrs(&a); a.Eps == nil {
		return nil
	}
	return []layers.NormOption{layers.Epsilon(*a.Eps)}
}

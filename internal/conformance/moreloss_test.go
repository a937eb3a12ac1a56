package conformance

import (
	"github.com/nn/nn"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/op"
)

func init() {
	register("ctc", func(c *trial) { ctc(c, false) }, func(c *trial) { ctc(c, true) })
	register("bce_with_logits", func(c *trial) {
		binaryLoss(c, func(_ float64, options ...loss.BinaryOption) loss.Loss { return loss.BCEWithLogits(options...) })
	})
	register("binary_focal", func(c *trial) { binaryLoss(c, loss.BinaryFocal) })
	register("binary_dice", binaryDice)
	register("focal", func(c *trial) { classLoss(c, loss.Focal) })
	register("dice", func(c *trial) { classLoss(c, loss.Dice) })
	register("triplet", triplet)
	register("padded_embedding",
		func(c *trial) { paddedEmbedding(c, c.input("x")) },
		func(c *trial) { paddedEmbedding(c, c.oneHot("x", c.shape("weight")[0])) })
}

func ctc(c *trial, batchFirst bool) {
	var a struct {
		Reduction    string
		Blank        int
		ZeroInfinity bool `json:"zero_infinity"`
	}
	c.attrs(&a)
	c.runOp(func(in []*nn.Node) (*nn.Node, error) {
		x, options := in[0], []loss.CTCOption{reduction(c, a.Reduction), loss.Blank(a.Blank), loss.Lengths(in[2], in[3])}
		if a.ZeroInfinity {
			options = append(options, loss.ZeroInfinity())
		}
		if batchFirst {
			x, options = nn.Must(op.Permute(x, 1, 0, 2)), append(options, loss.BatchFirst())
		}
		return loss.CTC(options...)(x, in[1])
	}, c.args("x", "target", "steps", "labels")...)
}

func binaryLoss(c *trial, build func(gamma float64, options ...loss.BinaryOption) loss.Loss) {
	a := struct {
		Reduction string
		Axis      int
		Gamma     float64
		Alpha     *float64
		Positive  []float64 `json:"pos_weight"`
	}{}
	c.attrs(&a)
	options := withOption([]loss.BinaryOption{reduction(c, a.Reduction)}, a.Alpha, loss.Alpha)
	if a.Positive != nil {
		options = append(options, loss.PositiveWeight(a.Positive...), loss.ClassAxis(a.Axis))
	}
	runLoss(c, build(a.Gamma, options...), c.input("target"))
}

func binaryDice(c *trial) {
	var a struct {
		Reduction string
		Smooth    float64
		Axis      *int
	}
	c.attrs(&a)
	options := []loss.CommonOption{reduction(c, a.Reduction)}
	if a.Axis != nil {
		options = append(options, loss.ClassAxis(*a.Axis))
	}
	runLoss(c, loss.BinaryDice(a.Smooth, options...), c.input("target"))
}

// classLoss runs a loss whose first argument is the attribute gamma or smooth.
func classLoss(c *trial, build func(float64, ...loss.ClassOption) loss.Loss) {
	var a struct {
		classAttrs
		Gamma, Smooth float64
	}
	c.attrs(&a)
	runLoss(c, build(max(a.Gamma, a.Smooth), a.options(c)...), c.input("target"))
}

func triplet(c *trial) {
	var a struct {
		Reduction string
		Margin, P float64
		Swap      bool
	}
	c.attrs(&a)
	options := []loss.TripletOption{reduction(c, a.Reduction), loss.Norm(a.P)}
	if a.Swap {
		options = append(options, loss.Swap())
	}
	c.runOp(func(in []*nn.Node) (*nn.Node, error) { return loss.Triplet(a.Margin, options...)(in[0], in[1], in[2]) },
		c.args("anchor", "positive", "negative")...)
}

func paddedEmbedding(c *trial, x nn.Value) {
	var a struct{ Padding int }
	c.attrs(&a)
	weight := c.shape("weight")
	c.runLayer(layers.NewEmbedding(weight[0], weight[1], layers.Padding(a.Padding)), x)
}

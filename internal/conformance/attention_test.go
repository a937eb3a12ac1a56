package conformance

import (
	"maps"
	"slices"

	"github.com/nn/nn"
	"github.com/nn/nn/attention"
	"github.com/nn/nn/op"
)

func init() {
	register("attention", attentionLayer, attentionOp)
	register("attend", attendWith(attention.Attend), attendWith(byWeights))
}

func readAttention(c *trial) (heads int, causal bool, sequences []arg) {
	attrs := struct {
		Heads  int
		Causal bool
	}{Heads: 1}
	c.attrs(&attrs)
	sequences = c.args("query", "key", "value")
	if c.has("lengths") {
		sequences = append(sequences, c.args("lengths")...)
	}
	return attrs.Heads, attrs.Causal, sequences
}

func attentionLayer(c *trial) {
	heads, causal, args := readAttention(c)
	var options []attention.Option
	if causal {
		options = append(options, attention.Causal())
	}
	if !c.has("in_proj_bias") {
		options = append(options, attention.NoBias())
	}
	c.run(attention.NewMultiHead(c.shape("in_proj_weight")[1], heads, options...), nn.Evaluation, args, "y")
}

// attentionOp puts the projections around attention.Attend, as a user's own graph would.
func attentionOp(c *trial) {
	heads, causal, args := readAttention(c)
	args = append(args, c.args("in_proj_weight", "out_proj.weight")...)
	if c.has("in_proj_bias") {
		args = append(args, c.args("in_proj_bias", "out_proj.bias")...)
	}
	width := c.shape("in_proj_weight")[1]
	c.runOp(func(in []*nn.Node) (*nn.Node, error) {
		nodes := map[string]*nn.Node{}
		for i, a := range args {
			nodes[a.name] = in[i]
		}
		project := func(x *nn.Node, prefix string, third int) *nn.Node {
			rows := func(name string) *nn.Node { return nn.Must(op.Slice(nodes[name], 0, third*width, (third+1)*width)) }
			y := nn.Must(op.MatMulT(x, rows(prefix+"weight")))
			if nodes[prefix+"bias"] == nil {
				return y
			}
			return nn.Must(op.Add(y, rows(prefix+"bias")))
		}
		mixed := nn.Must(attention.Attend(project(in[0], "in_proj_", 0), project(in[1], "in_proj_", 1), project(in[2], "in_proj_", 2),
			heads, attention.Mask{Causal: causal, Lengths: nodes["lengths"]}))
		return project(mixed, "out_proj.", 0), nil
	}, args...)
}

func attendWith(attend func(query, key, value *nn.Node, heads int, mask attention.Mask) (*nn.Node, error)) form {
	return func(c *trial) {
		var attrs struct {
			Heads int
			attention.Mask
		}
		c.attrs(&attrs)
		args, mask := c.args("query", "key", "value"), &attrs.Mask
		optional := map[string]**nn.Node{"bias": &mask.Bias, "visible": &mask.Visible, "lengths": &mask.Lengths, "starts": &mask.Starts}
		for _, name := range slices.Sorted(maps.Keys(optional)) {
			if c.has(name) {
				args = append(args, c.args(name)...)
			}
		}
		c.runOp(func(in []*nn.Node) (*nn.Node, error) {
			for i := 3; i < len(in); i++ {
				*optional[args[i].name] = in[i]
			}
			return attend(in[0], in[1], in[2], attrs.Heads, *mask)
		}, args...)
	}
}

// byWeights is attention.Attend by way of attention.Weights.
func byWeights(query, key, value *nn.Node, heads int, mask attention.Mask) (*nn.Node, error) {
	batch, queries, keys := query.Shape()[0], query.Shape()[1], key.Shape()[1]
	weights := nn.Must(op.Reshape(nn.Must(attention.Weights(query, key, heads, mask)), batch, mask.Groups, -1, queries, keys))
	mixed := nn.Must(op.Einsum(weights, "bghqk,bkgd->bqghd", nn.Must(op.Reshape(value, batch, keys, mask.Groups, -1))))
	return op.Reshape(mixed, batch, queries, -1)
}

package conformance

import (
	"strconv"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/op"
	"github.com/nn/nn/rnn"
)

func init() {
	for _, name := range []string{"rnn", "lstm", "gru"} {
		register(name, recurrentLayer, recurrentOp)
	}
}

type recurrentCase struct {
	kind               rnn.Kind
	layers, directions int
	in, hidden         int
	args               []arg // x, then any lengths, then any state
	outputs            []string
}

func readRecurrent(c *trial) recurrentCase {
	attrs := struct {
		Layers        int
		Bidirectional bool
		Nonlinearity  string
	}{Layers: 1, Nonlinearity: "tanh"}
	c.attrs(&attrs)
	r := recurrentCase{layers: attrs.Layers, directions: 1, outputs: []string{"y", "h"},
		in: c.shape("weight_ih_l0")[1], hidden: c.shape("weight_hh_l0")[1]}
	r.kind = choose(c, c.Op+" "+attrs.Nonlinearity,
		map[string]rnn.Kind{"rnn tanh": rnn.Tanh, "rnn relu": rnn.ReLU, "lstm tanh": rnn.LSTM, "gru tanh": rnn.GRU})
	if attrs.Bidirectional {
		r.directions = 2
	}
	if r.kind == rnn.LSTM {
		r.outputs = append(r.outputs, "c")
	}
	r.args = []arg{{"x", c.oneHot("x", r.in)}}
	for _, name := range []string{"lengths", "h0", "c0"} {
		if c.has(name) {
			r.args = append(r.args, c.args(name)...)
		}
	}
	return r
}

func (r recurrentCase) layer(c *trial) *rnn.Layer {
	options := []rnn.Option{rnn.Layers(r.layers)}
	if r.directions == 2 {
		options = append(options, rnn.Bidirectional())
	}
	if !c.has("bias_ih_l0") {
		options = append(options, rnn.NoBias())
	}
	return rnn.New(r.kind, r.in, r.hidden, options...)
}

func recurrentLayer(c *trial) {
	r := readRecurrent(c)
	c.run(r.layer(c), nn.Evaluation, r.args, r.outputs...)
}

// recurrentOp stacks rnn.Recur as a user's own graph would.
func recurrentOp(c *trial) {
	r := readRecurrent(c)
	for _, p := range r.layer(c).Params() {
		r.args = append(r.args, c.args(p.Name)...)
	}
	c.run(optest.Func(func(in []*nn.Node) ([]*nn.Node, error) {
		nodes := map[string]*nn.Node{}
		for i, a := range r.args {
			nodes[a.name] = in[i]
		}
		return r.stacked(nodes)
	}), nn.Evaluation, r.args, r.outputs...)
}

func (r recurrentCase) stacked(nodes map[string]*nn.Node) ([]*nn.Node, error) {
	y, ends := nodes["x"], make([][]*nn.Node, len(r.outputs)-1)
	for layer := range r.layers {
		var sides []*nn.Node
		for direction := range r.directions {
			side, last, err := rnn.Recur(r.kind, y, r.operands(nodes, layer, direction))
			if err != nil {
				return nil, err
			}
			sides = append(sides, side)
			for i, part := range last {
				ends[i] = append(ends[i], part)
			}
		}
		y = nn.Must(op.Concat(-1, sides...))
	}
	outputs := []*nn.Node{y}
	for _, parts := range ends {
		outputs = append(outputs, nn.Must(op.Stack(0, parts...)))
	}
	return outputs, nil
}

func (r recurrentCase) operands(nodes map[string]*nn.Node, layer, direction int) rnn.Operands {
	suffix := "_l" + strconv.Itoa(layer) + []string{"", "_reverse"}[direction]
	o := rnn.Operands{
		WeightIH: nn.Must(op.Permute(nodes["weight_ih"+suffix], 1, 0)), BiasIH: nodes["bias_ih"+suffix],
		WeightHH: nn.Must(op.Permute(nodes["weight_hh"+suffix], 1, 0)), BiasHH: nodes["bias_hh"+suffix],
		Lengths: nodes["lengths"], Reverse: direction == 1,
	}
	for _, name := range []string{"h0", "c0"} {
		if nodes[name] != nil {
			o.State = append(o.State, nn.Must(op.Select(nodes[name], 0, layer*r.directions+direction)))
		}
	}
	return o
}

// Frameworks have lost the share of the gradient that passes back through earlier steps.
func TestGradientReachesFirstStep(t *testing.T) {
	one := func(v float64) nn.Value { return optest.Of([]float64{v}, 1, 1) }
	// h₁ = 5·2 + 4·7 = 38 and h₂ = 5·3 + 4·h₁ = 167.
	inputs := []nn.Value{optest.Of([]float64{2, 3}, 2, 1, 1), one(5), one(4), one(7)}
	net := optest.Func(func(in []*nn.Node) ([]*nn.Node, error) {
		_, last, err := rnn.Recur(rnn.ReLU, in[0], rnn.Operands{WeightIH: in[1], WeightHH: in[2], State: in[3:]})
		return last, err
	})
	for _, way := range optest.Ways() {
		model := optest.Must(nn.NewNetworkModel(net, way.Options()...))
		got := optest.Must(way.Run(model, net, nn.Training, inputs, []nn.Value{one(1)}))
		optest.Close(t, way.String(), got.Outputs[0], one(167), 0)
		for i, want := range []nn.Value{optest.Of([]float64{4 * 5, 5}, 2, 1, 1), one(3 + 4*2), one(38 + 4*7), one(4 * 4)} {
			optest.Close(t, way.String(), got.InputGrads[i], want, 0)
		}
	}
}

package rnn_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"gorgonia.org/tensor"
	"pgregory.net/rapid"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/op"
	"github.com/nn/nn/rnn"
)

var kinds = []rnn.Kind{rnn.Tanh, rnn.ReLU, rnn.LSTM, rnn.GRU}

func eachKind(t *testing.T, test func(t *testing.T, kind rnn.Kind)) {
	t.Helper()
	for _, kind := range kinds {
		t.Run(kind.String(), func(t *testing.T) { test(t, kind) })
	}
}

func gates(kind rnn.Kind) int { return max(1, map[rnn.Kind]int{rnn.LSTM: 4, rnn.GRU: 3}[kind]) }

func randomState(kind rnn.Kind, shape ...int) []nn.Value {
	if kind == rnn.LSTM {
		return []nn.Value{optest.Random(7, shape...), optest.Random(8, shape...)}
	}
	return []nn.Value{optest.Random(7, shape...)}
}

func dense(x nn.Value) nn.Value {
	classes := x.Shape()[len(x.Shape())-1]
	values := make([]float64, x.Shape().TotalSize())
	for i, index := range optest.Floats(x) {
		values[i*classes+int(index)] = 1
	}
	return optest.Of(values, x.Shape()...)
}

// sequences is one call of rnn.Recur.
type sequences struct {
	kind                     rnn.Kind
	steps, batch, in, hidden int
	reverse, oneHot, given   bool
	lengths                  []int
}

func (c sequences) inputs() []nn.Value {
	scaled := func(seed uint64, shape ...int) nn.Value {
		values := optest.Floats(optest.Random(seed, shape...))
		for i := range values {
			values[i] /= math.Sqrt(float64(2 * shape[0]))
		}
		return optest.Of(values, shape...)
	}
	width := gates(c.kind) * c.hidden
	in := []nn.Value{optest.Random(1, c.steps, c.batch, c.in), scaled(2, c.in, width), scaled(3, c.hidden, width),
		optest.Random(4, width), optest.Random(5, width)}
	if c.oneHot {
		in[0] = optest.RandomOneHot(1, c.in, c.steps, c.batch)
	}
	if c.lengths != nil {
		in = append(in, optest.Of(c.lengths, c.batch))
	}
	if c.given {
		in = append(in, randomState(c.kind, c.batch, c.hidden)...)
	}
	return in
}

func (c sequences) recur(in []*nn.Node) ([]*nn.Node, error) {
	o := rnn.Operands{WeightIH: in[1], WeightHH: in[2], BiasIH: in[3], BiasHH: in[4], State: in[5:], Reverse: c.reverse}
	if c.lengths != nil {
		o.Lengths, o.State = in[5], in[6:]
	}
	y, last, err := rnn.Recur(c.kind, in[0], o)
	return append([]*nn.Node{y}, last...), err
}

// reference follows the equations, a sequence and a step at a time.
func (c sequences) reference() (y, h, cell []float64) {
	in := c.inputs()
	if c.oneHot {
		in[0] = dense(in[0])
	}
	y, h, cell = make([]float64, c.steps*c.batch*c.hidden), make([]float64, c.batch*c.hidden), make([]float64, c.batch*c.hidden)
	if c.given {
		state := randomState(c.kind, c.batch, c.hidden)
		h, cell = optest.Floats(state[0]), optest.Floats(state[len(state)-1])
	}
	xs, weightIH, weightHH := optest.Floats(in[0]), optest.Floats(in[1]), optest.Floats(in[2])
	for b := range c.batch {
		length := c.steps
		if c.lengths != nil {
			length = c.lengths[b]
		}
		h, cell := h[b*c.hidden:][:c.hidden], cell[b*c.hidden:][:c.hidden]
		for t := range length {
			if c.reverse {
				t = length - 1 - t
			}
			x := affine(xs[(t*c.batch+b)*c.in:][:c.in], weightIH, optest.Floats(in[3]))
			referenceStep(c.kind, h, cell, x, affine(h, weightHH, optest.Floats(in[4])))
			copy(y[(t*c.batch+b)*c.hidden:], h)
		}
	}
	return y, h, cell
}

func affine(x, weight, bias []float64) []float64 {
	for i, v := range x {
		for j := range bias {
			bias[j] += v * weight[i*len(bias)+j]
		}
	}
	return bias
}

func referenceStep(kind rnn.Kind, h, c, x, p []float64) {
	for j := range h {
		sum := func(gate int) float64 { return x[gate*len(h)+j] + p[gate*len(h)+j] }
		sigmoid := func(gate int) float64 { return 1 / (1 + math.Exp(-sum(gate))) }
		switch kind {
		case rnn.Tanh:
			h[j] = math.Tanh(sum(0))
		case rnn.ReLU:
			h[j] = max(sum(0), 0)
		case rnn.LSTM:
			c[j] = sigmoid(1)*c[j] + sigmoid(0)*math.Tanh(sum(2))
			h[j] = sigmoid(3) * math.Tanh(c[j])
		case rnn.GRU:
			h[j] = (1-sigmoid(1))*math.Tanh(x[2*len(h)+j]+sigmoid(0)*p[2*len(h)+j]) + sigmoid(1)*h[j]
		}
	}
}

func (c sequences) check(t optest.T) {
	got := optest.Check(t, c.recur, c.inputs()...).Outputs
	y, h, cell := c.reference()
	want := []*tensor.Dense{optest.Of(y, c.steps, c.batch, c.hidden), optest.Of(h, c.batch, c.hidden), optest.Of(cell, c.batch, c.hidden)}
	for i := range got {
		optest.Close(t, fmt.Sprint("output ", i), got[i], want[i], 1e-12)
	}
}

func TestRecurFollowsTheEquations(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := sequences{
			kind:  rapid.SampledFrom(kinds).Draw(t, "kind"),
			steps: rapid.IntRange(1, 4).Draw(t, "steps"), batch: rapid.IntRange(1, 7).Draw(t, "batch"),
			in: rapid.IntRange(1, 6).Draw(t, "in"), hidden: rapid.IntRange(1, 21).Draw(t, "hidden"),
			reverse: rapid.Bool().Draw(t, "reverse"), oneHot: rapid.Bool().Draw(t, "one-hot"), given: rapid.Bool().Draw(t, "given"),
		}
		if rapid.Bool().Draw(t, "ragged") {
			c.lengths = rapid.SliceOfN(rapid.IntRange(0, c.steps), c.batch, c.batch).Draw(t, "lengths")
		}
		c.check(t)
	})
}

func TestGradientOfOneOutputAlone(t *testing.T) {
	eachKind(t, func(t *testing.T, kind rnn.Kind) {
		c := sequences{kind: kind, steps: 3, batch: 2, in: 2, hidden: 3, given: true, lengths: []int{2, 3}}
		for i := range 1 + len(randomState(kind, 1)) {
			optest.Check(t, func(in []*nn.Node) ([]*nn.Node, error) {
				out, err := c.recur(in)
				return out[i : i+1], err
			}, c.inputs()...)
		}
	})
}

func TestStackedLayerGradients(t *testing.T) {
	eachKind(t, func(t *testing.T, kind rnn.Kind) {
		inputs := append([]nn.Value{optest.Random(1, 3, 2, 4), optest.Of([]int32{3, 1}, 2)}, randomState(kind, 4, 2, 3)...)
		optest.CheckNetwork(t, func() nn.Network {
			return rnn.New(kind, 4, 3, rnn.Layers(2), rnn.Bidirectional(), rnn.Dropout(0.25))
		}, inputs...)
	})
}

func TestLearnedStateIsTrained(t *testing.T) {
	result := optest.CheckLayer(t, func() nn.Layer { return rnn.NewLSTM(4, 3, rnn.LearnedState(), rnn.NoBias()) }, optest.RandomOneHot(1, 4, 3, 2))
	for _, name := range []string{"h0", "c0"} {
		if slices.Contains(optest.Floats(result.ParamGrads[name]), 0) {
			t.Errorf("the gradient of %s is %v", name, result.ParamGrads[name])
		}
	}
}

func TestParameterNamesArePyTorchs(t *testing.T) {
	got := map[string][]int{}
	for _, p := range rnn.NewGRU(7, 2, rnn.Layers(2), rnn.Bidirectional(), rnn.NoBias(), rnn.LearnedState()).Params() {
		got[p.Name] = p.Param.Shape()
	}
	want := map[string][]int{
		"weight_ih_l0": {6, 7}, "weight_hh_l0": {6, 2}, "weight_ih_l0_reverse": {6, 7}, "weight_hh_l0_reverse": {6, 2},
		"weight_ih_l1": {6, 4}, "weight_hh_l1": {6, 2}, "weight_ih_l1_reverse": {6, 4}, "weight_hh_l1_reverse": {6, 2},
		"h0": {4, 1, 2},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

// outputs runs a network in float64, with weights that depend only on their shapes and order.
func outputs(t *testing.T, net nn.Network, mode nn.Mode, inputs ...nn.Value) []*tensor.Dense {
	t.Helper()
	w := optest.Ways()[0]
	result, err := w.Run(optest.Must(nn.NewNetworkModel(net, w.Options()...)), net, mode, inputs, nil)
	optest.NoError(t, err)
	return result.Outputs
}

func TestBatchFirstOnlySwapsAxes(t *testing.T) {
	swap := func(x nn.Value) nn.Value {
		return outputs(t, optest.Func(func(in []*nn.Node) ([]*nn.Node, error) { return optest.One(op.Permute(in[0], 1, 0, 2)) }), nn.Evaluation, x)[0]
	}
	x, lengths := optest.RandomOneHot(1, 4, 3, 2), optest.Of([]int{1, 2, 2}, 3)
	got := outputs(t, rnn.NewGRU(4, 5, rnn.BatchFirst()), nn.Evaluation, x, lengths)
	want := outputs(t, rnn.NewGRU(4, 5), nn.Evaluation, swap(x), lengths)
	optest.Close(t, "y", swap(got[0]), want[0], 1e-12)
	optest.Close(t, "h", got[1], want[1], 1e-12)
}

func TestLastStepIsWhereEachDirectionEnds(t *testing.T) {
	const steps, batch, hidden = 4, 2, 3
	lengths := []int{2, 4}
	inputs := []nn.Value{optest.Random(1, steps, batch, 5), optest.Of(lengths, batch)}
	y := optest.Floats(outputs(t, rnn.NewLSTM(5, hidden, rnn.Layers(2), rnn.Bidirectional()), nn.Evaluation, inputs...)[0])
	var want []float64
	for b, length := range lengths {
		want = slices.Concat(want, y[((length-1)*batch+b)*2*hidden:][:hidden], y[b*2*hidden+hidden:][:hidden])
	}
	got := outputs(t, rnn.NewLSTM(5, hidden, rnn.Layers(2), rnn.Bidirectional(), rnn.LastStep()), nn.Evaluation, inputs...)[0]
	optest.Close(t, "last step", got, optest.Of(want, batch, 2*hidden), 0)
}

func TestDropoutActsBetweenLayersInTraining(t *testing.T) {
	x := optest.Random(1, 4, 3, 5)
	run := func(mode nn.Mode, rate float64) *tensor.Dense {
		return outputs(t, rnn.NewGRU(5, 6, rnn.Layers(2), rnn.Dropout(rate)), mode, x)[0]
	}
	optest.Close(t, "evaluation", run(nn.Evaluation, 0.5), run(nn.Training, 0), 0)
	dropped := run(nn.Training, 0.5)
	if optest.Compare(dropped, run(nn.Training, 0), 1e-3) == nil || slices.Contains(optest.Floats(dropped), 0) {
		t.Errorf("want dropout below the top layer only, got %v", dropped)
	}
}

func TestNaNStaysInItsSequence(t *testing.T) {
	eachKind(t, func(t *testing.T, kind rnn.Kind) {
		const hidden = 9
		x := optest.Of([]float64{math.NaN(), 1e30, 1, -1e30, 1, math.NaN()}, 3, 2, 1)
		for _, w := range optest.Ways() {
			net := rnn.New(kind, 1, hidden)
			model := optest.Must(nn.NewNetworkModel(net, w.Options()...))
			result := optest.Must(w.Run(model, net, nn.Evaluation, []nn.Value{x, optest.Of([]int{3, 2}, 2)}, nil))
			for i, v := range optest.Floats(result.Outputs[0]) {
				if inFirst := i/hidden%2 == 0; math.IsNaN(v) != inFirst {
					t.Fatalf("%v: output %d is %v", w, i, v)
				}
			}
		}
	})
}

func TestBadInputIsAnError(t *testing.T) {
	x, h := optest.Random32(1, 3, 2, 4), optest.Random32(2, 1, 2, 5)
	for _, c := range []struct {
		layer  nn.Network
		inputs []nn.Value
		want   string
	}{
		{rnn.NewLSTM(6, 5), []nn.Value{x}, "LSTM 6→5: input has shape [3 2 4], want [steps batch 6]"},
		{rnn.NewGRU(4, 5, rnn.BatchFirst()), []nn.Value{optest.Random32(1, 2, 4)}, "input has shape [2 4], want [batch steps 4]"},
		{rnn.NewLSTM(4, 5), []nn.Value{x, h}, "the state has 1 parts, want 2: [h c]"},
		{rnn.NewGRU(4, 5, rnn.Layers(2)), []nn.Value{x, h}, "state h has shape [1 2 5], want [2 2 5]"},
		{rnn.NewGRU(4, 5), []nn.Value{x, optest.Of([]int{1, 2, 3}, 3)}, "want integers of shape [2]"},
		{rnn.NewGRU(4, 5), []nn.Value{x, optest.Random32(1, 2)}, "the lengths are float32 [2]"},
		{rnn.NewGRU(4, 5, rnn.Layers(0)), []nn.Value{x}, "it has 0 layers"},
		{rnn.NewGRU(4, 5, rnn.Dropout(0.5)), []nn.Value{x}, "acts between layers"},
		{rnn.NewGRU(4, 5, rnn.Layers(2), rnn.Dropout(1)), []nn.Value{x}, "rate is 1"},
		{rnn.NewLSTM(4, 0), []nn.Value{x}, "0 hidden units"},
		{rnn.NewLSTM(4, 5), []nn.Value{optest.Random32(1, 0, 2, 4)}, "0 steps"},
		{rnn.New(9, 4, 5), []nn.Value{x}, "the kind is not one of"},
		{rnn.NewGRUCell(4, 5), []nn.Value{x}, "GRU cell 4→5: input has shape [3 2 4], want [batch 4]"},
	} {
		_, err := optest.Must(nn.NewNetworkModel(c.layer)).Run(nil, c.inputs...)
		optest.WantError(t, err, c.want)
	}
}

func TestLengthOutOfRangeIsAnError(t *testing.T) {
	for _, d := range optest.Devices() {
		model, x := optest.Must(nn.NewNetworkModel(rnn.NewLSTM(4, 5), nn.On(d))), optest.Random32(1, 3, 2, 4)
		for _, length := range []int{-1, 4} {
			_, err := model.Run(nil, x, optest.Of([]int{3, length}, 2))
			optest.WantError(t, err, fmt.Sprintf("%d at position 1 is out of range [0, 4)", length))
		}
		_, err := model.Run(nil, x, optest.Of([]int{3, 0}, 2))
		optest.NoError(t, err)
	}
}

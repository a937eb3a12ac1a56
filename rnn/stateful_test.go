package rnn_test

import (
	"fmt"
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/op"
	"github.com/nn/nn/rnn"
)

// calledTwice returns the second of two runs on x, with its gradients.
func calledTwice(t *testing.T, w optest.Way, inner rnn.Recurrent, x, seed nn.Value) optest.Result {
	t.Helper()
	net := optest.Layer{Layer: rnn.NewStateful(inner)}
	model := optest.Must(nn.NewNetworkModel(net, w.Options()...))
	first := optest.Must(w.Run(model, net, nn.Training, []nn.Value{x}, []nn.Value{seed}))
	second := optest.Must(w.Run(model, net, nn.Training, []nn.Value{x}, []nn.Value{seed}))
	if optest.Compare(second.Outputs[0], first.Outputs[0], 1e-3) == nil {
		t.Fatalf("%v: the second run repeats the first", w)
	}
	return second
}

func TestStatefulOneHotEqualsDense(t *testing.T) {
	eachKind(t, func(t *testing.T, kind rnn.Kind) {
		for _, shape := range [][]int{{1}, {5}, {3, 1}, {3, 5}} {
			build := func() rnn.Recurrent {
				if len(shape) == 1 {
					return rnn.NewCell(kind, 10, 5)
				}
				return rnn.New(kind, 10, 5)
			}
			x, seed := optest.RandomOneHot(1, 10, shape...), optest.Random(2, append(shape, 5)...)
			want := calledTwice(t, optest.Ways()[0], build(), dense(x), seed)
			for _, w := range optest.Ways() {
				got := calledTwice(t, w, build(), x, seed)
				optest.Close(t, fmt.Sprint(w, shape), got.Outputs[0], want.Outputs[0], w.Tolerance())
				for name, grad := range want.ParamGrads {
					optest.Close(t, fmt.Sprint(w, shape, name), got.ParamGrads[name], grad, w.Tolerance())
				}
			}
		}
	})
}

func TestPiecesOfAStreamEqualTheWhole(t *testing.T) {
	const batch, in, hidden = 2, 3, 4
	eachKind(t, func(t *testing.T, kind rnn.Kind) {
		layer := rnn.New(kind, in, hidden, rnn.Layers(2), rnn.LearnedState())
		stateful, x := rnn.NewStateful(layer), optest.Random(1, 6, batch, in)
		model := optest.Must(nn.NewModel(stateful, nn.Float64()))
		optest.NoError(t, layer.Learned[0].Set(optest.Random(2, 2, 1, hidden)))
		want := optest.Must(optest.Must(nn.NewModel(layer, nn.Float64())).Predict(x))
		for _, reset := range []func(){func() {}, stateful.Reset, func() { model.Reset() }} {
			reset()
			var got []float64
			for piece := range slices.Chunk(optest.Floats(x), 4*batch*in) {
				got = append(got, optest.Floats(optest.Must(model.Predict(optest.Of(piece, len(piece)/batch/in, batch, in))))...)
			}
			optest.Close(t, "stream", optest.Of(got, 6, batch, hidden), want, 1e-12)
		}
	})
}

func TestStatefulKeepsItsBatchSizeUntilReset(t *testing.T) {
	stateful := rnn.NewStateful(rnn.NewGRUCell(3, 4))
	model := optest.Must(nn.NewModel(stateful))
	predict := func(batch int) (*tensor.Dense, error) { return model.Predict(optest.Random32(1, batch, 3)) }
	optest.Must(predict(2))
	_, err := predict(5)
	optest.WantError(t, err, "[2 4]", "[5 4]", "Reset")
	stateful.Reset()
	optest.Must(predict(5))
}

func TestStatefulRefusesWhatCannotStream(t *testing.T) {
	for inner, want := range map[rnn.Recurrent]string{
		rnn.NewGRU(3, 4, rnn.Bidirectional()):                "needs the whole sequence",
		&rnn.Scan{Cell: rnn.NewGRUCell(3, 4), Reverse: true}: "needs the whole sequence",
		nil: "the cell is nil",
	} {
		_, err := optest.Must(nn.NewModel(rnn.NewStateful(inner))).Predict(optest.Random32(1, 2, 2, 3))
		optest.WantError(t, err, want)
	}
}

func TestAVectorIsOneStepOfOneSequence(t *testing.T) {
	for name, c := range map[string]struct {
		build   func() rnn.Recurrent
		batched []int
	}{
		"RNN cell":  {func() rnn.Recurrent { return rnn.NewRNNCell(10, 5) }, []int{1, 10}},
		"LSTM cell": {func() rnn.Recurrent { return rnn.NewLSTMCell(10, 5) }, []int{1, 10}},
		"GRU":       {func() rnn.Recurrent { return rnn.NewGRU(10, 5, rnn.BatchFirst(), rnn.LastStep()) }, []int{1, 1, 10}},
		"LSTM":      {func() rnn.Recurrent { return rnn.NewLSTM(10, 5, rnn.Layers(2), rnn.LearnedState()) }, []int{1, 1, 10}},
	} {
		t.Run(name, func(t *testing.T) {
			build := func() nn.Layer { return rnn.NewStateful(c.build()) }
			plain := optest.Must(nn.NewModel(build(), nn.Seed(1)))
			batched := optest.Must(nn.NewModel(nn.Chain(layers.Func("batch", func(x *nn.Node) (*nn.Node, error) {
				return op.Reshape(x, c.batched...)
			}), build()), nn.Seed(1)))
			for _, x := range []nn.Value{optest.RandomOneHot(1, 10), optest.Random32(2, 10), optest.RandomOneHot(3, 10)} {
				want := optest.Floats(optest.Must(batched.Predict(x)))
				optest.Close(t, "a step", optest.Must(plain.Predict(x)), optest.Of(want, 5), 0)
			}
			optest.CheckLayer(t, build, optest.RandomOneHot(1, 10))
		})
	}
}

func TestACellTakesVectorsForItsState(t *testing.T) {
	build := func() nn.Network { return rnn.NewLSTMCell(10, 5) }
	got := optest.CheckNetwork(t, build, optest.Random(1, 10), optest.Random(2, 5), optest.Random(3, 5))
	want := optest.CheckNetwork(t, build, optest.Random(1, 1, 10), optest.Random(2, 1, 5), optest.Random(3, 1, 5))
	for i, part := range got.Outputs {
		optest.Close(t, "the next state", part, optest.Of(optest.Floats(want.Outputs[i]), 5), 0)
	}
	_, err := optest.Must(nn.NewNetworkModel(rnn.NewGRUCell(10, 5))).Run(nil, optest.Random32(1, 10), optest.Random32(2, 1, 5))
	optest.WantError(t, err, "state h has shape [1 5], want [5]")
	_, err = optest.Must(nn.NewModel(rnn.NewScan(rnn.NewGRUCell(10, 5)))).Predict(optest.Random32(1, 3, 10))
	optest.WantError(t, err, "input has shape [3 10], want [steps batch 10]")
}

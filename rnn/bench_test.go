package rnn_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/op"
	"github.com/nn/nn/rnn"
)

// BenchmarkLayer times a layer alone, forward and with its backward pass.
func BenchmarkLayer(b *testing.B) {
	for _, c := range []struct {
		kind                     rnn.Kind
		steps, batch, in, hidden int
		input                    string
	}{
		{rnn.Tanh, 20, 5, 10, 5, "one-hot"},
		{rnn.LSTM, 64, 32, 100, 256, "one-hot"},
		{rnn.LSTM, 64, 1, 100, 256, "one-hot"},
		{rnn.LSTM, 1, 1, 100, 256, "one-hot"},
		{rnn.GRU, 64, 32, 100, 128, "one-hot"},
		{rnn.LSTM, 50, 7, 33, 100, "dense"},
		{rnn.GRU, 100, 4, 80, 300, "dense"},
		{rnn.LSTM, 20, 48, 64, 650, "dense"},
		{rnn.GRU, 40, 50, 60, 90, "ragged"},
	} {
		inputs, options := []nn.Value{optest.Random32(1, c.steps, c.batch, c.in)}, []rnn.Option{}
		switch c.input {
		case "one-hot":
			inputs[0] = optest.RandomOneHot(1, c.in, c.steps, c.batch)
		case "ragged":
			lengths, r := make([]int, c.batch), rand.New(rand.NewPCG(1, 1))
			for i := range lengths {
				lengths[i] = 1 + r.IntN(c.steps)
			}
			inputs, options = append(inputs, optest.Of(lengths, c.batch)), append(options, rnn.Layers(2), rnn.Bidirectional())
		}
		model := optest.Must(nn.NewNetworkModel(rnn.New(c.kind, c.in, c.hidden, options...)))
		name := fmt.Sprintf("%v-%s-%dx%dx%d-%d", c.kind, c.input, c.steps, c.batch, c.in, c.hidden)
		b.Run(name+"/forward", func(b *testing.B) {
			out := optest.Must(model.Run(nil, inputs...))
			for b.Loop() {
				optest.Must(model.Run(out, inputs...))
			}
		})
		objective := optest.Must(model.Objective(func(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) {
			return optest.One(op.Sum(optest.Must(s.Forward(in...))[0]))
		}))
		b.Run(name+"/both", func(b *testing.B) {
			optest.Must(objective.Backward(inputs...))
			for b.Loop() {
				optest.Must(objective.Backward(inputs...))
			}
		})
	}
}

package rnn_test

import (
	"fmt"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/op"
	"github.com/nn/nn/rnn"
)

// ragged is the network from x and lengths to the output and last state of a scan.
type ragged struct{ *rnn.Scan }

func (r ragged) ForwardAll(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) {
	y, last, err := r.Run(s, in[0], nil, in[1])
	return append([]*nn.Node{y}, last...), err
}

// fused is ragged by way of rnn.Recur.
type fused struct {
	*rnn.Cell
	kind    rnn.Kind
	reverse bool
}

func (f fused) ForwardAll(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) {
	y, last, err := rnn.Recur(f.kind, in[0], rnn.Operands{WeightIH: s.Param(f.WeightIH), WeightHH: s.Param(f.WeightHH),
		BiasIH: s.Param(f.BiasIH), BiasHH: s.Param(f.BiasHH), Lengths: in[1], Reverse: f.reverse})
	return append([]*nn.Node{y}, last...), err
}

func TestScanOfACellEqualsTheFusedOp(t *testing.T) {
	eachKind(t, func(t *testing.T, kind rnn.Kind) {
		for _, reverse := range []bool{false, true} {
			inputs := []nn.Value{optest.RandomOneHot(1, 4, 3, 4), optest.Of([]uint8{2, 0, 3, 1}, 4)}
			got := optest.CheckNetwork(t, func() nn.Network {
				return ragged{&rnn.Scan{Cell: rnn.NewCell(kind, 4, 3), Reverse: reverse}}
			}, inputs...)
			for i, want := range outputs(t, fused{rnn.NewCell(kind, 4, 3), kind, reverse}, nn.Training, inputs...) {
				optest.Close(t, fmt.Sprint("output ", i), got.Outputs[i], want, 1e-12)
			}
		}
	})
}

// stepper is a cell without parameters whose state is like its input.
type stepper func(x, sum *nn.Node) (*nn.Node, []*nn.Node)

func (stepper) Params() []nn.NamedParam { return nil }

func (stepper) Initial(s *nn.Scope, x *nn.Node) ([]*nn.Node, error) {
	return []*nn.Node{rnn.Zeros(s, x.Shape()...)}, nil
}

func (f stepper) Step(_ *nn.Scope, x *nn.Node, state []*nn.Node) (*nn.Node, []*nn.Node, error) {
	y, next := f(x, state[0])
	return y, next, nil
}

func TestStatefulScanOfAUsersCell(t *testing.T) {
	total := stepper(func(x, sum *nn.Node) (*nn.Node, []*nn.Node) {
		sum = nn.Must(op.Add(x, sum))
		return sum, []*nn.Node{sum}
	})
	model := optest.Must(nn.NewModel(rnn.NewStateful(rnn.NewScan(total))))
	for _, want := range [][]float32{{1, 3, 6}, {7, 9, 12}} {
		got := optest.Must(model.Predict(optest.Of([]float32{1, 2, 3}, 3, 1)))
		optest.Close(t, "running total", got, optest.Of(want, 3, 1), 0)
	}
}

func TestScanChecksWhatACellReturns(t *testing.T) {
	for want, cell := range map[string]stepper{
		"returned no output":                    func(_, sum *nn.Node) (*nn.Node, []*nn.Node) { return nil, []*nn.Node{sum} },
		"of 1 parts and returned one of 0":      func(x, _ *nn.Node) (*nn.Node, []*nn.Node) { return x, nil },
		"next state has shape [8], want [2 4]":  func(x, _ *nn.Node) (*nn.Node, []*nn.Node) { return x, []*nn.Node{nn.Must(op.Reshape(x, -1))} },
		"its first axis must be the batch, 2":   func(x, sum *nn.Node) (*nn.Node, []*nn.Node) { return nn.Must(op.Sum(x)), []*nn.Node{sum} },
		"4 at position 1 is out of range [0, 4": func(x, sum *nn.Node) (*nn.Node, []*nn.Node) { return x, []*nn.Node{sum} },
	} {
		model := optest.Must(nn.NewNetworkModel(ragged{rnn.NewScan(cell)}))
		_, err := model.Run(nil, optest.Random32(1, 3, 2, 4), optest.Of([]int{1, 4}, 2))
		optest.WantError(t, err, want)
	}
}

package rnn

import (
	"slices"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
)

// sequenceReader is a Layer or a Scan.
type sequenceReader interface {
	Recurrent
	run(s *nn.Scope, x *nn.Node, state []*nn.Node, lengths *nn.Node) (y *nn.Node, last []*nn.Node)
}

// runIn is r.run. In a stream, nil lengths are the piece's, and the state is only that of the first piece,
// unless the caller carries it.
func runIn(s *nn.Scope, r sequenceReader, x *nn.Node, state []*nn.Node, lengths *nn.Node,
	batch, steps int,
) (y *nn.Node, last []*nn.Node) {
	if !s.Streaming() {
		return r.run(s, x, state, lengths)
	}
	if readsBackwards(r) {
		fail.With("%s; put it in Scope.Once", needsWhole)
	}
	core := (*engine.Scope)(s)
	if own := core.Steps(batch, steps).Lengths(); lengths == nil {
		lengths = own
	} else if own != nil {
		fail.With("both the layer and the stream were given lengths; give them only to the stream")
	}
	if state = slices.Clone(state); len(state) == 0 {
		state = initial(s, r, x)
	}
	graph.Require(state...)
	keep, carried := make([]func(*nn.Node), len(state)), core.FollowsState(state)
	for i := range state {
		var resumed *nn.Node
		if resumed, keep[i] = core.Resume(state[i]); !carried {
			state[i] = resumed
		}
	}
	y, last = r.run(s, x, state, lengths)
	for i, part := range last {
		keep[i](part)
	}
	return y, last
}

const needsWhole = "a bidirectional or reversed layer needs the whole sequence, so it cannot carry its state from piece to piece"

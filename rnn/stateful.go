package rnn

import (
	"errors"
	"fmt"
	"slices"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
)

// Stateful starts each run from the state in which the last successful one ended, for
// streaming and for truncated backpropagation: no gradient flows between runs. Training and
// evaluation each carry their own state, and the batch size is fixed until a reset.
//
// It has the input, output and parameter names of what it wraps.
type Stateful struct {
	Inner Recurrent // reads forwards only

	carried []*nn.State
}

// NewStateful wraps a [Layer] or [Scan], to read a piece of a sequence a run, or a cell, to read a step.
func NewStateful(inner Recurrent) *Stateful { return &Stateful{Inner: inner} }

// Reset makes the next run start from the initial state. Call it between runs.
// nn.Model.Reset does the same for every layer of a model.
func (l *Stateful) Reset() {
	for _, st := range l.carried {
		st.Reset()
	}
}

// Params implements nn.Layer.
func (l *Stateful) Params() []nn.NamedParam { return paramsOf(l.Inner) }

// Forward implements nn.Layer.
func (l *Stateful) Forward(s *nn.Scope, x *nn.Node) (_ *nn.Node, err error) {
	defer fail.Locate(&err)
	start := initial(s, l.Inner, x)
	if readsBackwards(l.Inner) {
		return nil, errors.New(needsWhole)
	}
	var state []*nn.Node
	for i, part := range start {
		if i == len(l.carried) {
			l.carried = append(l.carried, new(nn.State))
		}
		state = append(state, s.Carried(l.carried[i], part))
	}
	y, next := step(s, l.Inner, x, state)
	for i, part := range next {
		s.Carry(l.carried[i], part)
	}
	return y, nil
}

// String names the layer in errors and summaries: "Stateful LSTM 10→5".
func (l *Stateful) String() string { return "Stateful " + describe(l.Inner) }

func readsBackwards(r Recurrent) bool {
	switch r := r.(type) {
	case *Layer:
		return r.directions > 1
	case *Scan:
		return r.Reverse
	}
	return false
}

// The functions below call a Recurrent that users may have written.

func paramsOf(r Recurrent) []nn.NamedParam {
	if array.IsNil(r) {
		return nil
	}
	return r.Params()
}

func describe(r Recurrent) string {
	if named, ok := r.(fmt.Stringer); ok && !array.IsNil(r) {
		return named.String()
	}
	return "cell"
}

func initial(s *nn.Scope, r Recurrent, x *nn.Node) []*nn.Node {
	if array.IsNil(r) {
		fail.With("the cell is nil")
	}
	return fail.Must(r.Initial(s, x))
}

func step(s *nn.Scope, r Recurrent, x *nn.Node, state []*nn.Node) (y *nn.Node, next []*nn.Node) {
	y, next, err := r.Step(s, x, slices.Clone(state))
	fail.Check(err)
	if y == nil {
		fail.With("the cell returned no output")
	}
	if len(next) != len(state) {
		fail.Shape.With("the cell was given a state of %d parts and returned one of %d", len(state), len(next))
	}
	for i, part := range state {
		checkShape(fmt.Sprintf("part %d of the cell's next state", i), next[i], part.Shape()...)
	}
	return y, slices.Clone(next)
}

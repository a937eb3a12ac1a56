package rnn

import (
	"fmt"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/internal/option"
)

// Layer runs whole sequences, from [steps, batch, in], dense or one-hot, to
// [steps, batch, directions·hidden]. Each part of its state is [layers·directions, batch, hidden].
// A vector [in] is one step of one sequence, and then output and state have no such axes either.
type Layer struct {
	// Cells holds the parameters of each layer, from the lowest, forward before reverse.
	// They are saved as "weight_ih_l0", "bias_hh_l1_reverse" and so on.
	Cells []*Cell
	// Learned is the initial state that [LearnedState] adds, saved as "h0" and "c0".
	// Each part is [layers·directions, 1, hidden].
	Learned []*nn.Param

	settings
	kind       Kind
	in, hidden int
}

type settings struct {
	layers, directions                    int
	dropout                               float64
	noBias, batchFirst, lastStep, learned bool
}

// Option is a setting of a [Layer].
type Option func(*settings)

const maxLayers = 1 << 10

// Layers stacks n layers, at most 1024, each reading the output of the one below. The default is 1.
func Layers(n int) Option { return func(s *settings) { s.layers = n } }

// Bidirectional gives each layer a second cell that reads the sequence from its end.
// The output has the forward h and then the reverse h.
func Bidirectional() Option { return func(s *settings) { s.directions = 2 } }

// Dropout applies dropout in training to the output of each layer but the last, so it needs [Layers].
func Dropout(rate float64) Option { return func(s *settings) { s.dropout = rate } }

// NoBias leaves out the biases.
func NoBias() Option { return func(s *settings) { s.noBias = true } }

// BatchFirst makes input and output [batch, steps, features]. The state keeps its shape.
func BatchFirst() Option { return func(s *settings) { s.batchFirst = true } }

// LastStep makes the output [batch, directions·hidden]: the top layer's h once each
// direction has read the whole of each sequence.
func LastStep() Option { return func(s *settings) { s.lastStep = true } }

// LearnedState trains the initial state, which starts as zeros.
func LearnedState() Option { return func(s *settings) { s.learned = true } }

// New returns a layer of any kind.
func New(kind Kind, in, hidden int, options ...Option) *Layer {
	l := &Layer{settings: settings{layers: 1, directions: 1}, kind: kind, in: in, hidden: hidden}
	for set := range option.Given(options) {
		set(&l.settings)
	}
	if l.layers < 1 || l.layers > maxLayers { // the first run reports it
		return l
	}
	for i := range l.layers * l.directions {
		if i == l.directions {
			in = l.directions * hidden
		}
		c := NewCell(kind, in, hidden)
		if l.noBias {
			c.BiasIH, c.BiasHH = nil, nil
		}
		l.Cells = append(l.Cells, c)
	}
	if l.learned {
		for range kind.stateNames() {
			l.Learned = append(l.Learned, nn.NewParam(nil, len(l.Cells), 1, hidden))
		}
	}
	return l
}

// NewRNN is [New] for [Tanh].
func NewRNN(in, hidden int, options ...Option) *Layer { return New(Tanh, in, hidden, options...) }

// NewLSTM is [New] for [LSTM].
func NewLSTM(in, hidden int, options ...Option) *Layer { return New(LSTM, in, hidden, options...) }

// NewGRU is [New] for [GRU].
func NewGRU(in, hidden int, options ...Option) *Layer { return New(GRU, in, hidden, options...) }

// Params implements nn.Layer.
func (l *Layer) Params() []nn.NamedParam {
	var all []nn.NamedParam
	directions := max(l.directions, 1)
	for i, c := range l.Cells {
		for _, p := range paramsOf(c) {
			p.Name += fmt.Sprintf("_l%d%s", i/directions, [...]string{"", "_reverse"}[i%directions])
			all = append(all, p)
		}
	}
	for i, p := range l.Learned {
		all = append(all, nn.NamedParam{Name: l.kind.stateNames()[i] + "0", Param: p})
	}
	return all
}

// Forward implements nn.Layer.
func (l *Layer) Forward(s *nn.Scope, x *nn.Node) (*nn.Node, error) {
	y, _, err := l.Run(s, x, nil, nil)
	return y, err
}

// ForwardAll implements nn.Network. Its inputs are x, then optionally the lengths, then
// optionally the state. Its outputs are y and then the last state.
func (l *Layer) ForwardAll(s *nn.Scope, inputs []*nn.Node) (_ []*nn.Node, err error) {
	defer fail.Locate(&err)
	graph.Require(inputs...)
	x, state := first(inputs), inputs[1:]
	var lengths *nn.Node
	if len(state) > 0 && (state[0].Dims() == 1 || dtype.IsIndex(state[0].Dtype())) {
		lengths, state = state[0], state[1:]
	}
	y, last, err := l.Run(s, x, state, lengths)
	return append([]*nn.Node{y}, last...), err
}

// Initial implements [Recurrent] with zeros, or the learned state.
func (l *Layer) Initial(s *nn.Scope, x *nn.Node) (state []*nn.Node, err error) {
	defer fail.Locate(&err)
	shape := l.stateShape(x)
	for i := range l.kind.stateNames() {
		if len(l.Learned) > 0 {
			state = append(state, l.learnedState(s, i, shape))
		} else {
			state = append(state, Zeros(s, shape...))
		}
	}
	return state, nil
}

// learnedState repeats part i of the learned state for each sequence.
func (l *Layer) learnedState(s *nn.Scope, i int, shape []int) *nn.Node {
	part := s.Param(l.Learned[i])
	checkShape("the learned state", part, len(l.Cells), 1, l.hidden)
	if len(shape) == 2 {
		return ops.Reshape(part, shape...)
	}
	return ops.BroadcastTo(part, shape)
}

// Step implements [Recurrent]: it is [Layer.Run] without lengths.
func (l *Layer) Step(s *nn.Scope, x *nn.Node, state []*nn.Node) (y *nn.Node, next []*nn.Node, err error) {
	return l.Run(s, x, state, nil)
}

// Run returns the output and the last state. A nil state is the initial one.
//
// lengths is nil, or [batch] integers from 0 to steps. Past its length, a sequence's input
// may be anything finite, its output is zeros and its state stays as it was.
//
// In an nn.Stream, each piece after the first goes on from the last one, unless state comes from Scope.Carried.
func (l *Layer) Run(s *nn.Scope, x *nn.Node, state []*nn.Node, lengths *nn.Node) (y *nn.Node, last []*nn.Node, err error) {
	defer fail.Locate(&err)
	shape := l.stateShape(x)
	l.kind.checkState(state, shape...)
	if isVector(x) {
		y, last, err = l.Run(s, ops.Reshape(x, 1, 1, l.in), reshapeAll(state, len(l.Cells), 1, l.hidden), lengths)
		fail.Check(err)
		return ops.Reshape(y, -1), reshapeAll(last, shape...), nil
	}
	steps := x.Shape()[0]
	if l.batchFirst {
		steps = x.Shape()[1]
	}
	y, last = runIn(s, l, x, state, lengths, shape[1], steps)
	return y, last, nil
}

func (l *Layer) run(s *nn.Scope, x *nn.Node, state []*nn.Node, lengths *nn.Node) (y *nn.Node, last []*nn.Node) {
	if len(state) == 0 && len(l.Learned) > 0 {
		state = fail.Must(l.Initial(s, x))
	}
	y = l.swapped(x)
	starts, ends := byCell(state, len(l.Cells)), make([][]*nn.Node, len(l.kind.stateNames()))
	for layer := range l.layers {
		if layer > 0 && l.dropout > 0 && s.Training() {
			y = ops.Dropout(y, l.dropout, s.Key())
		}
		outputs := make([]*nn.Node, l.directions)
		for direction := range outputs {
			at := layer*l.directions + direction
			o := l.Cells[at].operands(s)
			o.State, o.Lengths, o.Reverse = starts[at], lengths, direction == 1
			var end []*nn.Node
			outputs[direction], end = recur(l.kind, y, o)
			for i, part := range end {
				ends[i] = append(ends[i], part)
			}
		}
		y = joined(outputs)
	}
	for _, parts := range ends {
		last = append(last, ops.Stack(0, parts...))
	}
	if l.lastStep {
		return joined(ends[0][len(l.Cells)-l.directions:]), last
	}
	return l.swapped(y), last
}

// String names the layer in errors and summaries: "LSTM 10→5".
func (l *Layer) String() string { return fmt.Sprintf("%v %d→%d", l.kind, l.in, l.hidden) }

// stateShape checks the settings and x, and returns the shape of each part of the state.
func (l *Layer) stateShape(x *nn.Node) []int {
	fail.UnlessMade(l.directions != 0, "rnn.NewLSTM or the like")
	if l.layers < 1 || l.layers > maxLayers {
		fail.With("it has %d layers, want at least 1 and at most %d", l.layers, maxLayers)
	}
	if len(l.Cells) != l.layers*l.directions {
		fail.With("it has %d cells, want %d", len(l.Cells), l.layers*l.directions)
	}
	ops.CheckRate(l.dropout)
	if l.dropout > 0 && l.layers == 1 {
		fail.With("dropout %v acts between layers, but there is only 1; add rnn.Layers, or use layers.Dropout on the output",
			l.dropout)
	}
	shape, axes, batch := graph.SpecOf(x).Shape, "steps batch", 1
	if l.batchFirst {
		axes, batch = "batch steps", 0
	}
	if len(shape) == 1 && shape[0] == l.in {
		return []int{len(l.Cells), l.hidden}
	}
	if len(shape) != 3 || shape[2] != l.in {
		fail.Shape.With("input has shape %v, want [%s %d], or [%d] for one step", shape, axes, l.in, l.in)
	}
	return []int{len(l.Cells), shape[batch], l.hidden}
}

// swapped converts between the user's layout and [steps, batch, features].
func (l *Layer) swapped(x *nn.Node) *nn.Node {
	if l.batchFirst {
		return ops.Permute(x, 1, 0, 2)
	}
	return x
}

// byCell divides a layer's state, which may be nil, into that of each cell.
func byCell(state []*nn.Node, cells int) [][]*nn.Node {
	states := make([][]*nn.Node, cells)
	for _, part := range state {
		for i, n := range ops.Unstack(part, 0) {
			states[i] = append(states[i], n)
		}
	}
	return states
}

// joined puts the directions side by side.
func joined(directions []*nn.Node) *nn.Node {
	if len(directions) == 1 {
		return directions[0]
	}
	return ops.Concat(-1, directions...)
}

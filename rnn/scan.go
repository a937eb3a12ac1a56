package rnn

import (
	"slices"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// Scan runs a cell over the first axis of [steps, batch, ...] and stacks its outputs the same
// way. The graph grows by one copy of the cell a step, so a [Layer] is faster where it will do.
// It has the parameter names of its cell.
type Scan struct {
	Cell Recurrent // gets [batch, ...] at each step
	// Reverse reads each sequence from its last step to its first. Outputs keep their positions.
	Reverse bool
}

// NewScan returns a forward scan.
func NewScan(cell Recurrent) *Scan { return &Scan{Cell: cell} }

// Params implements nn.Layer.
func (l *Scan) Params() []nn.NamedParam { return paramsOf(l.Cell) }

// Forward implements nn.Layer.
func (l *Scan) Forward(s *nn.Scope, x *nn.Node) (*nn.Node, error) {
	y, _, err := l.Run(s, x, nil, nil)
	return y, err
}

// Initial implements [Recurrent] with the cell's initial state.
func (l *Scan) Initial(s *nn.Scope, x *nn.Node) (_ []*nn.Node, err error) {
	defer fail.Locate(&err)
	stepsAndBatch(x)
	if c, ours := l.Cell.(*Cell); ours && c != nil && x.Dims() == 2 { // it would take the batch for its features
		fail.Shape.With("input has shape %v, want [steps batch %d]", graph.SpecOf(x).Shape, c.in)
	}
	return initial(s, l.Cell, ops.Select(x, 0, 0)), nil
}

// Step implements [Recurrent]: it is [Scan.Run] without lengths.
func (l *Scan) Step(s *nn.Scope, x *nn.Node, state []*nn.Node) (y *nn.Node, next []*nn.Node, err error) {
	return l.Run(s, x, state, nil)
}

// Run is as [Layer.Run]. With lengths, the first axis of the cell's output and of each part
// of its state must be the batch, and the cell must give finite values on the padding.
func (l *Scan) Run(s *nn.Scope, x *nn.Node, state []*nn.Node, lengths *nn.Node) (y *nn.Node, last []*nn.Node, err error) {
	defer fail.Locate(&err)
	steps, batch := stepsAndBatch(x)
	ops.CheckLengths(lengths, batch)
	y, last = runIn(s, l, x, state, lengths, batch, steps)
	return y, last, nil
}

func (l *Scan) run(s *nn.Scope, x *nn.Node, state []*nn.Node, lengths *nn.Node) (y *nn.Node, last []*nn.Node) {
	steps, _ := stepsAndBatch(x)
	if start := fail.Must(l.Initial(s, x)); len(state) == 0 {
		state = start
	}
	graph.Require(state...)
	inputs, outputs, active := ops.Unstack(x, 0), make([]*nn.Node, steps), activeMasks(s, lengths, steps)
	for t := range steps {
		if l.Reverse {
			t = steps - 1 - t
		}
		out, next := step(s, l.Cell, inputs[t], state)
		if active != nil {
			out = masked(active[t], out)
			idle := ops.Binary(kernel.Sub, graph.Scalar(active[t], 1), active[t])
			for i := range next {
				next[i] = ops.Binary(kernel.Add, masked(active[t], next[i]), masked(idle, state[i]))
			}
		}
		outputs[t], state = out, next
	}
	return ops.Stack(0, outputs...), state
}

// String names the layer in errors and summaries: "Scan of GRU cell 10→5".
func (l *Scan) String() string { return "Scan of " + describe(l.Cell) }

func stepsAndBatch(x *nn.Node) (steps, batch int) {
	shape := graph.SpecOf(x).Shape
	if len(shape) < 2 {
		fail.Shape.With("input has shape %v, want [steps batch ...]", shape)
	}
	if shape[0] == 0 {
		fail.Shape.With("input has shape %v, which is 0 steps; want at least 1", shape)
	}
	return shape[0], shape[1]
}

// activeMasks returns a [batch] for each step that is 1 where the step is within the sequence,
// or nil without lengths.
func activeMasks(s *nn.Scope, lengths *nn.Node, steps int) []*nn.Node {
	if lengths == nil {
		return nil
	}
	// Entry t starts as "the length is t+1", and sums to "the length is more than t".
	masks := ops.Unstack(graph.OneHot(lengths, steps+1, s.Dtype()), 1)[1:]
	for t := steps - 2; t >= 0; t-- {
		masks[t] = ops.Binary(kernel.Add, masks[t], masks[t+1])
	}
	return masks
}

// masked multiplies each sequence of x by its element of mask.
func masked(mask, x *nn.Node) *nn.Node {
	shape, batch := graph.SpecOf(x).Shape, mask.Shape()[0]
	if len(shape) == 0 || shape[0] != batch {
		fail.Shape.With("the cell returned shape %v; with lengths its first axis must be the batch, %d", shape, batch)
	}
	column := slices.Repeat([]int{1}, len(shape))
	column[0] = batch
	return ops.Binary(kernel.Mul, x, ops.Reshape(mask, column...))
}

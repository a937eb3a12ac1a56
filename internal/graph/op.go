// Package graph is the one adapter from kernels to Gorgonia. An op is described once,
// as an Op; Apply adds it to a graph and Eval runs it on values.
package graph

import (
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
)

// Node is a value in a graph.
type Node = gorgonia.Node

// Op is a computation whose input specs have been checked. It holds no memory and
// no state, so it may be applied again to inputs of the same specs.
type Op struct {
	Name  string
	Layer string // which layer applied it, for errors; nn.Scope sets it
	Out   []array.Spec

	// Run writes every output. An absent input is a zero Buffer. It must not allocate or
	// transfer: memory that it needs for a while is one more output, which nothing reads.
	Run func(b *kernel.Backend, out, in []kernel.Buffer) error

	// Grad returns the gradient of each input, nil where it is zero or not needed.
	// It may panic through Must. Without it the outputs count as constants.
	Grad func(b Backward) []*Node

	// Optional lists outputs that are worth skipping. Run gets a zero Buffer for each of
	// them that nothing reads, so none may be a result that users read from its node.
	Optional []int

	// InPlace lists inputs whose memory output 0 may take, if this is their last use.
	InPlace []int

	// View says that the only output equals input 0 from element ViewOffset on. A plan
	// then shares the memory and does not call Run.
	View       bool
	ViewOffset int

	// HostOnly says that Run touches memory itself, so a plan on a GPU refuses the op.
	HostOnly bool

	// Constant is the only output of an op without inputs, on the host.
	Constant *array.Array

	// Trait says what the op is to the others: a kernel.Activation, say.
	Trait any

	// Absorb returns one op that does the work of this one and of reader, which is the
	// only reader of output 0 and has it as input at; or nil. The new op's inputs are this
	// op's and then the reader's others. Its outputs start with the reader's.
	Absorb func(reader *Op, at int) *Op
}

// Backward is what an op's gradient is built from.
type Backward struct {
	In, Out []*Node
	Grad    []*Node // of each output; nil where it is zero, but not all are
	Need    []bool  // for each input
}

// Step is an op with its place in a graph.
type Step struct {
	Op      *Op
	In, Out []*Node     // absent inputs are nil
	Stock   gorgonia.Op // what Op wraps, if it is not one of ours
}

// Differentiable reports whether gradients flow from the step's outputs to input i.
func (s *Step) Differentiable(i int) bool {
	if stock, ok := s.Stock.(gorgonia.SDOp); ok {
		wrt := stock.DiffWRT(len(s.In))
		return i < len(wrt) && wrt[i]
	}
	return s.Op.Grad != nil && s.In[i] != nil && Varies(s.In[i], s.Out[:1])
}

// Varies reports whether n can have a gradient on account of results. Integers are indices or
// counts, and have none, unless a result is computed in their type.
func Varies(n *Node, results []*Node) bool {
	return !dtype.IsInteger(n.Dtype()) || slices.ContainsFunc(results, func(r *Node) bool { return r.Dtype() == n.Dtype() })
}

// Specs returns its arguments, for Op.Out.
func Specs(specs ...array.Spec) []array.Spec { return specs }

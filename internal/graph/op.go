// Package graph is the one adapter from kernels to Gorgonia. An op is described once,
// as an Op; Apply adds it to a graph and Eval runs it on values.
package graph

import (
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

// Node is a value in a graph.
type Node = gorgonia.Node

// Op is a computation: a small struct of attributes, checked against its operands when it was made.
// It holds no nodes, memory or state, so plans keep it and it may be applied again to inputs of the
// same specs. An op may also be a Differentiable, a MemoryUser, and an EmptyRunner or EmptyTaker.
type Op interface {
	// Name is for errors and listings.
	Name() string
	// Outputs returns the spec of each output. An absent input has the zero Spec. The result may share
	// memory with in, and neither changes afterwards.
	Outputs(in []array.Spec) []array.Spec
	// Run writes every output. An absent input is a zero Buffer. It must not allocate or
	// transfer: scratch memory is one more output, which nothing reads.
	Run(b *kernel.Backend, out, in []kernel.Buffer) error
}

// Differentiable is an op with a gradient. The outputs of any other op count as constants.
type Differentiable interface {
	// Grad returns the gradient of each input, nil where it is zero or not needed. It panics as Must does.
	Grad(b Backward) []*Node
}

// MemoryUser is an op whose Memory is not the zero one.
type MemoryUser interface{ Memory() Memory }

// Memory says what a plan may do with an op's buffers.
type Memory struct {
	// Optional lists outputs that are worth skipping. Run gets a zero Buffer for each of
	// them that nothing reads, so none may be a result that users read from its node.
	Optional []int

	// InPlace lists inputs whose memory output 0 may take, if this is their last use.
	InPlace []int

	// View says that the only output equals input 0 from element ViewOffset on. A plan
	// then shares the memory and does not call Run.
	View       bool
	ViewOffset int

	// HostOnly says that Run reads the buffers in Go, so a plan on a GPU refuses the op.
	HostOnly bool
}

// InPlace is the Memory of an op whose output 0 may overwrite any of the given inputs.
func InPlace(inputs ...int) Memory { return Memory{InPlace: inputs} }

func memoryOf(op Op) Memory {
	if user, ok := op.(MemoryUser); ok {
		return user.Memory()
	}
	return Memory{}
}

// LikeFirst is embedded in an op whose only output has the spec of input 0.
type LikeFirst struct{}

func (LikeFirst) Outputs(in []array.Spec) []array.Spec { return in[:1] }

// Alias is embedded in an op whose output has the elements of input 0. A plan shares the memory,
// and a TapeMachine copies it.
type Alias struct{}

func (Alias) Memory() Memory { return Memory{View: true} }
func (Alias) TakesEmpty()    {}

func (Alias) Run(b *kernel.Backend, out, in []kernel.Buffer) error { return CopyOp{}.Run(b, out, in) }

// Backward is what an op's gradient is built from.
type Backward struct {
	In, Out []*Node
	Grad    []*Node // of each output; nil where it is zero, but not all are
	Need    []bool  // for each input
}

// Step is an op with its place in a graph.
type Step struct {
	Op      Op
	Runs    Op           // Op, or what stands in for it if an operand is empty
	In, Out []*Node      // absent inputs are nil
	Specs   []array.Spec // of Out
	Memory
	Origin Origin
	Stock  gorgonia.Op // what Op wraps, if it is not one of ours
}

// Origin is who added a step, for errors at run time.
type Origin struct {
	Layer fmt.Stringer // or nil
	Place fail.Place   // known only where the op can fail on its data
}

// Explain puts the layer and the op's name before err, and the user's line after it.
func (o Origin) Explain(op Op, err error) error {
	if err = fmt.Errorf("%s: %w", op.Name(), o.Place.Mark(err)); o.Layer != nil {
		return fmt.Errorf("%v: %w", o.Layer, err)
	}
	return err
}

// Differentiable reports whether gradients flow from the step's outputs to input i.
func (s *Step) Differentiable(i int) bool {
	if stock, ok := s.Stock.(gorgonia.SDOp); ok {
		wrt := stock.DiffWRT(len(s.In))
		return i < len(wrt) && wrt[i]
	}
	_, hasGrad := s.Op.(Differentiable)
	return hasGrad && s.In[i] != nil && Varies(s.In[i], s.Out[:1])
}

// Varies reports whether n can have a gradient on account of results. Integers are indices or
// counts, and have none, unless a result is computed in their type. Bools never have one.
func Varies(n *Node, results []*Node) bool {
	if dtype.Is(n.Dtype(), dtype.Bool) {
		return false
	}
	return !dtype.IsInteger(n.Dtype()) || slices.ContainsFunc(results, func(r *Node) bool { return r.Dtype() == n.Dtype() })
}

// Specs returns its arguments, for Op.Outputs.
func Specs(specs ...array.Spec) []array.Spec { return specs }

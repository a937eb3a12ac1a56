package graph

import (
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

// An op whose outputs are all empty does not run. One that has other empty operands must be an
// EmptyRunner or an EmptyTaker, so no kernel meets an empty array by accident.

// EmptyTaker is an op whose Run takes empty operands as it does others.
type EmptyTaker interface{ TakesEmpty() }

// EmptyRunner is an op that has results even though some of its inputs or outputs are empty.
type EmptyRunner interface {
	// RunEmpty is Run for that case. No output overlaps an input.
	RunEmpty(b *kernel.Backend, out, in []kernel.Buffer) error
}

// ZeroIfEmpty is embedded in an op whose results are sums over nothing when an input is empty.
type ZeroIfEmpty struct{}

func (ZeroIfEmpty) RunEmpty(b *kernel.Backend, out, _ []kernel.Buffer) error {
	for _, dst := range out {
		if dst.IsZero() {
			continue
		}
		if err := kernel.Run(b, kernel.Fill{Dst: dst}); err != nil {
			return err
		}
	}
	return nil
}

// overEmpty runs in place of an op that has an empty operand. Without a runner it does nothing.
type overEmpty struct {
	Op
	runner EmptyRunner
}

func (op overEmpty) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	if op.runner == nil {
		return nil
	}
	return op.runner.RunEmpty(b, out, in)
}

// toRun returns what runs for op on operands of these specs, and how that uses memory. It panics as Must does.
func toRun(op Op, out, in []array.Spec) (Op, Memory) {
	memory, empty := memoryOf(op), slices.IndexFunc(in, array.Spec.IsEmpty)
	if empty < 0 && !slices.ContainsFunc(out, array.Spec.IsEmpty) {
		return op, memory
	}
	memory = Memory{Optional: memory.Optional, HostOnly: memory.HostOnly}
	if !slices.ContainsFunc(out, func(s array.Spec) bool { return !s.IsEmpty() }) {
		return overEmpty{Op: op}, memory
	}
	if _, ok := op.(EmptyTaker); ok {
		return op, memory
	}
	runner, ok := op.(EmptyRunner)
	if !ok {
		fail.Shape.With("%s cannot take an empty array, but its operands are %v and its results %v", op.Name(), present(in), out)
	}
	return overEmpty{op, runner}, memory
}

func present(specs []array.Spec) []array.Spec {
	return slices.DeleteFunc(slices.Clone(specs), array.Spec.IsZero)
}

// isEmpty reports whether n is there and has no elements.
func isEmpty(n *Node) bool { return sharedSpec(n).IsEmpty() }

// carriesNothing reports whether the gradients that a step is given, or those it is asked for, are all empty.
func (b Backward) carriesNothing() bool {
	if !slices.ContainsFunc(b.Grad, func(n *Node) bool { return n != nil && !isEmpty(n) }) {
		return true
	}
	for i, n := range b.In {
		if b.Need[i] && !isEmpty(n) {
			return false
		}
	}
	return true
}

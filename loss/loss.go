// Package loss has the costs that training lowers. A loss never broadcasts: a target
// whose shape differs from the output's is an error.
package loss

import (
	"gorgonia.org/gorgonia"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// Loss adds to a graph the cost of a model's output, given the target.
type Loss func(output, target *gorgonia.Node) (*gorgonia.Node, error)

// Reduction is how a loss combines its terms. Every loss takes one as an option.
type Reduction int

const (
	// Mean averages the terms. It is the default.
	Mean = Reduction(kernel.ReduceMean)
	// Sum adds them.
	Sum = Reduction(kernel.ReduceSum)
	// None returns them all.
	None = Reduction(kernel.ReduceNone)
)

// chosen returns the last of the reductions, or Mean.
func chosen(reductions []Reduction) Reduction {
	if len(reductions) == 0 {
		return Mean
	}
	r := reductions[len(reductions)-1]
	if r != Mean && r != Sum && r != None {
		fail.With("reduction %d is not loss.Mean, loss.Sum or loss.None", r)
	}
	return r
}

func (r Reduction) of(terms *ops.Node) *ops.Node {
	if r == None {
		return terms
	}
	return ops.Sum(terms, nil, r == Mean)
}

// formula is a Loss that panics as fail.Must does.
type formula func(output, target *ops.Node) *ops.Node

// define gives a loss the checks and error prefix that all share.
func define(name string, f formula) Loss {
	return func(output, target *ops.Node) (_ *ops.Node, err error) {
		defer fail.GuardOp(name, &err)
		graph.Require(output, target)
		return f(output, target), nil
	}
}

package nn

import (
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
)

// Number is a value that each run reads anew, with no new plan: a temperature, or the weight of a loss.
// A checkpoint holds those that training reads. Goroutines and models may share one.
type Number engine.Number

// NewNumber returns one with a first value, and a name for checkpoints.
func NewNumber(name string, value float64) *Number {
	n := engine.NewNumber(name)
	n.Set(value)
	return (*Number)(n)
}

// Set gives it a value for all later runs.
func (n *Number) Set(value float64) { (*engine.Number)(n).Set(value) }

// Value returns the present value.
func (n *Number) Value() float64 { return (*engine.Number)(n).Value() }

// Like returns the number as a node of rank 0, in the graph and the float type of x.
func (n *Number) Like(x *Node) (_ *Node, err error) {
	defer fail.GuardOp("number", &err)
	fail.UnlessMade(n != nil, "nn.NewNumber")
	return (*engine.Number)(n).Like(x), nil
}

package op

import (
	"gorgonia.org/gorgonia"

	"github.com/nn/nn/internal/ops"
)

// Dropout zeroes each element with probability rate, in [0, 1), and divides the rest by
// 1-rate. key picks the elements: take a new one for each use, from nn.Scope.Key in a
// layer or from [NewKey] in a graph of your own.
func Dropout(x *Node, rate float64, key *Node) (*Node, error) {
	return build("dropout", func() *Node { return ops.Dropout(x, rate, key) }, x, key)
}

// NewKey adds a source of randomness to g, which gives new numbers on each run.
func NewKey(g *gorgonia.ExprGraph, seed int64) (*Node, error) {
	return build("key", func() *Node { return ops.NewKey(g, seed) })
}

package ops

import (
	"sync/atomic"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// KeySpec is the type of a random key: a seed and a count of runs.
var KeySpec = array.Spec{Dtype: tensor.Int64, Shape: []int{2}}

// salt is the trait of a key that Salted made.
type salt uint64

// Salted returns a key whose random numbers are independent of those of key with another n.
func Salted(key *Node, n uint64) *Node {
	op := graph.ViewOp("key", KeySpec, 0)
	op.Trait = salt(n)
	return graph.Apply(op, key)
}

// SaltOf checks a key, and returns what a kernel needs besides its value.
func SaltOf(key *Node) uint64 {
	if got := graph.SpecOf(key); !got.Equal(KeySpec) {
		fail.With("key is %v, want %v", got, KeySpec)
	}
	var n salt
	if key.Op() != nil {
		n, _ = graph.StepOf(key).Op.Trait.(salt)
	}
	return uint64(n)
}

// NewKey adds a key that counts its own runs.
func NewKey(g *gorgonia.ExprGraph, seed int64) *Node {
	var runs atomic.Int64
	return graph.ApplyIn(g, &graph.Op{Name: "key", Out: graph.Specs(KeySpec), HostOnly: true,
		Run: func(_ *kernel.Backend, out, _ []kernel.Buffer) error {
			copy(kernel.Elems[int64](out[0]), []int64{seed, runs.Add(1) - 1})
			return nil
		}})[0]
}

// CheckRate refuses a dropout rate outside [0, 1).
func CheckRate(rate float64) {
	if !(rate >= 0 && rate < 1) {
		fail.With("rate is %v, want at least 0 and below 1", rate)
	}
}

// Dropout zeroes a share of the elements that key picks, and scales up the rest.
// The backward pass picks them again, so no mask is kept.
func Dropout(x *Node, rate float64, key *Node) *Node {
	CheckRate(rate)
	n := SaltOf(key)
	op := &graph.Op{Name: "dropout", Out: graph.Specs(graph.SpecOf(x)), InPlace: []int{0},
		Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
			return kernel.Run(b, kernel.Dropout{Y: out[0], X: in[0], Key: in[1], Salt: n, Rate: rate})
		}}
	op.Grad = func(b graph.Backward) []*Node { return []*Node{graph.Apply(op, b.Grad[0], b.In[1])} }
	return graph.Apply(op, x, key)
}

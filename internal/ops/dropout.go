package ops

import (
	"slices"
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

// SaltOp passes a key on. The ops that read it mix Salt into their random numbers.
type SaltOp struct {
	graph.LikeFirst
	graph.Alias
	Salt uint64
}

func (SaltOp) Name() string { return "key" }

// Salted returns a key whose random numbers are independent of those of key with another n.
func Salted(key *Node, n uint64) *Node { return graph.Apply(SaltOp{Salt: n}, key) }

// SaltOf checks a key, and returns what a kernel needs besides its value.
func SaltOf(key *Node) uint64 {
	if got := graph.SpecOf(key); !got.Equal(KeySpec) {
		graph.Mismatch(got, KeySpec).With("key is %v, want %v", got, KeySpec)
	}
	computed := false
	for _, s := range slices.Backward(graph.Steps([]*Node{key}, nil)) {
		op, salted := s.Op.(SaltOp)
		switch {
		case salted && computed: // the keys of a scope differ only in their salts, which are not in their values
			fail.With("key is computed from a key of the scope; pass the result of Scope.Key itself")
		case salted:
			return op.Salt
		}
		computed = computed || !s.View
	}
	return 0
}

// countingKeyOp is a key that counts its own runs, for graphs that have no model to do it.
type countingKeyOp struct {
	seed int64
	runs *atomic.Int64
}

// NewKey adds a key that counts its own runs.
func NewKey(g *gorgonia.ExprGraph, seed int64) *Node {
	return graph.ApplyIn(g, countingKeyOp{seed, new(atomic.Int64)})[0]
}

func (countingKeyOp) Name() string                      { return "key" }
func (countingKeyOp) Memory() graph.Memory              { return graph.Memory{HostOnly: true} }
func (countingKeyOp) Outputs([]array.Spec) []array.Spec { return graph.Specs(KeySpec) }

func (op countingKeyOp) Run(_ *kernel.Backend, out, _ []kernel.Buffer) error {
	copy(kernel.Elems[int64](out[0]), []int64{op.seed, op.runs.Add(1) - 1})
	return nil
}

// CheckRate refuses a dropout rate outside [0, 1).
func CheckRate(rate float64) {
	if !(rate >= 0 && rate < 1) {
		fail.With("rate is %v, want at least 0 and below 1", rate)
	}
}

// DropoutOp zeroes the share of input 0 that the key in input 1 picks, and scales up the rest.
// The backward pass picks them again, so no mask is kept.
type DropoutOp struct {
	graph.LikeFirst
	Rate float64
	Salt uint64
}

// Dropout applies a DropoutOp.
func Dropout(x *Node, rate float64, key *Node) *Node {
	CheckRate(rate)
	return graph.Apply(DropoutOp{Rate: rate, Salt: SaltOf(key)}, x, key)
}

func (DropoutOp) Name() string                     { return "dropout" }
func (DropoutOp) Memory() graph.Memory             { return graph.InPlace(0) }
func (op DropoutOp) Grad(b graph.Backward) []*Node { return graph.ApplyAll(op, b.Grad[0], b.In[1]) }

func (op DropoutOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.Dropout{Y: out[0], X: in[0], Key: in[1], Salt: op.Salt, Rate: op.Rate})
}

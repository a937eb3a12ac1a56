// Package attention has multi-head attention and the parts of a transformer. Sequences are
// [batch, steps, width], and parameters have PyTorch's names, shapes and first values.
//
// Memory grows with the length of a sequence and not with its square, in training too.
// Constructors never fail: nn.NewModel reports a bad size, and the first run a bad setting.
package attention

import (
	"github.com/nn/nn"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ops"
)

// Mask says which keys each query sees in [Attend], and how it weighs them. The zero Mask shows them all.
// A key is seen only if every field allows it, and a query that sees none gives zeros.
type Mask struct {
	// Causal hides the keys after a query's place. Query i stands at key i, unless AlignEnd or Offsets moves it.
	Causal bool
	// Lengths is [batch] integers from 0 to the number of keys, or nil. Keys and values past a
	// sequence's length are never read.
	Lengths *nn.Node
	// Dropout is the share of the weights to drop, in [0, 1). Above 0 it needs Key.
	Dropout float64
	// Key is the source of randomness, as op.Dropout takes it.
	Key *nn.Node
	// Starts is like Lengths, for padding on the left: it hides the keys before a sequence's start.
	Starts *nn.Node
	// Offsets is like Lengths, and puts query i of a sequence at key i + offset.
	Offsets *nn.Node
	// AlignEnd puts the last query at the last key, as when the queries are the newest steps.
	AlignEnd bool
	// Window, if above 0, hides the keys that are so many or more from a query's place.
	// With Causal, a query sees Window keys, its own included.
	Window int
	// Visible is nil, or bools or numbers that broadcast to [batch, heads, queries, keys]. False or 0 hides a key.
	Visible *nn.Node
	// Bias is nil, or floats that broadcast likewise, and is added to the scaled scores. -Inf hides a key.
	Bias *nn.Node
	// Groups is the number of heads of the keys and values, if they have fewer than the queries.
	// It must divide the heads, and each serves heads/Groups neighbouring ones.
	Groups int
	// Scale is the factor of the scores. 0 stands for 1/√depth.
	Scale float64
}

// Attend is scaled dot-product attention, in any Gorgonia graph. It cuts the last axis of
// query [batch, queries, heads·depth], key [batch, keys, groups·depth] and value [batch, keys, groups·valueDepth]
// into heads, and returns softmax(scale·query·keyᵀ + bias)·value of each, side by side:
// [batch, queries, heads·valueDepth]. It has first derivatives only, for the three and the bias.
func Attend(query, key, value *nn.Node, heads int, mask Mask) (_ *nn.Node, err error) {
	defer fail.GuardOp("attention", &err)
	graph.Require(query, key, value)
	return ops.Attention(mask).Apply(query, key, value, heads), nil
}

// Weights returns the share of each key in each output of [Attend], before dropout: [batch, heads, queries, keys].
// Unlike Attend, it takes memory for every score.
func Weights(query, key *nn.Node, heads int, mask Mask) (_ *nn.Node, err error) {
	defer fail.GuardOp("attention weights", &err)
	graph.Require(query, key)
	return ops.Attention(mask).Weights(query, key, heads), nil
}

// checkSequences returns the batch size and the number of steps.
func checkSequences(name string, x *nn.Node, width int) (batch, steps int) {
	batch, steps, _ = ops.Sequences(name, x, width)
	return batch, steps
}

// Package attention has multi-head attention and the parts of a transformer. Sequences are
// [batch, steps, width], and parameters have PyTorch's names, shapes and first values.
//
// Memory grows with the length of a sequence and not with its square, in training too.
// Constructors never fail: nn.NewModel reports a bad size, and the first run a bad setting.
package attention

import (
	"github.com/nn/nn"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ops"
)

// Mask says which keys each query sees in [Attend]. The zero Mask shows them all.
type Mask struct {
	// Causal shows query i only keys 0 to i.
	Causal bool
	// Lengths is [batch] integers from 0 to the number of keys, or nil. Keys and values past a
	// sequence's length are never read, and a sequence without any gives zeros.
	Lengths *nn.Node
	// Dropout is the share of the weights to drop, in [0, 1). Above 0 it needs Key.
	Dropout float64
	// Key is the source of randomness, as op.Dropout takes it.
	Key *nn.Node
}

// Attend is scaled dot-product attention, in any Gorgonia graph. It cuts the last axis of
// query [batch, queries, width] and of key and value [batch, keys, width] into heads, and returns
// softmax(query·keyᵀ/√(width/heads))·value of each, side by side: [batch, queries, width].
// It has first derivatives only.
func Attend(query, key, value *nn.Node, heads int, mask Mask) (_ *nn.Node, err error) {
	defer fail.GuardOp("attention", &err)
	graph.Require(query, key, value)
	ops.Lift(&query, &key, &value)
	shape := graph.SpecOf(query).Shape
	if len(shape) != 3 {
		fail.Shape.With("query has shape %v, want [batch steps width]", shape)
	}
	return attend(mask.geometry(query, key, value, shape[2], heads), mask, query, key, value), nil
}

// checkSequences returns the batch size and the number of steps.
func checkSequences(name string, x *nn.Node, width int) (batch, steps int) {
	if x == nil {
		fail.With("%s is nil", name)
	}
	shape := graph.SpecOf(x).Shape
	if len(shape) != 3 || shape[2] != width {
		fail.Shape.With("%s has shape %v, want [batch steps %d]", name, shape, width)
	}
	return shape[0], shape[1]
}

// geometry checks the mask and the operands.
func (m Mask) geometry(query, key, value *nn.Node, width, heads int) ops.AttentionOp {
	if heads < 1 || width%heads != 0 {
		fail.Shape.With("width %d does not divide into %d heads", width, heads)
	}
	batch, queries := checkSequences("query", query, width)
	keyBatch, keys := checkSequences("key", key, width)
	if valueBatch, values := checkSequences("value", value, width); keyBatch != batch || valueBatch != batch || values != keys {
		fail.Shape.With("query, key and value have shapes %v, %v and %v; all need one batch size, and the last two one length",
			graph.SpecOf(query).Shape, graph.SpecOf(key).Shape, graph.SpecOf(value).Shape)
	}
	ops.CheckLengths(m.Lengths, batch)
	g := ops.AttentionOp{Batch: batch, Heads: heads, Queries: queries, Keys: keys, Depth: width / heads,
		Causal: m.Causal, Rate: m.Dropout}
	ops.CheckRate(m.Dropout)
	if m.Dropout > 0 {
		if m.Key == nil {
			fail.With("dropout %v needs a Key", m.Dropout)
		}
		g.Salt = ops.SaltOf(m.Key)
	}
	return g
}

// attend applies the op. If key and value are nil, query holds all three side by side.
func attend(g ops.AttentionOp, m Mask, query, key, value *nn.Node) *nn.Node {
	like := graph.SpecOf(query)
	if !dtype.IsFloat(like.Dtype) {
		fail.Type.With("the operands have elements of type %v, want float32 or float64", like.Dtype)
	}
	if g.Rate == 0 {
		m.Key = nil
	}
	return graph.Apply(g, query, key, value, m.Lengths, m.Key)
}

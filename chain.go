package nn

import (
	"slices"
	"strconv"

	"github.com/nn/nn/internal/array"
)

// Sequential applies its layers in turn. Their parameters are named by position,
// as in PyTorch: "0.weight", "2.bias".
type Sequential struct {
	Layers []Layer // in order; with none, the input is the output
}

// Chain returns a [Sequential] of the layers.
func Chain(layers ...Layer) *Sequential { return &Sequential{slices.Clone(layers)} }

// Params implements [Layer].
func (c *Sequential) Params() []NamedParam {
	all := []NamedParam{} // not nil, which Model.Objective would take for all
	c.eachLeaf(nil, func(path []byte, l Layer) { all = append(all, Prefixed(string(path[1:]), l.Params())...) })
	return all
}

// eachLeaf visits the layers in c and in the chains within it, with paths such as ".0.2".
// Deep nesting then costs no more than the names themselves.
func (c *Sequential) eachLeaf(path []byte, visit func(path []byte, l Layer)) {
	for i, l := range c.Layers {
		inner := strconv.AppendInt(append(path, '.'), int64(i), 10)
		if chain, nested := l.(*Sequential); nested && chain != nil {
			chain.eachLeaf(inner, visit)
		} else if !array.IsNil(l) {
			visit(inner, l)
		}
	}
}

// clone copies c and the chains within it, which share their other layers.
func (c *Sequential) clone() *Sequential {
	copied := Chain(c.Layers...)
	for i, l := range copied.Layers {
		if chain, nested := l.(*Sequential); nested && chain != nil {
			copied.Layers[i] = chain.clone()
		}
	}
	return copied
}

// Forward implements [Layer].
func (c *Sequential) Forward(s *Scope, x *Node) (_ *Node, err error) {
	for i, l := range c.Layers {
		if x, err = s.Apply(strconv.Itoa(i), l, x); err != nil {
			return nil, err
		}
	}
	return x, nil
}

// String names the layer in errors and summaries: "Chain".
func (c *Sequential) String() string { return "Chain" }

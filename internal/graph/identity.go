package graph

import (
	"encoding/binary"
	"hash"
	"slices"

	"github.com/chewxy/hm"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
)

// identity is the part of gorgonia.Op that makes a node unique and keeps the machine
// from reusing its memory.
type identity struct {
	name     string
	serial   uint64
	spec     array.Spec
	operands []*Node
	node     *Node
}

func (id *identity) add(g *gorgonia.ExprGraph, op gorgonia.Op, name string, s array.Spec, children []*Node) *Node {
	*id = identity{name: name, serial: serial.Add(1), spec: s, operands: children}
	id.node = addNode(g, s, func(n *Node) {
		gorgonia.WithOp(op)(n)
		gorgonia.WithChildren(slices.Clone(children))(n)
	})
	return id.node
}

func (id *identity) Arity() int           { return len(id.operands) }
func (id *identity) CallsExtern() bool    { return false }
func (id *identity) OverwritesInput() int { return -1 }
func (id *identity) Hashcode() uint32     { return uint32(id.serial) }
func (id *identity) String() string       { return id.name }

// ReturnsPtr is also the only hook in the compiling of a TapeMachine. Gorgonia calls it before it
// assigns registers to the node's readers.
func (id *identity) ReturnsPtr() bool {
	protect(id.node)
	return false
}

func (id *identity) WriteHash(h hash.Hash) {
	h.Write(binary.LittleEndian.AppendUint64([]byte(id.name), id.serial))
}

func (id *identity) InferShape(...gorgonia.DimSizer) (tensor.Shape, error) {
	return slices.Clone(id.spec.Shape), nil
}

// Type is new on each call, because Gorgonia returns it to a pool.
func (id *identity) Type() hm.Type {
	if len(id.operands) == 0 {
		return nodeType(id.spec)
	}
	var types []hm.Type
	for _, n := range id.operands {
		types = append(types, nodeType(SpecOf(n)))
	}
	return hm.NewFnType(append(types, nodeType(id.spec))...)
}

// Package onnxfile reads an ONNX file, which it does not trust, into a graph whose names are resolved.
// It knows what no op means, but Constant. Its functions panic as fail.Must does.
package onnxfile

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/label"
	"github.com/nn/nn/internal/onnxpb"
)

// Unsupported is the kind of error for a valid model that needs something that we lack.
var Unsupported = &fail.Kind{Err: errors.New("unsupported ONNX model")}

// Model is a whole file.
type Model struct {
	Name, Producer string
	Opset          int // of the default domain
	Metadata       map[string]string

	Inputs, Outputs []*Value
	Named           map[string]*Value // the values of the outermost graph
}

// Value is an input, a stored tensor or the result of a node.
type Value struct {
	Name     string
	Type     *onnxpb.Type // as declared, or nil
	Producer *Node
	Readers  []*Node

	Tensor  array.Array // if it is stored
	Literal bool        // whether a Constant node stores it, and no initialiser

	// Lacks names the value's type, if we have none like it.
	Lacks string
}

// Node is one application of an op.
type Node struct {
	Name       string
	Op         string // outside the default domain, after its domain and a dot
	Opset      int
	In, Out    []*Value // nil where one is left out
	Attributes []*onnxpb.Attribute
	// Branches has the outputs of each attribute that is a graph.
	Branches []Branch
}

// Branch is a graph inside a node.
type Branch struct {
	Name    string
	Outputs []*Value
}

// Attribute returns nil if the node has none of that name.
func (n *Node) Attribute(name string) *onnxpb.Attribute { return find(n.Attributes, name) }

func find(attributes []*onnxpb.Attribute, name string) *onnxpb.Attribute {
	if i := slices.IndexFunc(attributes, func(a *onnxpb.Attribute) bool { return a.Name == name }); i >= 0 {
		return attributes[i]
	}
	return nil
}

// String names the node in errors.
func (n *Node) String() string { return fmt.Sprintf("node %s (%s)", Quote(n.Name), Plain(n.Op)) }

const longestName = 120

// Quote makes a name from a file fit for an error.
func Quote(name string) string { return strconv.Quote(label.Short(name, longestName)) }

// Plain is Quote without the marks.
func Plain(name string) string { return label.Short(name, longestName) }

// Needed returns the values that outputs depend on, in branches too, each after those that it is computed from.
func Needed(outputs []*Value) []*Value {
	var order []*Value
	finished := map[*Value]bool{}
	var visit func(*Value)
	visit = func(v *Value) {
		done, begun := finished[v]
		if v == nil || done {
			return
		}
		if begun {
			fail.With("the graph has a cycle: value %s depends on itself", Quote(v.Name))
		}
		finished[v] = false
		if n := v.Producer; n != nil {
			for _, in := range n.In {
				visit(in)
			}
			for _, b := range n.Branches {
				for _, out := range b.Outputs {
					visit(out)
				}
			}
		}
		finished[v], order = true, append(order, v)
	}
	for _, v := range outputs {
		visit(v)
	}
	return order
}

// Producers returns the nodes that compute values, each once.
func Producers(values []*Value) (nodes []*Node) {
	seen := map[*Node]bool{nil: true}
	for _, v := range values {
		if !seen[v.Producer] {
			seen[v.Producer], nodes = true, append(nodes, v.Producer)
		}
	}
	return nodes
}

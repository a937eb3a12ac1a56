package onnxfile

import (
	"slices"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/onnxpb"
)

type functionName struct{ domain, name, overload string }

func functionsOf(file *onnxpb.Model) map[functionName]*onnxpb.Function {
	functions := map[functionName]*onnxpb.Function{}
	for _, f := range file.Functions {
		functions[functionName{f.Domain, f.Name, f.Overload}] = f
	}
	return functions
}

// inline writes out the nodes of a function that n calls.
func (b *builder) inline(f *onnxpb.Function, n *Node, caller *scope) {
	if len(n.In) > len(f.Inputs) || len(n.Out) > len(f.Outputs) {
		fail.With("it has %d operands and %d results, but its function has %d and %d",
			len(n.In), len(n.Out), len(f.Inputs), len(f.Outputs))
	}
	b.count(0, len(f.Inputs)+len(f.Defaults)+len(f.Opsets))
	s := caller.inner()
	s.outer, s.opset, s.caller = nil, opsetOf(f.Opsets, caller.opset), slices.Concat(n.Attributes, f.Defaults)
	for i, name := range f.Inputs {
		if s.names[name] = nil; i < len(n.In) {
			s.names[name] = n.In[i]
		}
	}
	b.body(f.Nodes, s)
	for i, out := range n.Out {
		if out != nil {
			alias(n, out, s.lookUp(f.Outputs[i]))
		}
	}
}

// maxAttributes is far more than any op has.
const maxAttributes = 256

// resolve gives each reference among a node's attributes the caller's value, or drops it if there is none.
func (s *scope) resolve(attributes []*onnxpb.Attribute) (resolved []*onnxpb.Attribute) {
	if n := max(len(attributes), len(s.caller)); n > maxAttributes {
		fail.With("there are %d attributes; the limit is %d", n, maxAttributes)
	}
	for _, a := range attributes {
		if a.Reference == "" {
			resolved = append(resolved, a)
		} else if given := find(s.caller, a.Reference); given != nil {
			resolved = append(resolved, &onnxpb.Attribute{Name: a.Name, F: given.F, I: given.I, S: given.S, T: given.T,
				G: given.G, Floats: given.Floats, Ints: given.Ints, Strings: given.Strings, Kind: given.Kind})
		}
	}
	return resolved
}

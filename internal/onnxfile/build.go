package onnxfile

import (
	"cmp"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/onnxpb"
)

// builder resolves the names of a file's graphs.
type builder struct {
	folder        *folder
	functions     map[functionName]*onnxpb.Function
	constants     map[*onnxpb.Attribute]*Value // so that the calls of a function share its tensors
	nodes, values int
	room          int64 // the bytes that tensors inside the file may still take
}

// scope is the names of one graph, or of one call of a function.
type scope struct {
	names  map[string]*Value
	outer  *scope // whose names a branch may use
	opset  int
	depth  int
	caller []*onnxpb.Attribute // in a function, the call's attributes and then the defaults
}

func (s *scope) inner() *scope {
	if s.depth == maxNesting {
		fail.With("branches and functions are nested more than %d deep", maxNesting)
	}
	return &scope{names: map[string]*Value{}, outer: s, opset: s.opset, depth: s.depth + 1, caller: s.caller}
}

func (s *scope) define(v *Value) *Value {
	if _, twice := s.names[v.Name]; twice {
		fail.With("value %s is defined twice", Quote(v.Name))
	}
	s.names[v.Name] = v
	return v
}

// lookUp returns nil for an operand that is left out.
func (s *scope) lookUp(name string) *Value {
	if name == "" {
		return nil
	}
	for ; s != nil; s = s.outer {
		if v, found := s.names[name]; found {
			return v
		}
	}
	fail.With("value %s is read, but nothing defines it", Quote(name))
	return nil
}

func (b *builder) graph(g *onnxpb.Graph, s *scope) (inputs, outputs []*Value) {
	if len(g.SparseInitializers) > 0 {
		Unsupported.With("sparse initialisers are not supported")
	}
	b.count(0, len(g.Initializers)+len(g.Inputs)+len(g.Outputs))
	for _, t := range g.Initializers {
		b.store(s.define(&Value{Name: t.Name}), t)
	}
	for _, info := range g.Inputs {
		if v := s.names[info.Name]; v == nil || v.Type != nil { // old files list their initialisers here too
			inputs = append(inputs, s.define(&Value{Name: info.Name}))
			s.names[info.Name].declare(info.Type)
		}
	}
	b.body(g.Nodes, s)
	for _, info := range g.ValueInfos {
		if v := s.names[info.Name]; v != nil && v.Type == nil {
			v.Type = info.Type
		}
	}
	for _, info := range g.Outputs {
		v := s.lookUp(info.Name)
		if v == nil {
			fail.With("an output of graph %s has no name", Quote(g.Name))
		}
		if v.Producer != nil && s.names[info.Name] == v {
			v.declare(info.Type)
		}
		outputs = append(outputs, v)
	}
	return inputs, outputs
}

func (v *Value) declare(t *onnxpb.Type) {
	v.Type = cmp.Or(t, new(onnxpb.Type))
	switch element := t.GetTensor().GetElement(); {
	case t.GetSequence() != nil:
		v.Lacks = "sequences"
	case t.GetMap() != nil:
		v.Lacks = "maps"
	case t.GetOptional() != nil:
		v.Lacks = "optionals"
	case t.GetSparse() != nil:
		v.Lacks = "sparse tensors"
	case element != onnxpb.Element_UNDEFINED:
		v.Lacks = Lacks(element)
	}
}

// Lacks names an element type if we have none like it, and otherwise returns "".
func Lacks(e onnxpb.Element) string {
	if _, ok := e.Dtype(); ok {
		return ""
	}
	return "elements of type " + e.String()
}

func (b *builder) count(nodes, values int) {
	b.nodes, b.values = b.nodes+nodes, b.values+values
	if b.nodes > maxNodes || b.values > maxValues {
		fail.With("the model has more than %d nodes or %d operands, which are the limits", maxNodes, maxValues)
	}
}

// body defines all results first, so that the nodes may come in any order.
func (b *builder) body(nodes []*onnxpb.Node, s *scope) {
	for _, n := range nodes {
		b.count(1, len(n.Inputs)+len(n.Outputs)+len(n.Attributes))
		for _, name := range n.Outputs {
			if name != "" {
				s.define(&Value{Name: name})
			}
		}
	}
	for _, described := range nodes {
		n := &Node{Name: described.Name, Op: described.OpType, Opset: s.opset}
		if !isDefault(described.Domain) {
			n.Op = described.Domain + "." + n.Op
		}
		if n.Name == "" && len(described.Outputs) > 0 {
			n.Name = described.Outputs[0]
		}
		if err := fail.Try(func() { b.node(n, described, s) }); err != nil {
			fail.With("%v: %w", n, err)
		}
	}
}

func (b *builder) node(n *Node, described *onnxpb.Node, s *scope) {
	for _, name := range described.Inputs {
		n.In = append(n.In, s.lookUp(name))
	}
	for _, name := range described.Outputs {
		n.Out = append(n.Out, s.lookUp(name))
	}
	n.Attributes = s.resolve(described.Attributes)
	switch f := b.functions[functionName{described.Domain, described.OpType, described.Overload}]; {
	case f != nil:
		b.inline(f, n, s)
	case n.Op == "Constant":
		b.constant(n)
	default:
		for _, a := range n.Attributes {
			if a.G != nil {
				_, outputs := b.graph(a.G, s.inner())
				n.Branches = append(n.Branches, Branch{a.Name, outputs})
			}
		}
		b.countLinks(n)
		n.link()
	}
}

// countLinks counts all that a node reads for each of its further results, as a walk over the graph visits it.
func (b *builder) countLinks(n *Node) {
	read := len(n.In)
	for _, branch := range n.Branches {
		read += len(branch.Outputs)
	}
	for i := 1; i < len(n.Out); i++ {
		b.count(0, read)
	}
}

func (n *Node) link() {
	for _, v := range n.In {
		if v != nil {
			v.Readers = append(v.Readers, n)
		}
	}
	for _, v := range n.Out {
		if v != nil {
			v.Producer = n
		}
	}
}

// alias makes out another name for v.
func alias(n *Node, out, v *Value) {
	(&Node{Name: n.Name, Op: "Identity", Opset: n.Opset, In: []*Value{v}, Out: []*Value{out}}).link()
}

func (b *builder) constant(n *Node) {
	if len(n.Attributes) != 1 || len(n.Out) != 1 || n.Out[0] == nil {
		fail.With("it has %d attributes and %d results, want 1 of each", len(n.Attributes), len(n.Out))
	}
	a, v := n.Attributes[0], n.Out[0]
	if earlier := b.constants[a]; earlier != nil {
		alias(n, v, earlier)
		return
	}
	b.constants[a], v.Literal = v, true
	switch a.Name {
	case "value":
		b.store(v, a.T)
	case "value_float":
		b.store(v, &onnxpb.Tensor{Element: onnxpb.Element_FLOAT, FloatData: []float32{a.GetF()}})
	case "value_floats":
		b.store(v, &onnxpb.Tensor{Element: onnxpb.Element_FLOAT, FloatData: a.Floats, Dims: []int64{int64(len(a.Floats))}})
	case "value_int":
		b.store(v, &onnxpb.Tensor{Element: onnxpb.Element_INT64, Int64Data: []int64{a.GetI()}})
	case "value_ints":
		b.store(v, &onnxpb.Tensor{Element: onnxpb.Element_INT64, Int64Data: a.Ints, Dims: []int64{int64(len(a.Ints))}})
	default:
		v.Lacks = "Constant with " + Plain(a.Name)
	}
}

func (b *builder) store(v *Value, t *onnxpb.Tensor) {
	if t.GetElement() == onnxpb.Element_UNDEFINED {
		fail.With("tensor %s has no element type", Quote(v.Name))
	}
	if v.Lacks = Lacks(t.Element); v.Lacks != "" {
		return
	}
	if err := fail.Try(func() { v.Tensor = decode(t, b.folder) }); err != nil {
		fail.With("tensor %s: %w", Quote(v.Name), err)
	}
	if t.Location == onnxpb.Tensor_EXTERNAL {
		return
	}
	if b.room -= int64(len(v.Tensor.Buffer.Bytes())); b.room < 0 {
		fail.With("with functions written out, the tensors take over %d bytes more than the file holds", maxRepeatedBytes)
	}
}

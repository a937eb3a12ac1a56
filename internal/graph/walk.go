package graph

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"gorgonia.org/gorgonia"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

// Steps returns the steps that compute roots, each after those it reads.
// It stops at leaves and at the nodes in given.
func Steps(roots, given []*Node) []*Step {
	var steps []*Step
	done := map[*Node]bool{nil: true}
	for _, n := range given {
		done[n] = true
	}
	var visit func(*Node)
	visit = func(n *Node) {
		if done[n] || n.Op() == nil {
			return
		}
		s := StepOf(n)
		for _, out := range s.Out {
			done[out] = true
		}
		for _, in := range s.In {
			visit(in)
		}
		steps = append(steps, s)
	}
	for _, n := range roots {
		visit(n)
	}
	return steps
}

// StepOf returns the step that computes n, which is not a leaf.
func StepOf(n *Node) *Step {
	switch op := n.Op().(type) {
	case *adapter:
		return &op.Step
	case *part:
		return &op.whole.Step
	}
	return stockStep(n)
}

// Label names the layer of each of our ops among nodes, before any name that it has.
func Label(nodes []*Node, layer string) {
	seen := map[*Op]bool{}
	for _, n := range nodes {
		if a, ok := n.Op().(*adapter); ok && !seen[a.Op] {
			seen[a.Op] = true
			a.Op.Layer = strings.TrimSuffix(layer+": "+a.Op.Layer, ": ")
		}
	}
}

// stockStep describes a node of one of Gorgonia's ops, or a user's.
func stockStep(n *Node) *Step {
	stock := n.Op()
	s := &Step{Out: []*Node{n}}
	if n.Graph() != nil {
		for children := n.Graph().From(n.ID()); children.Next(); {
			s.In = append(s.In, children.Node().(*Node))
		}
	}
	if _, constant := stock.(gorgonia.Valuer); constant && len(s.In) == 0 {
		s.Op = constantOp(fail.Must(fail.Must(array.Of(n.Value())).CopyTo(array.Host)))
		return s
	}
	specs := make([]array.Spec, len(s.In))
	for i, in := range s.In {
		specs[i] = SpecOf(in)
	}
	s.Stock = stock
	s.Op = &Op{Name: stock.String(), Out: Specs(SpecOf(n)), HostOnly: true,
		Run: func(_ *kernel.Backend, out, in []kernel.Buffer) error { return runStock(stock, specs, out[0], in) },
		Grad: func(b Backward) []*Node {
			sd, ok := stock.(gorgonia.SDOp)
			if !ok {
				fail.With("the op has no gradient")
			}
			return fail.Must(sd.SymDiff(slices.Clone(b.In), b.Out[0], b.Grad[0]))
		}}
	return s
}

// StockState is held while a plan runs stock ops, some of which keep state between their passes.
var StockState sync.Mutex

// runStock gives the op headers of its own and copies its result, which may alias them.
func runStock(op gorgonia.Op, specs []array.Spec, out kernel.Buffer, in []kernel.Buffer) error {
	values := make([]gorgonia.Value, len(in))
	for i, s := range specs {
		values[i] = TapeValue(array.Array{Spec: s, Backend: array.Host, Buffer: in[i]})
	}
	v, err := op.Do(values...)
	if err != nil {
		return err
	}
	result, err := array.Of(v)
	if err != nil {
		return err
	}
	if result.Dtype != out.Dtype || result.Len() != out.Len {
		return fmt.Errorf("the op returned %v, but declared %d elements of %v", result.Spec, out.Len, out.Dtype.Type)
	}
	return array.Host.Upload(out, result.Buffer)
}

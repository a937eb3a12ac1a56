package graph

import "fmt"

// Steps returns the steps that compute roots, each after those it reads.
// It stops at leaves and at the nodes in given.
func Steps(roots, given []*Node) []*Step {
	return StepsThrough(func(n *Node) *Node { return n }, roots, given)
}

// StepsThrough is Steps for a graph in which each node stands for its replacement.
func StepsThrough(replacement func(*Node) *Node, roots, given []*Node) []*Step {
	var steps []*Step
	done := make(map[*Node]bool, 2*len(given)+len(roots))
	done[nil] = true
	for _, n := range given {
		done[n] = true
	}
	var visit func(*Node)
	visit = func(n *Node) {
		n = replacement(n)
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
	if s := OwnStep(n); s != nil {
		return s
	}
	return stockStep(n)
}

// OwnStep returns the step that computes n, or nil for a leaf or a stock op.
func OwnStep(n *Node) *Step {
	switch op := n.Op().(type) {
	case *adapter:
		return &op.Step
	case *part:
		return &op.whole.Step
	}
	return nil
}

// MadeBy returns the op and the step whose output 0 is n, if the op is a T and not a stock one.
// Otherwise, and for a nil node, the step is nil.
func MadeBy[T any](n *Node) (op T, _ *Step) {
	if n == nil {
		return op, nil
	}
	if s := OwnStep(n); s != nil && s.Out[0] == n {
		if op, ok := s.Op.(T); ok {
			return op, s
		}
	}
	return op, nil
}

// Label sets the layer of each of our steps among nodes.
func Label(nodes []*Node, layer fmt.Stringer) {
	for _, n := range nodes {
		if a, ok := n.Op().(*adapter); ok {
			a.Origin.Layer = layer
		}
	}
}

// IsStock reports whether n is computed by an op that is not ours.
func IsStock(n *Node) bool { return n.Op() != nil && OwnStep(n) == nil }

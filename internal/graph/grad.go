package graph

import (
	"fmt"
	"slices"

	"github.com/nn/nn/internal/fail"
)

// Backpropagate returns the gradient of each node of wrt, given those of outputs. It is nil
// for a nil node, and where no output depends on the node. Unlike Gorgonia's, it may be called many times on one
// graph, builds only what wrt needs, and sums with an op that takes any element type.
// It panics as Must does.
func Backpropagate(outputs, seeds, wrt []*Node) []*Node {
	return BackpropagateEach(outputs, seeds, wrt, func(*Step) {})
}

// BackpropagateEach is Backpropagate, and calls after once it has added the nodes for a step.
func BackpropagateEach(outputs, seeds, wrt []*Node, after func(*Step)) []*Node {
	steps := Steps(outputs, nil)
	varies := map[*Node]bool{}
	for _, n := range wrt {
		varies[n] = n != nil
	}
	need := make([][]bool, len(steps))
	for at, s := range steps {
		need[at] = make([]bool, len(s.In))
		for i, in := range s.In {
			need[at][i] = varies[in] && s.Differentiable(i)
		}
		for _, out := range s.Out {
			varies[out] = varies[out] || slices.Contains(need[at], true) && Varies(out, outputs)
		}
	}

	grads := map[*Node]*Node{}
	add := func(n, grad *Node) {
		grad = fitted(grad, n)
		if grads[n] != nil {
			grad = accumulate(grads[n], grad)
		}
		grads[n] = grad
	}
	lookUp := func(nodes []*Node) []*Node {
		found := make([]*Node, len(nodes))
		for i, n := range nodes {
			found[i] = grads[n]
		}
		return found
	}
	for i, n := range outputs {
		if seeds[i] != nil {
			add(n, seeds[i])
		}
	}
	for at, s := range slices.Backward(steps) {
		b := Backward{In: s.In, Out: s.Out, Grad: lookUp(s.Out), Need: need[at]}
		if !slices.Contains(b.Need, true) || !slices.ContainsFunc(b.Grad, func(n *Node) bool { return n != nil }) {
			continue
		}
		for i, grad := range fail.Must(s.guardedBackward(b)) {
			if grad != nil && b.Need[i] {
				add(s.In[i], grad)
			}
		}
		after(s)
	}
	return lookUp(wrt)
}

func (s *Step) guardedBackward(b Backward) (_ []*Node, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("gradient of %s: %w", s.Op.Name(), err)
		}
	}()
	defer fail.Recover(&err)
	return s.backward(b), nil
}

// backward returns one gradient, or nil, for each input.
func (s *Step) backward(b Backward) []*Node {
	grads := make([]*Node, len(s.In))
	if !b.carriesNothing() {
		copy(grads, s.Op.(Differentiable).Grad(b))
		return grads
	}
	for i, n := range s.In {
		if b.Need[i] {
			grads[i] = Full(s.Out[0].Graph(), SpecOf(n), 0)
		}
	}
	return grads
}

// fitted returns grad in the exact shape of n. Stock ops confuse (3), (3,1) and (1,3).
func fitted(grad, n *Node) *Node {
	got, want := SpecOf(grad), SpecOf(n)
	switch {
	case got.Dtype != want.Dtype || got.Len() != want.Len():
		Mismatch(got, want).With("a value of type %v was given a gradient of type %v", want, got)
	case grad.Graph() == nil:
		return ApplyIn(n.Graph(), ReshapeOp{Shape: want.Shape}, grad)[0]
	case !got.Equal(want):
		return Reshape(grad, want.Shape)
	}
	return grad
}

// FirstOrderOnly is embedded in an op of a backward pass that has no gradient of its own.
// Without any Grad, a second derivative would silently be zero.
type FirstOrderOnly struct{}

func (FirstOrderOnly) Grad(Backward) []*Node {
	fail.With("second derivatives are not supported")
	return nil
}

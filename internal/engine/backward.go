package engine

import (
	"slices"

	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ops"
)

// gradientCall is the arguments and results of a call of Gradients.
type gradientCall struct{ outputs, seeds, wrt, grads []*Node }

// Gradients returns the gradient of each node of wrt, given those of outputs, after fusion.
func (s *Scope) Gradients(outputs, outputGrads, wrt []*Node) []*Node {
	if slices.ContainsFunc(wrt, func(n *Node) bool { return n.Op() != nil }) {
		// A fused backward pass reads other inner nodes than the user's ops would, or none.
		s.fused = s.fused.Undone()
		s.retakeUnfused(outputs, map[*gradientCall]bool{})
	}
	grads := ops.Gradients(s.Fuse(outputs, wrt...), outputGrads, s.fused.Of(wrt))
	for i, n := range grads {
		grads[i] = graph.Identity(n) // a node of its own, which a later call may replace
	}
	s.taken = append(s.taken,
		&gradientCall{slices.Clone(outputs), slices.Clone(outputGrads), slices.Clone(wrt), slices.Clone(grads)})
	return grads
}

// retakeUnfused replaces the gradients that roots depend on with ones taken before any fusion.
func (s *Scope) retakeUnfused(roots []*Node, done map[*gradientCall]bool) {
	read := map[*Node]bool{}
	for _, step := range graph.Steps(roots, nil) {
		read[step.Out[0]] = true
	}
	for _, p := range s.taken {
		if done[p] || !slices.ContainsFunc(p.grads, func(n *Node) bool { return read[n] }) {
			continue
		}
		done[p] = true
		given := slices.Concat(p.outputs, p.seeds)
		s.retakeUnfused(given, done)
		given = s.Fuse(given, s.graph.AllNodes()...)
		for i, n := range ops.Gradients(given[:len(p.outputs)], given[len(p.outputs):], s.fused.Of(p.wrt)) {
			s.fused[p.grads[i]] = graph.Identity(n)
		}
	}
}

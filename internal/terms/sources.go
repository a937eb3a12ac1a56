package terms

import (
	"cmp"
	"math"
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/plan"
)

// source is the most changeable thing that a node is computed from.
type source int

const (
	constants source = iota
	settings         // parameters, random keys, and single numbers in the batch
	samples
)

// sources holds what is known of each node under a loss.
type sources struct {
	of     map[*Node]source
	trains map[*Node]bool // whether gradients flow from it to a parameter
	batch  []*Node
}

func findSources(t Trace) sources {
	s := sources{map[*Node]source{}, map[*Node]bool{}, nil}
	rows := t.samples()
	for _, n := range t.Batch {
		stored, spec := graph.Operand(n)
		if s.of[n] = samples; spec.Rank() == 0 || spec.Len() == 1 && spec.Classes == 0 && rows > 1 {
			s.of[n] = settings
		}
		s.of[stored], s.batch = s.of[n], append(s.batch, n, stored)
	}
	for _, step := range graph.Steps([]*Node{t.Loss}, s.batch) {
		from, trains := constants, false
		if step.Stock != nil && len(step.In) == 0 { // it may be random
			from = settings
		}
		for i, in := range step.In {
			if in != nil && in.Op() == nil && s.of[in] == constants {
				s.of[in], s.trains[in] = settings, true
			}
			from, trains = max(from, s.of[in]), trains || s.trains[in] && step.Differentiable(i)
		}
		for _, out := range step.Out {
			s.of[out], s.trains[out] = from, trains
		}
	}
	return s
}

func (s sources) isLeaf(n *Node) bool { return n.Op() == nil || slices.Contains(s.batch, n) }

// besideConstant returns a and b with the constant second, or nils if neither is one.
func (s sources) besideConstant(a, b *Node) (other, constant *Node) {
	switch {
	case s.of[a] == constants:
		return b, a
	case s.of[b] == constants:
		return a, b
	}
	return nil, nil
}

// typicalValue computes a node of constants, and returns its element of the largest size.
func typicalValue(n *Node) float64 {
	value := fail.Must(array.New(array.Host, graph.SpecOf(n)))
	p := plan.Compile(nil, []*Node{n}, plan.Options{Backend: array.Host})
	fail.Check(p.Run(new(plan.Frame), []kernel.Buffer{value.Buffer}, nil, kernel.Buffer{}))
	return slices.MaxFunc(append(fail.Must(value.Floats()), 0), func(a, b float64) int { return cmp.Compare(math.Abs(a), math.Abs(b)) })
}

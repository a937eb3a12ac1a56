package nn

import (
	"bytes"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"

	"gorgonia.org/gorgonia"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/plan"
)

// building is held while any model builds a graph, because Gorgonia shares state between graphs.
var building sync.Mutex

// lockBuilding takes that lock: defer lockBuilding().Unlock(). It fails where it would wait for
// its own goroutine, and with it stop every model.
func lockBuilding() *sync.Mutex {
	if !building.TryLock() {
		if bytes.Contains(debug.Stack(), []byte("nn.(*Model).trace(")) {
			fail.With("a model cannot be used while a graph is being built; apply its layers instead, or run it beforehand")
		}
		building.Lock()
	}
	return &building
}

// underConstruction is the graph whose layers are being called.
var underConstruction atomic.Pointer[gorgonia.ExprGraph]

// compiled is a plan with its ties to the model. The plan's inputs are the caller's and then
// one for each fetch. Its outputs are the caller's results and then one for each commit.
type compiled struct {
	plan         *plan.Plan
	fetches      []func() array.Array
	commits      []commit
	results      int
	random       bool
	changesModel bool

	// Of an objective:
	forms    []form // of each parameter's gradient
	resultOf []int  // and the first result that holds it
	figures  []int  // the length of each part of result 0
	updates  []bool // whether the run updates each of the model's parameters
}

func (m *Model) compile(mode Mode, in []array.Array, f Func) *compiled {
	defer lockBuilding().Unlock()
	s, outputs := m.trace(mode, in, f)
	return s.compile(s.fuse(outputs))
}

// trace calls f on a new graph, with an input for the spec of each array.
func (m *Model) trace(mode Mode, in []array.Array, f Func) (*Scope, []*Node) {
	if f == nil || mode != Training && mode != Evaluation {
		fail.With("the function is nil, or mode %d is neither nn.Training nor nn.Evaluation", mode)
	}
	s := &Scope{model: m, mode: mode, graph: gorgonia.NewGraph(), fused: plan.Rewrite{},
		params: map[*Param]*Node{}, carried: map[*State]*carriedNodes{}}
	underConstruction.Store(s.graph)
	defer underConstruction.Store(nil)
	nodes := make([]*Node, len(in))
	s.inputs = make([]*Node, len(in))
	for i, a := range in {
		nodes[i], s.inputs[i] = graph.Input(s.graph, "input", a.Spec, m.dtype)
	}
	outputs := fail.Must(f(s, nodes))
	if len(outputs) == 0 {
		fail.With("the model returned no outputs")
	}
	for i, n := range outputs {
		if n == nil || n.Graph() != s.graph {
			fail.With("output %d is nil or belongs to another graph", i)
		}
	}
	return s, outputs
}

// compile plans results, which have been fused, and what the scope commits.
func (s *Scope) compile(results []*Node) *compiled {
	c := &compiled{results: len(results), random: s.key != nil, changesModel: s.key != nil || len(s.writes)+len(s.carried) > 0}
	leaves := slices.Clone(s.inputs)
	for _, r := range s.reads {
		leaves, c.fetches = append(leaves, r.leaf), append(c.fetches, r.fetch)
	}
	for _, w := range s.writes {
		c.commits = append(c.commits, w.commit)
	}
	c.plan = s.plan(leaves, slices.Concat(results, s.fused.Of(s.written())))
	return c
}

func (s *Scope) plan(inputs, outputs []*Node) *plan.Plan {
	return plan.Compile(inputs, outputs, plan.Options{Backend: s.model.backend, Training: s.Training(), Gradients: s.gradients})
}

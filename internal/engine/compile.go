package engine

import (
	"reflect"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"gorgonia.org/gorgonia"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/plan"
)

// Compiled is a plan with its ties to the model. The plan's inputs are the caller's and then
// one for each fetch and number. Its outputs are the caller's results and then one for each commit.
type Compiled struct {
	Plan    *plan.Plan
	Outputs int // how many are the caller's
	// Layout is how the caller reads the results.
	Layout any

	fetches      []func() array.Array
	numbers      []numberRead
	source       *source // nil unless it is checked
	commits      []commit
	assumed      []assumption
	random       bool
	changesModel bool
}

// Updates reports whether a run gives a statistic new values.
func (c *Compiled) Updates(p *Param) bool { return p.Statistic && c.commitOf(p) >= 0 }

func (c *Compiled) commitOf(p *Param) int {
	return slices.IndexFunc(c.commits, func(kept commit) bool { return kept.to == &p.value })
}

// Tracer builds the graphs of one function. Its zero value is ready to use.
type Tracer struct {
	// onlyOurs says, for each mode, that the last graph had none of Gorgonia's own ops.
	onlyOurs [2]bool
}

// stockBuilding is held while a graph that may have stock ops is built, as those share state between graphs.
var stockBuilding sync.Mutex

// Compile plans the outputs of f for inputs like in.
func (m *Model) Compile(t *Tracer, mode Mode, in []array.Array, f Func) *Compiled {
	var s *Scope
	var outputs []*Node
	m.building(t, mode, func() *Scope {
		s, outputs = m.trace(mode, array.SpecsOf(in), given(in, f))
		outputs = s.Fuse(outputs)
		return s
	})
	return s.compile(outputs)
}

// building calls build, which adds to the graph of the scope that it returns, under the locks that this needs.
func (m *Model) building(t *Tracer, mode Mode, build func() *Scope) {
	if mode != Training && mode != Evaluation {
		fail.With("mode %d is neither nn.Training nor nn.Evaluation", mode)
	}
	defer m.lockTracing().Unlock()
	if !t.onlyOurs[mode] {
		stockBuilding.Lock()
		defer stockBuilding.Unlock()
	}
	m.dropStalePlans()
	defer m.settings.noteScratch(m)
	t.onlyOurs[mode] = !slices.ContainsFunc(build().graph.AllNodes(), graph.IsStock)
}

// lockTracing is used as defer m.lockTracing().Unlock().
func (m *Model) lockTracing() *sync.Mutex {
	refuseWhileTracing()
	m.tracing.Lock()
	return m.tracing
}

// callLayers is on the stack of any goroutine that is building a model's graph.
//
//go:noinline
func callLayers(f Func, s *Scope, inputs []*Node) []*Node { return fail.Must(f(s, inputs)) }

// refuseWhileTracing fails where a layer uses a model, and so might wait for a lock that its own goroutine holds.
func refuseWhileTracing() {
	if graphsInProgress.Load() == 0 {
		return
	}
	marker := reflect.ValueOf(callLayers).Pointer()
	var stack [64]uintptr
	for skip, n := 2, len(stack); n == len(stack); skip += n {
		n = runtime.Callers(skip, stack[:])
		if slices.ContainsFunc(stack[:n], func(pc uintptr) bool { return runtime.FuncForPC(pc-1).Entry() == marker }) {
			fail.With("a model cannot be used while a graph is being built; apply its layers instead, or run it beforehand")
		}
	}
}

var (
	graphsInProgress atomic.Int64
	unfinished       sync.Map // the scope of each of those graphs
)

// trace calls f on a new graph, with an input for each spec.
func (m *Model) trace(mode Mode, in []array.Spec, f Func) (*Scope, []*Node) {
	if f == nil {
		fail.With("the function is nil")
	}
	s := &Scope{model: m, mode: mode, graph: gorgonia.NewGraph(), fused: plan.Rewrite{},
		params: map[*Param]*Node{}, carried: map[*State]*carriedNodes{}}
	graphsInProgress.Add(1)
	unfinished.Store(s.graph, s)
	defer graphsInProgress.Add(-1)
	defer unfinished.Delete(s.graph)
	nodes := make([]*Node, len(in))
	s.inputs = make([]*Node, len(in))
	for i, spec := range in {
		nodes[i], s.inputs[i] = graph.Input(s.graph, "input", spec, m.dtype)
	}
	outputs := callLayers(f, s, nodes)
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

// Retrace calls f on a graph that never runs, with the scope's model and mode and inputs of other specs.
func (s *Scope) Retrace(in []array.Spec, f Func) { s.model.trace(s.mode, in, given(s.values, f)) }

// compile plans results, which have been fused, and what the scope commits.
func (s *Scope) compile(results []*Node) *Compiled {
	outputs := s.lowered(slices.Concat(results, s.fused.Of(s.written())))
	c := &Compiled{Outputs: len(results), random: s.key != nil, changesModel: s.key != nil || len(s.writes) > 0 || s.carries}
	c.assumed = s.assumed
	c.numbers, c.source = s.numbers, s.source
	for _, r := range s.reads {
		c.fetches = append(c.fetches, r.fetch)
	}
	for _, w := range s.writes {
		c.commits = append(c.commits, w.commit)
	}
	leaves := s.leaves()
	if s.stream != nil {
		leaves = slices.Concat(s.leaves(), s.stream.readLeaves, s.stream.cacheLeaves)
	}
	c.Plan = s.plan(leaves, outputs)
	return c
}

// leaves returns the inputs of the scope's plan, but for those of a stream.
func (s *Scope) leaves() []*Node {
	leaves := slices.Clone(s.inputs)
	for _, r := range s.reads {
		leaves = append(leaves, r.leaf)
	}
	return append(leaves, s.numberLeaves...)
}

func (s *Scope) plan(inputs, outputs []*Node) *plan.Plan {
	options := plan.Options{Backend: s.model.backend, Training: s.mode == Training, Gradients: s.gradients,
		Study: s.study, Rounds: s.model.rounds(), Halves: s.halves()}
	if s.stream != nil {
		options.Growing = len(s.stream.cacheLeaves)
	}
	return plan.Compile(inputs, outputs, options)
}

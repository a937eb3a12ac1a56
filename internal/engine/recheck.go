package engine

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
)

// Nothing can watch a captured or a global variable. So a plan keeps a digest of the user's part of its graph,
// which is built again now and then to see that it still comes out the same.

// source is that part.
type source struct {
	f      Func
	mode   Mode
	in     []array.Spec
	digest graph.Digest

	runs    atomic.Uint64 // in training
	suspect atomic.Bool   // since another plan proved stale
}

// A plan for training is checked at each power of two from firstRecheck runs to recheckEvery, and then that often.
const firstRecheck, recheckEvery = 16, 4096

// Checked returns f, for a plan that fails once f is found to build another graph.
func Checked(f Func) Func {
	if f == nil {
		return nil
	}
	return func(s *Scope, inputs []*Node) ([]*Node, error) {
		outputs, err := f(s, inputs)
		if err == nil {
			s.Check(outputs, f)
		}
		return outputs, err
	}
}

// Check is Checked for outputs that f has just made, or would have.
func (s *Scope) Check(outputs []*Node, f Func) {
	s.source = &source{f: f, mode: s.mode, in: array.SpecsOf(s.values), digest: graph.DigestOf(s.stepsTo(outputs))}
	for i := range s.source.in { // the caller may reshape its arrays
		s.source.in[i].Shape = slices.Clone(s.source.in[i].Shape)
	}
}

func (s *Scope) stepsTo(outputs []*Node) []*graph.Step {
	return graph.Steps(slices.Concat(outputs, s.written()), nil)
}

// change builds the graph again, and says what differs, or else "".
func (m *Model) change(from *source, f Func) (what string) {
	m.Sketch(from.mode, from.in, func(s *Scope, inputs []*Node) ([]*Node, error) {
		outputs := fail.Must(f(s, inputs))
		steps := s.stepsTo(outputs)
		if step := from.digest.FirstNew(steps); step != nil {
			what = step.Origin.Explain(step.Op, errors.New("this op is new or has other numbers")).Error()
		} else if len(steps) != len(from.digest) {
			what = fmt.Sprintf("it has %d ops in place of %d", len(steps), len(from.digest))
		}
		return outputs, nil
	})
	return what
}

// recheck comes before each run of a plan.
func (m *Model) recheck(c *Compiled, in []array.Array) {
	from := c.source
	if from == nil || !from.due() {
		return
	}
	if what := m.change(from, given(in, from.f)); what != "" {
		m.plans.clear()
		fail.With("the graph for these inputs has changed since it was compiled (%s), so earlier runs may have used stale "+
			"values: it reads a Go variable that has changed; use an nn.Number or an exported field of the layer, "+
			"or call Model.Trim after each change", what)
	}
	from.suspect.Store(false)
}

func (s *source) due() bool {
	if s.suspect.Load() || s.mode != Training {
		return s.suspect.Load()
	}
	runs := s.runs.Add(1)
	return runs >= firstRecheck && runs&(runs-1) == 0 || runs%recheckEvery == 0
}

// recheckLatest comes before a compile, which would see new values that older plans do not.
// A variable may also follow the shape of the inputs, so each plan is judged only when it is next wanted.
func (m *Model) recheckLatest() {
	latest := m.plans.sources(1)
	if len(latest) == 0 || latest[0].suspect.Load() {
		return
	}
	var what string
	err := fail.Try(func() { what = m.change(latest[0], latest[0].f) })
	if err != nil || what != "" {
		for _, s := range m.plans.sources(-1) {
			s.suspect.Store(true)
		}
	}
}

// sources returns those of the n latest plans that have one, or of all if n is negative.
func (c *planCache) sources(n int) (all []*source) {
	c.Lock()
	defer c.Unlock()
	for e := c.recent.Front(); e != nil && len(all) != n; e = e.Next() {
		if compiled := e.Value.(*planEntry).compiled; compiled.source != nil && (n < 0 || compiled.assumed == nil) {
			all = append(all, compiled.source)
		}
	}
	return all
}

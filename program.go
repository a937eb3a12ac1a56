package nn

import (
	"fmt"
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// Program is a [Func] that runs as a model does: compiled once for each set of input
// shapes, over the model's current parameters, on its device.
type Program struct {
	model *Model
	mode  Mode
	f     Func
}

// Program returns f, ready to run in the given mode. Keep it: plans are cached for each Program.
func (m *Model) Program(mode Mode, f Func) *Program { return &Program{m, mode, f} }

// Run returns the outputs for inputs, which are on the host or on the model's device.
//
// dst is nil, or has an entry for each output: an array of the right shape and type to write
// into, which may be one of the inputs, or nil for a new one. New outputs are on the model's
// device: a *tensor.Dense where that can hold them, and otherwise a *device.Array.
func (p *Program) Run(dst []Value, inputs ...Value) (_ []Value, err error) {
	defer fail.Recover(&err)
	fail.UnlessMade(p != nil, "Model.Program")
	p.model.requireMade()
	out := p.run(dst, inputs, p.model.backend)
	values := make([]Value, len(out))
	for i, a := range out {
		if dst != nil && !array.IsNil(dst[i]) {
			values[i] = dst[i]
		} else {
			values[i] = graph.Value(a)
		}
	}
	return values, nil
}

// run puts new outputs on the backend home.
func (p *Program) run(dst, inputs []Value, home *kernel.Backend) []array.Array {
	m := p.model
	in := m.arraysOf(inputs)
	c := m.plans.get(p, in, "", func() *compiled { return m.compile(p.mode, in, p.f) })
	if dst != nil && len(dst) != c.results {
		fail.With("got %d destinations for %d outputs", len(dst), c.results)
	}
	out := make([]array.Array, c.results)
	for i, spec := range c.plan.Out[:c.results] {
		if dst == nil || array.IsNil(dst[i]) {
			out[i] = fail.Must(array.New(home, spec))
			continue
		}
		out[i] = fail.Must(m.reachable("destination", i, array.Destination, dst[i]))
		if !out[i].Equal(spec) {
			fail.With("destination %d is %v, want %v", i, out[i].Spec, spec)
		}
		if j := slices.IndexFunc(out[:i], func(a array.Array) bool { return a.Buffer.Overlaps(out[i].Buffer) }); j >= 0 {
			fail.With("destinations %d and %d share memory", j, i)
		}
	}
	if c.changesModel {
		m.exclusive.Lock()
		defer m.exclusive.Unlock()
	}
	m.execute(c, out, in, nil)
	return out
}

func (m *Model) arraysOf(inputs []Value) []array.Array {
	arrays := make([]array.Array, len(inputs))
	for i, v := range inputs {
		arrays[i] = fail.Must(m.reachable("input", i, array.Of, v))
	}
	return arrays
}

// reachable converts v, which must be on the host or the model's device.
func (m *Model) reachable(role string, i int, convert func(array.Value) (array.Array, error), v Value) (array.Array, error) {
	a, err := convert(v)
	if err != nil {
		return a, fmt.Errorf("%s %d: %w", role, i, err)
	}
	if !a.Backend.OnHost && a.Backend != m.backend {
		return a, fmt.Errorf("%s %d is on %s but the model is on %s; copy it with Download", role, i, a.Backend.Name, m.backend.Name)
	}
	return a, nil
}

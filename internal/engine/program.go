package engine

import (
	"fmt"
	"slices"

	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

// Program is a Func that is compiled once for each set of input shapes.
type Program struct {
	model  *Model
	mode   Mode
	f      Func
	tracer Tracer
}

// Program returns f, ready to run in the given mode.
func (m *Model) Program(mode Mode, f Func) *Program { return &Program{model: m, mode: mode, f: f} }

// Model returns the program's model.
func (p *Program) Model() *Model { return p.model }

// Run writes each output to its entry of dst, or else to a new array on the backend home.
func (p *Program) Run(dst, inputs []device.Value, home *kernel.Backend) []array.Array {
	m := p.model
	in := m.Arrays(inputs)
	c := m.Plan(p, in, "", func() *Compiled { return m.Compile(&p.tracer, p.mode, in, Checked(p.f)) })
	out := m.destinations(c.Plan.Out[:c.Outputs], dst, home)
	m.run(&Run{Compiled: c, Results: out, Inputs: in})
	return out
}

// destinations returns the array of each entry of dst, or else a new one on the backend home.
func (m *Model) destinations(specs []array.Spec, dst []device.Value, home *kernel.Backend) []array.Array {
	if dst != nil && len(dst) != len(specs) {
		fail.With("got %d destinations for %d outputs", len(dst), len(specs))
	}
	out := make([]array.Array, len(specs))
	for i, spec := range specs {
		if dst == nil || array.IsNil(dst[i]) {
			out[i] = fail.Must(array.New(home, spec))
			continue
		}
		out[i] = fail.Must(m.reachable("destination", i, array.Destination, dst[i]))
		if !out[i].Equal(spec) {
			fail.Shape.With("destination %d is %v, want %v", i, out[i].Spec, spec)
		}
		if j := slices.IndexFunc(out[:i], func(a array.Array) bool { return a.Buffer.Overlaps(out[i].Buffer) }); j >= 0 {
			fail.With("destinations %d and %d share memory", j, i)
		}
	}
	return out
}

func (m *Model) run(r *Run) {
	if r.changesModel {
		m.Change(func() { m.Execute(r) })
	} else {
		m.Execute(r)
	}
}

// Arrays converts inputs, which must be on the host or the model's device.
func (m *Model) Arrays(inputs []device.Value) []array.Array {
	arrays := make([]array.Array, len(inputs))
	for i, v := range inputs {
		arrays[i] = fail.Must(m.reachable("input", i, array.Of, v))
	}
	return arrays
}

// reachable converts v, which must be on the host or the model's device.
func (m *Model) reachable(role string, i int, convert func(array.Value) (array.Array, error), v device.Value) (array.Array, error) {
	a, err := convert(v)
	if err != nil {
		return a, fmt.Errorf("%s %d: %w", role, i, err)
	}
	if !a.Backend.OnHost && a.Backend != m.backend {
		return a, fmt.Errorf("%s %d is on %s but the model is on %s; copy it with Download", role, i, a.Backend.Name, m.backend.Name)
	}
	return a, nil
}

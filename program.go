package nn

import (
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
)

// Program is a [Func] that runs as a model does: compiled once for each set of input
// shapes, over the model's current parameters, on its device.
type Program engine.Program

// Program returns f, ready to run in the given mode. Keep it: plans are cached for each Program.
func (m *Model) Program(mode Mode, f Func) *Program {
	return (*Program)((*engine.Model)(m).Program(engine.Mode(mode), f.core()))
}

// Run returns the outputs for inputs, which are on the host or on the model's device.
//
// dst is nil, or has an entry for each output: an array of the right shape and type to write
// into, which may be one of the inputs, or nil for a new one. New outputs are on the model's
// device: a *tensor.Dense where that can hold them, and otherwise a *device.Array.
func (p *Program) Run(dst []Value, inputs ...Value) (_ []Value, err error) {
	defer fail.Recover(&err)
	fail.UnlessMade(p != nil, "Model.Program")
	core := (*engine.Program)(p)
	return valuesOf(core.Run(dst, inputs, core.Model().Made().Backend()), dst), nil
}

// valuesOf returns each entry of dst, or else the output that was made in its place.
func valuesOf(out []array.Array, dst []Value) []Value {
	values := make([]Value, len(out))
	for i, a := range out {
		if dst != nil && !array.IsNil(dst[i]) {
			values[i] = dst[i]
		} else {
			values[i] = graph.Value(a)
		}
	}
	return values
}

package probe

import (
	"fmt"
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/internal/plan"
)

// Output is the Kind of a model's own outputs.
const Output = "output"

// Watch returns the values of a prediction: those of the layers, of an imported network's products, and of the outputs.
// The last are computed as in an ordinary run, with all its fusion and rounding.
func Watch(m *engine.Model, in []array.Array) (values []Value) {
	var results []int // where each value is among the plan's
	build := func(s *engine.Scope, inputs []*Node) ([]*Node, error) {
		outputs := fail.Must(s.Forward(inputs))
		var watched []*Node
		watch := func(name, kind string, n *Node) {
			values, results = append(values, Value{Name: name, Kind: kind}), append(results, len(outputs)+len(watched))
			watched = append(watched, n)
		}
		for _, l := range Layers(s) {
			watch(l.Name, engine.Describe(l.Layer), l.Result)
		}
		times := map[string]int{}
		for _, step := range graph.Steps(outputs, nil) {
			if isImportedProduct(step) {
				watch(numbered(times, step.Origin.Layer.String()), step.Op.Name(), step.Out[0])
			}
		}
		for i := range outputs {
			values, results = append(values, Value{Name: fmt.Sprint(Output, " ", i), Kind: Output}), append(results, i)
		}
		s.Watch(len(watched))
		return slices.Concat(s.Fuse(outputs), watched), nil
	}
	m.Rehearse(engine.Evaluation, in, new(plan.Study), build, func(r *engine.Rehearsal) {
		r.Run(func(int, []array.Array) {})
		for i, at := range results {
			values[i].Output = r.Result(at)
		}
	})
	return values
}

func isImportedProduct(step *graph.Step) bool {
	if _, ofLayer := step.Origin.Layer.(*engine.Call); ofLayer || step.Origin.Layer == nil {
		return false
	}
	switch step.Op.(type) {
	case ops.LinearOp, ops.MatMulTOp, ops.ConvOp:
		return true
	}
	return false
}

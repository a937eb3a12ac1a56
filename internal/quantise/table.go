package quantise

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// isLargeMatrix reports whether a parameter is worth keeping in 8 bits, though no product reads it.
func isLargeMatrix(st *engine.Stored) bool {
	spec := st.Spec
	return st.Param != nil && !st.Param.Statistic && spec.Dtype == tensor.Float32 && spec.Rank() >= 2 &&
		spec.Len() >= fewestWeights && spec.Len() >= fewestTerms*spec.Shape[0] && spec.Shape[0] > 1
}

// lookUp returns the output of a step that reads rows of a table, such as an embedding's, or else nil.
func (r *rewrite) lookUp(step *graph.Step) *node {
	var table, index, bias *node
	fn := kernel.Identity
	switch op := step.Op.(type) {
	case ops.IndexSelectOp:
		if op.Axis == 0 {
			table, index = step.In[0], step.In[1]
		}
	case ops.LinearOp:
		if op.OneHot {
			index, table, bias, fn = step.In[0], step.In[1], step.In[2], op.Fn
		}
	}
	stored := r.scope.StoredAt(table)
	if stored == nil || stored.Spec.Rank() != 2 || !isLargeMatrix(stored) {
		return nil
	}
	arrays, ok := r.tableOf(stored)
	if !ok {
		return nil
	}
	rows := func(a array.Array) *node { return ops.IndexSelect(leafOf(r.scope, a), 0, r.plain(index)) }
	y := rows(arrays[0])
	graph.StepOf(y).Origin = step.Origin // a bad index is reported at the user's line
	y = ops.Binary(kernel.Mul, ops.Convert(y, tensor.Float32), rows(arrays[1]))
	if bias != nil {
		y = ops.Binary(kernel.Add, y, r.plain(bias))
	}
	if fn != kernel.Identity {
		y = ops.Activate(fn, y)
	}
	return y
}

// tableOf returns a table's rows in 8 bits and their scales, on the model's backend.
func (r *rewrite) tableOf(stored *engine.Stored) (_ [2]array.Array, ok bool) {
	if arrays, found := r.tables[stored]; found {
		return arrays, true
	}
	// A product that is tied to the table rounds it, even if this plan leaves the product out.
	for _, n := range r.scope.Graph().AllNodes() {
		if step := graph.OwnStep(n); step != nil {
			if pieces, g := r.weightsIn(step); len(pieces) == 1 && pieces[0].Stored == stored {
				r.weightsOf(pieces[0].source, g.Panels().Places(g.GroupIn()))
			}
		}
	}
	w := r.weightsOf(source{Stored: stored}, nil)
	if w == nil {
		return [2]array.Array{}, false
	}
	r.tables[stored] = [2]array.Array{
		fail.Must(array.FromSlice(w.values, stored.Spec.Shape...).On(r.backend)),
		fail.Must(array.FromSlice(w.scales, len(w.scales), 1).On(r.backend)),
	}
	return r.tables[stored], true
}

package onnxops

import (
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/onnxfile"
	"github.com/nn/nn/internal/ops"
)

// branch translates If. A condition that follows from shapes and small inputs of integers or bools picks one
// branch for the plan. With any other, both run.
func (t *tracer) branch(n *onnxfile.Node) {
	if len(n.In) != 1 || n.In[0] == nil {
		fail.With("%v: it has %d operands, want a condition", n, len(n.In))
	}
	condition := t.valueOf(n.In[0])
	var branches [2][]*onnxfile.Value
	var holds array.Array
	var known bool
	t.scope.Within(n, func() {
		branches = [...][]*onnxfile.Value{outputsOf(n, "then_branch"), outputsOf(n, "else_branch")}
		holds, known = t.scope.Known(reshape(truth(t.settled(condition))), func(s array.Spec) bool {
			return isSmall(s) && dtype.Is(s.Dtype, dtype.Integer|dtype.Bool)
		})
	})
	for i, out := range n.Out {
		switch {
		case out == nil:
		case !known:
			yes, no := t.valueOf(branches[0][i]), t.valueOf(branches[1][i])
			t.scope.Within(n, func() { t.values[out] = t.either(condition, yes, no) })
		default:
			taken := branches[1]
			if kernel.Elems[bool](holds.Buffer)[0] {
				taken = branches[0]
			}
			chosen := *t.valueOf(taken[i])
			chosen.static = chosen.static && condition.static
			t.values[out] = &chosen
		}
	}
}

func outputsOf(n *onnxfile.Node, branch string) []*onnxfile.Value {
	i := slices.IndexFunc(n.Branches, func(b onnxfile.Branch) bool { return b.Name == branch })
	if i < 0 || len(n.Branches[i].Outputs) != len(n.Out) {
		fail.With("it has no %s with %d results", branch, len(n.Out))
	}
	return n.Branches[i].Outputs
}

func (t *tracer) either(condition, yes, no *value) *value {
	if a, b := graph.SpecOf(yes.node), graph.SpecOf(no.node); !a.Equal(b) {
		onnxfile.Unsupported.With("its condition depends on the data, and its branches give %v and %v", a, b)
	}
	return &value{node: ops.Where(reshape(condition.node), t.settled(yes), t.settled(no)), declared: yes.declared}
}

package graph

import (
	"slices"
	"sync"

	"gorgonia.org/gorgonia"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

// stockStep describes a node of one of Gorgonia's ops, or a user's.
func stockStep(n *Node) *Step {
	stock := n.Op()
	s := &Step{Out: []*Node{n}, Specs: Specs(SpecOf(n))}
	if n.Graph() != nil {
		for children := n.Graph().From(n.ID()); children.Next(); {
			s.In = append(s.In, children.Node().(*Node))
		}
	}
	if _, constant := stock.(gorgonia.Valuer); constant && len(s.In) == 0 {
		s.Op = ConstantOp{fail.Must(fail.Must(array.Of(n.Value())).CopyTo(array.Host))}
		s.Specs = s.Op.Outputs(nil)
		return s
	}
	s.Op, s.Stock, s.HostOnly = stockOp{stock, SpecsOf(s.In), s.Specs[0]}, stock, true
	s.Runs = s.Op
	return s
}

// StockState is held while a plan runs stock ops, some of which keep state between their passes.
var StockState sync.Mutex

// stockOp runs a gorgonia.Op in a plan.
type stockOp struct {
	stock gorgonia.Op
	in    []array.Spec
	out   array.Spec
}

func (op stockOp) Name() string                      { return op.stock.String() }
func (op stockOp) Outputs([]array.Spec) []array.Spec { return Specs(op.out) }

// Run gives the op headers of its own and copies its result, which may alias them.
func (op stockOp) Run(_ *kernel.Backend, out, in []kernel.Buffer) error {
	values := make([]gorgonia.Value, len(in))
	for i, s := range op.in {
		values[i] = TapeValue(array.Array{Spec: s, Backend: array.Host, Buffer: in[i]})
	}
	v, err := op.stock.Do(values...)
	if err != nil {
		return err
	}
	result, err := array.Of(v)
	if err != nil {
		return err
	}
	if result.Dtype != op.out.Dtype || result.Len() != op.out.Len() {
		return Mismatch(result.Spec, op.out).Errorf("the op returned %v, but declared %d elements of %v",
			result.Spec, op.out.Len(), op.out.Dtype.Type)
	}
	return array.Host.Upload(out[0], result.Buffer)
}

func (op stockOp) Grad(b Backward) []*Node {
	sd, ok := op.stock.(gorgonia.SDOp)
	if !ok {
		fail.With("the op has no gradient")
	}
	return fail.Must(sd.SymDiff(slices.Clone(b.In), b.Out[0], b.Grad[0]))
}

package ops

import (
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// CrossEntropyOp maps logits [..., Classes], target indices [...] and optional class weights to the loss.
// Output 1 is what the backward pass needs; for a mean, its last element is the divisor.
type CrossEntropyOp struct {
	ClassSettings
	Classes   int
	Smoothing float64
}

func (CrossEntropyOp) Name() string { return "cross-entropy" }

func (op CrossEntropyOp) Outputs(in []array.Spec) []array.Spec {
	cost := in[0].WithShape()
	if op.Reduction == kernel.ReduceNone {
		cost.Shape = in[1].Shape
	}
	return graph.Specs(cost, in[0].WithShape(2*in[1].Len()+1))
}

func (op CrossEntropyOp) arguments(in []kernel.Buffer, saved kernel.Buffer) kernel.Classification {
	return kernel.Classification{Logits: in[0], Target: in[1], ClassWeight: in[2], Saved: saved,
		Classes: op.Classes, Ignores: op.Ignores, Ignore: op.Ignore, Smoothing: op.Smoothing, Reduction: op.Reduction}
}

func (op CrossEntropyOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.CrossEntropy{Classification: op.arguments(in, out[1]), Loss: out[0]})
}

// RunEmpty gives no samples a sum of 0, and a mean of NaN.
func (op CrossEntropyOp) RunEmpty(b *kernel.Backend, out, in []kernel.Buffer) error {
	if in[1].Len > 0 {
		return fail.Shape.Errorf("there are %d targets but no classes", in[1].Len)
	}
	if err := kernel.Run(b, kernel.Fill{Dst: out[1]}); err != nil {
		return err
	}
	return SumOp{Mean: op.Reduction == kernel.ReduceMean}.RunEmpty(b, out, nil)
}

func (op CrossEntropyOp) Grad(b graph.Backward) []*Node {
	if b.Grad[0] == nil { // a tape has given output 1 zeros
		return nil
	}
	return graph.ApplyAll(crossEntropyGradOp{forward: op}, b.In[0], b.In[1], b.In[2], b.Out[1], b.Grad[0])
}

// crossEntropyGradOp maps the forward op's inputs, its output 1 and the loss's gradient to that of the logits.
type crossEntropyGradOp struct {
	graph.LikeFirst
	forward CrossEntropyOp
}

func (crossEntropyGradOp) Name() string         { return "cross-entropy gradient" }
func (crossEntropyGradOp) Memory() graph.Memory { return graph.InPlace(0) }

func (op crossEntropyGradOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.CrossEntropyGrad{Classification: op.forward.arguments(in, in[3]), DLogits: out[0], DLoss: in[4]})
}

package ops

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// CTCOp maps log-probabilities, a target and the counts of steps and labels, as kernel.Alignment has them,
// to each sample's loss. Output 1 is what the backward pass needs.
type CTCOp struct{ kernel.Transcription }

func (CTCOp) Name() string { return "ctc" }

func (op CTCOp) Outputs(in []array.Spec) []array.Spec {
	saved := array.Spec{Dtype: tensor.Float64, Shape: []int{op.Batch, op.SavedPerSample()}}
	return graph.Specs(in[0].WithShape(op.Batch), saved)
}

func (op CTCOp) arguments(in []kernel.Buffer, saved kernel.Buffer) kernel.Alignment {
	return kernel.Alignment{Transcription: op.Transcription,
		LogProbs: in[0], Target: in[1], StepCounts: in[2], LabelCounts: in[3], Saved: saved}
}

func (op CTCOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.CTC{Alignment: op.arguments(in, out[1]), Loss: out[0]})
}

func (op CTCOp) Grad(b graph.Backward) []*Node {
	if b.Grad[0] == nil { // a tape has given output 1 zeros
		return nil
	}
	return graph.ApplyAll(ctcGradOp{forward: op}, b.In[0], b.In[1], b.In[2], b.In[3], b.Out[1], b.Grad[0])
}

// ctcGradOp maps the forward op's inputs, its output 1 and the losses' gradient to that of the log-probabilities.
type ctcGradOp struct {
	graph.LikeFirst
	graph.FirstOrderOnly
	forward CTCOp
}

func (ctcGradOp) Name() string { return "ctc gradient" }

func (op ctcGradOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.CTCGrad{Alignment: op.forward.arguments(in, in[4]), DLogProbs: out[0], DLoss: in[5]})
}

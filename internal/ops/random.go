package ops

import (
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// UniformOp draws an array of numbers in (0, 1) from the key that is its input.
type UniformOp struct {
	Spec array.Spec
	Salt uint64
}

// Uniform applies a UniformOp.
func Uniform(key *Node, dt kernel.Dtype, shape []int) *Node {
	if dt.Type == nil || !dtype.IsFloat(dt) {
		fail.Type.With("the element type is %v, want float32 or float64", dt.Type)
	}
	return graph.Apply(UniformOp{array.Spec{Dtype: dt, Shape: slices.Clone(shape)}, SaltOf(key)}, key)
}

func (UniformOp) Name() string                         { return "uniform" }
func (op UniformOp) Outputs([]array.Spec) []array.Spec { return graph.Specs(op.Spec) }

func (op UniformOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.Uniform{Y: out[0], Key: in[0], Salt: op.Salt})
}

// Peaks returns the largest of each row of logits [..., classes], as constants [..., 1]. It fails a run
// unless they are finite.
func Peaks(logits *Node) *Node {
	if shape := floatSpec(logits).Shape; len(shape) == 0 || shape[len(shape)-1] == 0 {
		fail.Shape.With("the logits have shape %v, want [..., classes] with at least 1 class", shape)
	}
	return Unsqueeze(graph.Apply(peaksOp{}, Max(logits, []int{-1})), -1)
}

// peaksOp is kernel.CopyPeaks.
type peaksOp struct{ graph.LikeFirst }

func (peaksOp) Name() string { return "categorical" }

func (peaksOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.CopyPeaks{Dst: out[0], Src: in[0]})
}

package ops

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// resized returns the outputs of an op that gives each channel of x another size.
func resized(x array.Spec, size kernel.Spatial) []array.Spec {
	return graph.Specs(spatialSpec(x, x.Shape[0], x.Shape[1], size, x.Rank()-2))
}

// MaxPoolOp takes the largest element of each window. Output 1 is the winners' positions.
type MaxPoolOp struct{ kernel.PoolGeometry }

func (MaxPoolOp) Name() string         { return "max pool" }
func (MaxPoolOp) Memory() graph.Memory { return graph.Memory{Optional: []int{1}} }

func (op MaxPoolOp) Outputs(in []array.Spec) []array.Spec {
	y := resized(in[0], op.Out)
	return append(y, array.Spec{Dtype: tensor.Int32, Shape: y[0].Shape})
}

func (op MaxPoolOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.MaxPool{PoolGeometry: op.PoolGeometry, Y: out[0], Winner: out[1], X: in[0]})
}

func (op MaxPoolOp) Grad(b graph.Backward) []*Node {
	return graph.ApplyAll(maxPoolGradOp(op), b.Grad[0], b.Out[1])
}

// maxPoolGradOp maps the gradient of y and the winners to the gradient of x.
type maxPoolGradOp struct{ kernel.PoolGeometry }

func (maxPoolGradOp) Name() string                            { return "max pool gradient" }
func (op maxPoolGradOp) Outputs(in []array.Spec) []array.Spec { return resized(in[0], op.In) }

func (op maxPoolGradOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.MaxPoolGrad{PoolGeometry: op.PoolGeometry, DX: out[0], DY: in[0], Winner: in[1]})
}

// AvgPoolOp takes the mean of each window.
type AvgPoolOp struct {
	kernel.PoolGeometry
	CountPad bool // padding counts as zeros
}

func (AvgPoolOp) Name() string                            { return "average pool" }
func (op AvgPoolOp) Outputs(in []array.Spec) []array.Spec { return resized(in[0], op.Out) }
func (op AvgPoolOp) Grad(b graph.Backward) []*Node {
	return graph.ApplyAll(avgPoolGradOp(op), b.Grad[0])
}

func (op AvgPoolOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.AvgPool{PoolGeometry: op.PoolGeometry, Y: out[0], X: in[0], CountPad: op.CountPad})
}

// avgPoolGradOp is the transpose of an AvgPoolOp. Each is the other's gradient.
type avgPoolGradOp AvgPoolOp

func (avgPoolGradOp) Name() string                            { return "average pool gradient" }
func (op avgPoolGradOp) Outputs(in []array.Spec) []array.Spec { return resized(in[0], op.In) }
func (op avgPoolGradOp) Grad(b graph.Backward) []*Node {
	return graph.ApplyAll(AvgPoolOp(op), b.Grad[0])
}

func (op avgPoolGradOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.AvgPoolGrad{PoolGeometry: op.PoolGeometry, DX: out[0], DY: in[0], CountPad: op.CountPad})
}

// ResampleOp interpolates, pads or reverses each channel.
type ResampleOp struct{ kernel.ResampleGeometry }

func (ResampleOp) Name() string                            { return "resample" }
func (op ResampleOp) Outputs(in []array.Spec) []array.Spec { return resized(in[0], op.Out) }
func (op ResampleOp) Grad(b graph.Backward) []*Node {
	return graph.ApplyAll(resampleGradOp(op), b.Grad[0])
}

func (op ResampleOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.Resample{ResampleGeometry: op.ResampleGeometry, Y: out[0], X: in[0]})
}

// resampleGradOp is the transpose of a ResampleOp. Each is the other's gradient.
type resampleGradOp ResampleOp

func (resampleGradOp) Name() string                            { return "resample gradient" }
func (op resampleGradOp) Outputs(in []array.Spec) []array.Spec { return resized(in[0], op.In) }
func (op resampleGradOp) Grad(b graph.Backward) []*Node {
	return graph.ApplyAll(ResampleOp(op), b.Grad[0])
}

func (op resampleGradOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.ResampleGrad{ResampleGeometry: op.ResampleGeometry, DX: out[0], DY: in[0]})
}

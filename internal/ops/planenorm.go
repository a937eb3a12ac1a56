package ops

import (
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// PlaneNormOp applies kernel.PlaneNorm. Its inputs are x, the mean, the spread, the weight, the bias
// and, with Residual, an array to add.
type PlaneNormOp struct {
	graph.LikeFirst
	kernel.Planes
	Epsilon        float64
	Fixed          bool // the mean is a constant and the spread a constant variance; else both come from MomentsOp
	Affine         bool // there is no mean, and the spread is all ones
	Residual, ReLU bool
}

func (op PlaneNormOp) Name() string {
	name := "norm"
	if op.Residual {
		name += " and add"
	}
	if op.ReLU {
		name += " and relu"
	}
	return name
}

func (PlaneNormOp) Memory() graph.Memory { return graph.InPlace(0) }

func (op PlaneNormOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return op.normalise(b, out[0], in[0], in[1:]...)
}

// normalise writes y, given x and the op's other inputs.
func (op PlaneNormOp) normalise(b *kernel.Backend, y, x kernel.Buffer, others ...kernel.Buffer) error {
	k := kernel.PlaneNorm{NormPlanes: op.arguments(x, others), Y: y, Bias: others[3]}
	if op.Residual {
		k.Residual = others[4]
	}
	return kernel.Run(b, k)
}

func (op PlaneNormOp) arguments(x kernel.Buffer, others []kernel.Buffer) kernel.NormPlanes {
	return kernel.NormPlanes{Planes: op.Planes, X: x, Mean: others[0], Spread: others[1], Weight: others[2],
		Epsilon: op.Epsilon, Fixed: op.Fixed, ReLU: op.ReLU}
}

// lastFn returns the activation that the op ends with.
func (op PlaneNormOp) lastFn() kernel.Activation {
	if op.ReLU {
		return kernel.ReLU
	}
	return kernel.Identity
}

func (op PlaneNormOp) Grad(b graph.Backward) []*Node {
	var y *Node
	if op.ReLU {
		y = b.Out[0]
	}
	out := graph.ApplyAll(planeNormGradOp{forward: op}, b.In[0], b.In[1], b.In[2], b.In[3], b.Grad[0], y)
	grads := []*Node{out[0], nil, nil, out[1], out[2], b.Grad[0]}
	copy(grads[5:], out[3:])
	return grads[:len(b.In)]
}

// planeNormGradOp maps x, the mean, the spread, the weight, the gradient of y and y to the gradients
// of x, the weight and the bias. After a ReLU, the residual's gradient is a fourth output.
type planeNormGradOp struct{ forward PlaneNormOp }

func (planeNormGradOp) Name() string         { return "norm gradient" }
func (planeNormGradOp) Memory() graph.Memory { return graph.InPlace(4) }

func (op planeNormGradOp) Outputs(in []array.Spec) []array.Spec {
	x, channels := in[0], in[0].WithShape(op.forward.Channels)
	if op.forward.Residual && op.forward.ReLU {
		return graph.Specs(x, channels, channels, x)
	}
	return graph.Specs(x, channels, channels)
}

func (op planeNormGradOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	n := op.forward
	k := kernel.PlaneNormGrad{NormPlanes: n.arguments(in[0], in[1:]),
		DX: out[0], DWeight: out[1], DBias: out[2], DY: in[4], Y: in[5]}
	if n.Residual && n.ReLU {
		k.DSum = out[3]
	} else if n.ReLU {
		k.DSum = k.DX
	}
	return kernel.Run(b, k)
}

func (op PlaneNormOp) apply(x, mean, spread, weight, bias *Node) *Node {
	checkEpsilon(op.Epsilon)
	return graph.Apply(op, x, mean, spread, weight, bias)
}

// planesOf checks x, and returns its layout and a weight and bias that are not nil.
func planesOf(x, weight, bias *Node) (_ kernel.Planes, w, b *Node) {
	shape := floatSpec(x).Shape
	if len(shape) < 2 {
		fail.Shape.With("input has shape %v, want [batch, channels, ...]", shape)
	}
	return kernel.Planes{Batch: shape[0], Channels: shape[1], Plane: array.Product(shape[2:])},
		parameter("weight", weight, x, shape[1:2], 1), parameter("bias", bias, x, shape[1:2], 0)
}

// Running is the statistics of batch normalisation: two arrays [channels], and an int64.
type Running struct{ Mean, Variance, Count *Node }

// MomentsOp maps x to the mean and 1/√(variance + Epsilon) of each set, as constants. If the three running
// statistics follow x as inputs, their successors follow as outputs.
type MomentsOp struct {
	kernel.Planes
	Momentum, Epsilon float64
}

func (MomentsOp) Name() string { return "moments" }

func (op MomentsOp) Outputs(in []array.Spec) []array.Spec {
	sets := in[0].WithShape(op.Sets())
	if in[1].IsZero() {
		return graph.Specs(sets, sets)
	}
	return graph.Specs(sets, sets, sets, sets, in[3])
}

func (op MomentsOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	k := kernel.Moments{Planes: op.Planes, Mean: out[0], Scale: out[1], X: in[0], Momentum: op.Momentum, Epsilon: op.Epsilon}
	if len(out) > 2 {
		k.Old = kernel.Running{Mean: in[1], Variance: in[2], Count: in[3]}
		k.New = kernel.Running{Mean: out[2], Variance: out[3], Count: out[4]}
	}
	return kernel.Run(b, k)
}

// RunEmpty leaves the running statistics as they were. No element reads the moments, which are 0.
func (op MomentsOp) RunEmpty(b *kernel.Backend, out, in []kernel.Buffer) error {
	err := graph.ZeroIfEmpty{}.RunEmpty(b, out[:2], nil)
	for i := 2; i < len(out) && err == nil; i++ {
		err = kernel.Run(b, kernel.Copy{Dst: out[i], Src: in[i-1]})
	}
	return err
}

// moments applies a MomentsOp. old may be zero.
func moments(p kernel.Planes, x *Node, old Running, momentum, epsilon float64) (mean, scale *Node, updated Running) {
	out := graph.ApplyAll(MomentsOp{p, momentum, epsilon}, x, old.Mean, old.Variance, old.Count)
	if old.Mean != nil {
		updated = Running{out[2], out[3], out[4]}
	}
	return out[0], out[1], updated
}

// BatchNorm normalises each channel of x by its own moments. It also moves old, unless that is zero,
// towards them by the share momentum. weight and bias may be nil.
func BatchNorm(x, weight, bias *Node, epsilon float64, old Running, momentum float64) (y *Node, updated Running) {
	Lift(&x, &weight, &bias, &old.Mean)
	p, weight, bias := planesOf(x, weight, bias)
	if p.Batch*p.Plane == 1 {
		fail.Shape.With("input has shape %v, so each channel has one value; its variance needs at least 2", graph.SpecOf(x).Shape)
	}
	mean, scale, updated := moments(p, x, old, momentum, epsilon)
	return PlaneNormOp{Planes: p, Epsilon: epsilon}.apply(x, mean, scale, weight, bias), updated
}

// BatchNormWith normalises each channel of x by a constant mean and variance.
func BatchNormWith(x, mean, variance, weight, bias *Node, epsilon float64) *Node {
	Lift(&x, &mean, &variance, &weight, &bias)
	p, weight, bias := planesOf(x, weight, bias)
	mean, variance = parameter("mean", mean, x, []int{p.Channels}, 0), parameter("variance", variance, x, []int{p.Channels}, 1)
	return PlaneNormOp{Planes: p, Epsilon: epsilon, Fixed: true}.apply(x, mean, variance, weight, bias)
}

// GroupNorm normalises each group of channels in each sample by its own moments.
func GroupNorm(x *Node, groups int, weight, bias *Node, epsilon float64) *Node {
	Lift(&x, &weight, &bias)
	p, weight, bias := planesOf(x, weight, bias)
	p.Groups = groups
	if groups < 1 || p.Channels%groups != 0 {
		fail.Shape.With("groups is %d; it must be at least 1 and divide the %d channels", groups, p.Channels)
	}
	mean, scale, _ := moments(p, x, Running{}, 0, epsilon)
	return PlaneNormOp{Planes: p, Epsilon: epsilon}.apply(x, mean, scale, weight, bias)
}

// InstanceNorm is GroupNorm with a group for each channel.
func InstanceNorm(x, weight, bias *Node, epsilon float64) *Node {
	shape := graph.SpecOf(x).Shape
	if len(shape) < 3 || array.Product(shape[2:]) == 1 {
		fail.Shape.With("input has shape %v, want [batch, channels, ...] with at least 2 values in each channel of a sample",
			shape)
	}
	return GroupNorm(x, shape[1], weight, bias, epsilon)
}

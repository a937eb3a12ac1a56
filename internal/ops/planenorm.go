package ops

import (
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// PlaneNorm describes the op that applies kernel.PlaneNorm, and is its trait. The inputs are x,
// the mean, the variance, the weight, the bias and, with Residual, an array to add.
type PlaneNorm struct {
	kernel.Planes
	Epsilon        float64
	Fixed          bool // the mean and variance are constants, not the moments of x
	Residual, ReLU bool
}

func (n PlaneNorm) bound(x kernel.Buffer, in []kernel.Buffer) kernel.NormPlanes {
	return kernel.NormPlanes{Planes: n.Planes, X: x, Mean: in[0], Variance: in[1], Weight: in[2], Epsilon: n.Epsilon, ReLU: n.ReLU}
}

// Run normalises x into y, given the op's other inputs.
func (n PlaneNorm) Run(b *kernel.Backend, y, x kernel.Buffer, others ...kernel.Buffer) error {
	k := kernel.PlaneNorm{NormPlanes: n.bound(x, others), Y: y, Bias: others[3]}
	if n.Residual {
		k.Residual = others[4]
	}
	return kernel.Run(b, k)
}

// Activation returns what the op applies last.
func (n PlaneNorm) Activation() kernel.Activation {
	if n.ReLU {
		return kernel.ReLU
	}
	return kernel.Identity
}

// Absorbing returns the op that also does the work of its reader, if there is one.
func (n PlaneNorm) Absorbing(reader *graph.Op) (_ PlaneNorm, ok bool) {
	_, adds := reader.Trait.(addition)
	switch fn, _ := reader.Trait.(kernel.Activation); {
	case fn == kernel.ReLU:
		n.ReLU = true
	case adds && !n.Residual && !n.ReLU:
		n.Residual = true
	default:
		return n, false
	}
	return n, true
}

// Op returns the op for an input of type x.
func (n PlaneNorm) Op(x array.Spec) *graph.Op {
	op := &graph.Op{Name: "norm", Out: graph.Specs(x), InPlace: []int{0}, Trait: n,
		Run: func(b *kernel.Backend, out, in []kernel.Buffer) error { return n.Run(b, out[0], in[0], in[1:]...) },
		Grad: func(b graph.Backward) []*Node {
			var y *Node
			if n.ReLU {
				y = b.Out[0]
			}
			out := graph.ApplyAll(n.gradOp(x), b.In[0], b.In[1], b.In[2], b.In[3], b.Grad[0], y)
			grads := []*Node{out[0], nil, nil, out[1], out[2], b.Grad[0]}
			copy(grads[5:], out[3:])
			return grads[:len(b.In)]
		},
		Absorb: func(reader *graph.Op, _ int) *graph.Op {
			if fused, ok := n.Absorbing(reader); ok {
				return fused.Op(x)
			}
			return nil
		}}
	if n.Residual {
		op.Name += " and add"
	}
	if n.ReLU {
		op.Name += " and relu"
	}
	return op
}

// gradOp maps x, the mean, the variance, the weight, the gradient of y and y to the gradients of x,
// the weight, the bias and, unless it is that of y, the residual.
func (n PlaneNorm) gradOp(x array.Spec) *graph.Op {
	specs := graph.Specs(x, x.WithShape(n.Channels), x.WithShape(n.Channels))
	if n.Residual && n.ReLU {
		specs = append(specs, x)
	}
	return &graph.Op{Name: "norm gradient", Out: specs, InPlace: []int{4}, Grad: graph.FirstOrderOnly,
		Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
			k := kernel.PlaneNormGrad{NormPlanes: n.bound(in[0], in[1:]), DX: out[0], DWeight: out[1], DBias: out[2], DY: in[4], Y: in[5], Fixed: n.Fixed}
			if n.Residual && n.ReLU {
				k.DSum = out[3]
			} else if n.ReLU {
				k.DSum = k.DX
			}
			return kernel.Run(b, k)
		}}
}

func (n PlaneNorm) apply(x, mean, variance, weight, bias *Node) *Node {
	checkEpsilon(n.Epsilon)
	return graph.Apply(n.Op(graph.SpecOf(x)), x, mean, variance, weight, bias)
}

// planesOf checks x, and returns its layout and a weight and bias that are not nil.
func planesOf(x, weight, bias *Node) (_ kernel.Planes, w, b *Node) {
	shape := floatSpec(x).Shape
	if len(shape) < 2 {
		fail.With("input has shape %v, want [batch, channels, ...]", shape)
	}
	return kernel.Planes{Batch: shape[0], Channels: shape[1], Plane: array.Product(shape[2:])},
		parameter("weight", weight, x, shape[1:2], 1), parameter("bias", bias, x, shape[1:2], 0)
}

// Running is the statistics of batch normalisation: two arrays [channels], and an int64.
type Running struct{ Mean, Variance, Count *Node }

// moments returns those of each set of x and, unless old is zero, its successor. All count as constants.
func moments(p kernel.Planes, x *Node, old Running, momentum float64) (mean, variance *Node, updated Running) {
	sets := graph.SpecOf(x).WithShape(p.Sets())
	specs := graph.Specs(sets, sets)
	if old.Mean != nil {
		specs = append(specs, sets, sets, graph.SpecOf(old.Count))
	}
	out := graph.ApplyAll(&graph.Op{Name: "moments", Out: specs,
		Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
			k := kernel.Moments{Planes: p, Mean: out[0], Variance: out[1], X: in[0], Momentum: momentum}
			if len(out) > 2 {
				k.Old, k.New = kernel.Running{Mean: in[1], Variance: in[2], Count: in[3]}, kernel.Running{Mean: out[2], Variance: out[3], Count: out[4]}
			}
			return kernel.Run(b, k)
		}}, x, old.Mean, old.Variance, old.Count)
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
		fail.With("input has shape %v, so each channel has one value; its variance needs at least 2", graph.SpecOf(x).Shape)
	}
	mean, variance, updated := moments(p, x, old, momentum)
	return PlaneNorm{Planes: p, Epsilon: epsilon}.apply(x, mean, variance, weight, bias), updated
}

// BatchNormWith normalises each channel of x by a constant mean and variance.
func BatchNormWith(x, mean, variance, weight, bias *Node, epsilon float64) *Node {
	Lift(&x, &mean, &variance, &weight, &bias)
	p, weight, bias := planesOf(x, weight, bias)
	mean, variance = parameter("mean", mean, x, []int{p.Channels}, 0), parameter("variance", variance, x, []int{p.Channels}, 1)
	return PlaneNorm{Planes: p, Epsilon: epsilon, Fixed: true}.apply(x, mean, variance, weight, bias)
}

// GroupNorm normalises each group of channels in each sample by its own moments.
func GroupNorm(x *Node, groups int, weight, bias *Node, epsilon float64) *Node {
	Lift(&x, &weight, &bias)
	p, weight, bias := planesOf(x, weight, bias)
	if p.Groups = groups; groups < 1 || p.Channels%groups != 0 {
		fail.With("groups is %d; it must be at least 1 and divide the %d channels", groups, p.Channels)
	}
	mean, variance, _ := moments(p, x, Running{}, 0)
	return PlaneNorm{Planes: p, Epsilon: epsilon}.apply(x, mean, variance, weight, bias)
}

// InstanceNorm is GroupNorm with a group for each channel.
func InstanceNorm(x, weight, bias *Node, epsilon float64) *Node {
	shape := graph.SpecOf(x).Shape
	if len(shape) < 3 || array.Product(shape[2:]) == 1 {
		fail.With("input has shape %v, want [batch, channels, ...] with at least 2 values in each channel of a sample", shape)
	}
	return GroupNorm(x, shape[1], weight, bias, epsilon)
}

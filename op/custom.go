package op

import (
	"cmp"
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// Custom is an op that you write in Go, on host tensors. It gets the safety of our own: it
// never merges with another node, and a panic in it is an error. It runs on the CPU only.
//
// Its functions must not change or keep the tensors that they read, and may be called
// from several goroutines at once.
type Custom struct {
	Name string // for errors; by default "custom op"
	// Dtype is the float type that the functions read and write: tensor.Float32 or tensor.Float64.
	// It is required where any input is a float, since Float64s and the like do not check a tensor's
	// type. Inputs of the other float type are converted, and the output back.
	Dtype tensor.Dtype
	// Shape returns the output's shape, or an error for inputs that the op cannot take.
	// If it is nil the output has the first input's shape. It always has that input's type.
	Shape func(in [][]int) ([]int, error)
	// Forward writes the output, which starts as zeros.
	Forward func(out *tensor.Dense, in []*tensor.Dense) error
	// Backward writes the gradient of each input into grads, which start as zeros and are nil
	// for integer inputs. If it is nil, asking for a gradient through the op is an error.
	Backward func(grads, in []*tensor.Dense, out, outGrad *tensor.Dense) error
}

// Apply adds the op to the graph of its inputs.
func (c Custom) Apply(in ...*Node) (*Node, error) {
	c.Name = cmp.Or(c.Name, "custom op")
	return build(c.Name, func() *Node {
		if len(in) == 0 || c.Forward == nil {
			fail.With("it needs a Forward function and at least one input")
		}
		given, in := in[0].Dtype(), c.converted(in)
		specs, shapes := make([]array.Spec, len(in)), make([][]int, len(in))
		for i, n := range in {
			specs[i], shapes[i] = graph.SpecOf(n), n.Shape()
		}
		out := specs[0]
		if c.Shape != nil {
			out.Shape = slices.Clone(fail.Must(c.Shape(shapes)))
		}
		return ops.Convert(graph.Apply(customOp{c, specs, out}, in...), given)
	}, in...)
}

func (c Custom) converted(in []*Node) []*Node {
	if c.Dtype.Type == nil {
		if i := slices.IndexFunc(in, func(n *Node) bool { return dtype.IsFloat(n.Dtype()) }); i >= 0 {
			fail.Type.With("input %d is %v, but Dtype is not set; set it to the float type that the functions read", i, in[i].Dtype())
		}
		return in
	}
	if !dtype.IsFloat(c.Dtype) {
		fail.Type.With("its Dtype is %v, want float32 or float64", c.Dtype)
	}
	in = slices.Clone(in)
	for i, n := range in {
		if dtype.IsFloat(n.Dtype()) {
			in[i] = ops.Convert(n, c.Dtype)
		}
	}
	return in
}

// customOp is a Custom applied to inputs of known specs.
type customOp struct {
	custom Custom
	in     []array.Spec
	out    array.Spec
}

func (op customOp) Name() string                      { return op.custom.Name }
func (customOp) Memory() graph.Memory                 { return graph.Memory{HostOnly: true} }
func (op customOp) Outputs([]array.Spec) []array.Spec { return graph.Specs(op.out) }

func (op customOp) Run(_ *kernel.Backend, out, in []kernel.Buffer) error {
	return op.custom.Forward(zeroed(graph.Specs(op.out), out)[0], tensors(op.in, in))
}

func (customOp) TakesEmpty() {}

func (op customOp) Grad(b graph.Backward) []*Node {
	if op.custom.Backward == nil {
		fail.With("it has no Backward function")
	}
	return graph.ApplyAll(customGradOp{forward: op}, append(slices.Clone(b.In), b.Out[0], b.Grad[0])...)
}

// customGradOp maps the inputs of a customOp, its output and that one's gradient to the inputs' gradients.
type customGradOp struct {
	graph.FirstOrderOnly
	forward customOp
}

func (op customGradOp) Name() string                      { return op.forward.Name() + " gradient" }
func (op customGradOp) Memory() graph.Memory              { return op.forward.Memory() }
func (op customGradOp) Outputs([]array.Spec) []array.Spec { return op.forward.in }

func (op customGradOp) Run(_ *kernel.Backend, out, in []kernel.Buffer) error {
	f := op.forward
	grads, result := zeroed(f.in, out), tensors(graph.Specs(f.out, f.out), in[len(f.in):])
	for i, s := range f.in {
		if dtype.IsIndex(s.Dtype) {
			grads[i] = nil
		}
	}
	return f.custom.Backward(grads, tensors(f.in, in), result[0], result[1])
}

func (customGradOp) TakesEmpty() {}

func tensors(specs []array.Spec, buffers []kernel.Buffer) []*tensor.Dense {
	all := make([]*tensor.Dense, len(specs))
	for i, s := range specs {
		all[i] = array.Array{Spec: s, Backend: array.Host, Buffer: buffers[i]}.Dense()
	}
	return all
}

func zeroed(specs []array.Spec, buffers []kernel.Buffer) []*tensor.Dense {
	for _, b := range buffers {
		fail.Check(kernel.Run(array.Host, kernel.Fill{Dst: b}))
	}
	return tensors(specs, buffers)
}

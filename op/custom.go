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
		return ops.Convert(graph.Apply(&graph.Op{Name: c.Name, Out: graph.Specs(out), HostOnly: true,
			Run: func(_ *kernel.Backend, result, in []kernel.Buffer) error {
				return c.Forward(zeroed(graph.Specs(out), result)[0], tensors(specs, in))
			},
			Grad: func(b graph.Backward) []*Node { return c.grad(specs, out, b) }}, in...), given)
	}, in...)
}

func (c Custom) converted(in []*Node) []*Node {
	if c.Dtype.Type == nil {
		if i := slices.IndexFunc(in, func(n *Node) bool { return dtype.IsFloat(n.Dtype()) }); i >= 0 {
			fail.With("input %d is %v, but Dtype is not set; set it to the float type that the functions read", i, in[i].Dtype())
		}
		return in
	}
	if !dtype.IsFloat(c.Dtype) {
		fail.With("its Dtype is %v, want float32 or float64", c.Dtype)
	}
	in = slices.Clone(in)
	for i, n := range in {
		if dtype.IsFloat(n.Dtype()) {
			in[i] = ops.Convert(n, c.Dtype)
		}
	}
	return in
}

func (c Custom) grad(specs []array.Spec, out array.Spec, b graph.Backward) []*Node {
	if c.Backward == nil {
		fail.With("it has no Backward function")
	}
	n, read := len(specs), append(slices.Clone(specs), out, out)
	return graph.ApplyAll(&graph.Op{Name: c.Name + " gradient", Out: specs, HostOnly: true, Grad: graph.FirstOrderOnly,
		Run: func(_ *kernel.Backend, result, in []kernel.Buffer) error {
			grads, values := zeroed(specs, result), tensors(read, in)
			for i, s := range specs {
				if dtype.IsIndex(s.Dtype) {
					grads[i] = nil
				}
			}
			return c.Backward(grads, values[:n], values[n], values[n+1])
		}}, append(slices.Clone(b.In), b.Out[0], b.Grad[0])...)
}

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

package ops

import (
	"math"
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// newAddressing checks that index can address x along axis.
func newAddressing(x array.Spec, axis int, index array.Spec) addressing {
	if index.Rank() != x.Rank() {
		fail.Shape.With("index has rank %d (shape %v) but x has rank %d (shape %v); ranks must match",
			index.Rank(), index.Shape, x.Rank(), x.Shape)
	}
	axis = fail.Must(array.Axis(axis, x.Shape))
	checkAddressable(x.Shape, axis, index)
	for other, length := range index.Shape {
		if other != axis && length > x.Shape[other] {
			fail.Shape.With("index has shape %v but x has shape %v; index may be longer only on axis %d",
				index.Shape, x.Shape, axis)
		}
	}
	indexStrides, strides, starts := array.Strides(index.Shape), array.Strides(x.Shape), slices.Clone(index.Shape)
	starts[axis] = 1
	walk := array.NewWalk(starts, indexStrides, strides)
	return addressing{axis, kernel.Lines{
		Len: index.Shape[axis], IndexStride: indexStrides[axis], Rows: x.Shape[axis], Stride: strides[axis],
		Shape: walk.Shape, IndexStrides: walk.A, Strides: walk.B,
	}}
}

// addressing is how an index addresses an array along one axis.
type addressing struct {
	Axis  int
	lines kernel.Lines
}

func (a addressing) with(index kernel.Buffer) kernel.Lines {
	a.lines.Index = index
	return a.lines
}

// GatherOp reads the element of input 0 that each element of input 1 names along Axis.
type GatherOp struct{ addressing }

func NewGatherOp(x array.Spec, axis int, index array.Spec) GatherOp {
	return GatherOp{newAddressing(x, axis, index)}
}

func (GatherOp) Name() string                         { return "gather" }
func (GatherOp) Outputs(in []array.Spec) []array.Spec { return shaped(in[0], in[1].Shape) }

func (op GatherOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.Gather{Lines: op.with(in[1]), Dst: out[0], X: in[0]})
}

func (op GatherOp) Grad(b graph.Backward) []*Node {
	add := ScatterOp{addressing: op.addressing, Combine: kernel.CombineSum, Shape: b.In[0].Shape()}
	return graph.ApplyAll(add, nil, b.In[1], b.Grad[0])
}

// Gather applies GatherOp.
func Gather(x *Node, axis int, index *Node) *Node {
	index = Indices(index)
	return graph.Apply(NewGatherOp(graph.SpecOf(x), axis, graph.SpecOf(index)), x, index)
}

// ScatterOp combines each element of src, or the one of a src of rank 0, into the element of x
// that index names along Axis. Its inputs are x, which a sum may leave out for zeros, index and src.
type ScatterOp struct {
	unchanged
	addressing
	Combine kernel.Combine
	Shape   []int // of x
}

func NewScatterOp(x array.Spec, axis int, index, src array.Spec, combine kernel.Combine) ScatterOp {
	at := newAddressing(x, axis, index)
	fail.Must(array.SameDtype(x, src))
	switch {
	case src.Rank() != 0 && src.Rank() != index.Rank():
		fail.Shape.With("src has rank %d (shape %v) but index has rank %d (shape %v); ranks must match",
			src.Rank(), src.Shape, index.Rank(), index.Shape)
	case src.Rank() != 0 && !slices.Equal(src.Shape, index.Shape):
		fail.Shape.With("src has shape %v but index has shape %v; they must match", src.Shape, index.Shape)
	case combine < kernel.CombineNone || combine > kernel.CombineMin:
		fail.With("there is no reduction number %d", combine)
	case combine == kernel.CombineMean && !dtype.IsFloat(x.Dtype):
		fail.Type.With("x is %v, but a mean needs floats", x)
	case combine == kernel.CombineMean && int64(at.lines.Len) > math.MaxUint32:
		fail.Shape.With("index has length %d along the axis; for a mean the limit is %d", at.lines.Len, int64(math.MaxUint32))
	case combine > kernel.CombineSum && !dtype.IsFloat(x.Dtype) && !dtype.IsIndex(x.Dtype):
		fail.Type.With("x is %v, but this reduction needs floats, int, int32, int64, uint8, uint16 or uint32", x)
	}
	return ScatterOp{addressing: at, Combine: combine, Shape: x.Shape}
}

func (ScatterOp) Name() string                            { return "scatter" }
func (ScatterOp) Memory() graph.Memory                    { return graph.InPlace(0) }
func (op ScatterOp) Outputs(in []array.Spec) []array.Spec { return shaped(in[2], op.Shape) }

func (op ScatterOp) arguments(in []kernel.Buffer) kernel.Scattering {
	return kernel.Scattering{Lines: op.with(in[1]), Combine: op.Combine, X: in[0], Src: in[2]}
}

func (op ScatterOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.Scatter{Scattering: op.arguments(in), Dst: out[0]})
}

func (op ScatterOp) Grad(b graph.Backward) []*Node {
	src := b.In[2].Shape()
	if op.Combine == kernel.CombineSum || graph.SpecOf(b.In[1]).IsEmpty() {
		return []*Node{b.Grad[0], nil, SumTo(Gather(b.Grad[0], op.Axis, b.In[1]), src)}
	}
	grads := graph.ApplyAll(scatterGradOp{forward: op}, b.In[0], b.In[1], b.In[2], b.Out[0], b.Grad[0])
	return []*Node{grads[0], nil, SumTo(grads[1], src)}
}

// scatterGradOp maps x, index, src, y and the gradient of y to those of x and of a src shaped like index.
type scatterGradOp struct{ forward ScatterOp }

func (scatterGradOp) Name() string { return "scatter gradient" }

func (scatterGradOp) Outputs(in []array.Spec) []array.Spec {
	return graph.Specs(in[0], in[0].WithShape(in[1].Shape...))
}

func (op scatterGradOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.ScatterGrad{Scattering: op.forward.arguments(in), DX: out[0], DSrc: out[1], Y: in[3], DY: in[4]})
}

// Scatter applies ScatterOp.
func Scatter(x *Node, axis int, index, src *Node, combine kernel.Combine) *Node {
	Lift(&x, &src)
	index = Indices(index)
	return graph.Apply(NewScatterOp(graph.SpecOf(x), axis, graph.SpecOf(index), graph.SpecOf(src), combine), x, index, src)
}

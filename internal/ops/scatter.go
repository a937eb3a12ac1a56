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

// linesOf checks that index can address x along axis.
func linesOf(x array.Spec, axis int, index array.Spec) kernel.Lines {
	if index.Rank() != x.Rank() {
		fail.With("index has rank %d (shape %v) but x has rank %d (shape %v); ranks must match", index.Rank(), index.Shape, x.Rank(), x.Shape)
	}
	axis = fail.Must(array.Axis(axis, x.Shape))
	for other, length := range index.Shape {
		if other != axis && length > x.Shape[other] {
			fail.With("index has shape %v but x has shape %v; index may be longer only on axis %d", index.Shape, x.Shape, axis)
		}
	}
	indexStrides, strides, starts := array.Strides(index.Shape), array.Strides(x.Shape), slices.Clone(index.Shape)
	starts[axis] = 1
	walk := array.NewWalk(starts, indexStrides, strides)
	return kernel.Lines{
		Len: index.Shape[axis], IndexStride: indexStrides[axis], Rows: x.Shape[axis], Stride: strides[axis],
		Shape: walk.Shape, IndexStrides: walk.A, Strides: walk.B,
	}
}

func withIndex(lines kernel.Lines, index kernel.Buffer) kernel.Lines {
	lines.Index = index
	return lines
}

// GatherOp reads the element of x that each element of index names along axis.
func GatherOp(x array.Spec, axis int, index array.Spec) *graph.Op {
	lines := linesOf(x, axis, index)
	return &graph.Op{Name: "gather", Out: graph.Specs(x.WithShape(index.Shape...)),
		Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
			return kernel.Run(b, kernel.Gather{Lines: withIndex(lines, in[1]), Dst: out[0], X: in[0]})
		},
		Grad: func(b graph.Backward) []*Node {
			onZeros := ScatterOp(x, axis, index, graph.SpecOf(b.Grad[0]), kernel.CombineSum)
			return []*Node{graph.Apply(onZeros, nil, b.In[1], b.Grad[0])}
		}}
}

// Gather applies GatherOp.
func Gather(x *Node, axis int, index *Node) *Node {
	index = indexNode(index)
	return graph.Apply(GatherOp(graph.SpecOf(x), axis, graph.SpecOf(index)), x, index)
}

// ScatterOp combines each element of src, or the one of a src of rank 0, into the element of x
// that index names along axis. Its inputs are x, which a sum may leave out for zeros, index and src.
func ScatterOp(x array.Spec, axis int, index, src array.Spec, combine kernel.Combine) *graph.Op {
	lines := linesOf(x, axis, index)
	fail.Must(array.SameDtype(x, src))
	switch {
	case src.Rank() != 0 && src.Rank() != index.Rank():
		fail.With("src has rank %d (shape %v) but index has rank %d (shape %v); ranks must match", src.Rank(), src.Shape, index.Rank(), index.Shape)
	case src.Rank() != 0 && !slices.Equal(src.Shape, index.Shape):
		fail.With("src has shape %v but index has shape %v; they must match", src.Shape, index.Shape)
	case combine < kernel.CombineNone || combine > kernel.CombineMin:
		fail.With("there is no reduction number %d", combine)
	case combine == kernel.CombineMean && !dtype.IsFloat(x.Dtype):
		fail.With("x is %v, but a mean needs floats", x)
	case combine == kernel.CombineMean && int64(lines.Len) > math.MaxUint32:
		fail.With("index has length %d along the axis; for a mean the limit is %d", lines.Len, int64(math.MaxUint32))
	case combine > kernel.CombineSum && !dtype.IsFloat(x.Dtype) && !dtype.IsIndex(x.Dtype):
		fail.With("x is %v, but this reduction needs floats, int, int32, int64, uint8, uint16 or uint32", x)
	}
	arguments := func(in []kernel.Buffer) kernel.Scattering {
		return kernel.Scattering{Lines: withIndex(lines, in[1]), Combine: combine, X: in[0], Src: in[2]}
	}
	gradients := func(b graph.Backward) (dx, dsrc *Node) {
		if combine == kernel.CombineSum {
			return b.Grad[0], Gather(b.Grad[0], axis, b.In[1])
		}
		grads := graph.ApplyAll(&graph.Op{Name: "scatter gradient", Grad: graph.FirstOrderOnly,
			Out: graph.Specs(x, x.WithShape(index.Shape...)),
			Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
				return kernel.Run(b, kernel.ScatterGrad{Scattering: arguments(in), DX: out[0], DSrc: out[1], Y: in[3], DY: in[4]})
			}}, b.In[0], b.In[1], b.In[2], b.Out[0], b.Grad[0])
		return grads[0], grads[1]
	}
	return &graph.Op{Name: "scatter", Out: graph.Specs(x), InPlace: []int{0},
		Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
			return kernel.Run(b, kernel.Scatter{Scattering: arguments(in), Dst: out[0]})
		},
		Grad: func(b graph.Backward) []*Node {
			dx, dsrc := gradients(b)
			return []*Node{dx, nil, SumTo(dsrc, src.Shape)}
		}}
}

// Scatter applies ScatterOp.
func Scatter(x *Node, axis int, index, src *Node, combine kernel.Combine) *Node {
	Lift(&x, &src)
	index = indexNode(index)
	return graph.Apply(ScatterOp(graph.SpecOf(x), axis, graph.SpecOf(index), graph.SpecOf(src), combine), x, index, src)
}

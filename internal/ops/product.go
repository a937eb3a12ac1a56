package ops

import (
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// The three products x·W, x·Wᵀ and xᵀ·A give each other's gradients.
// In each, x has any leading axes and may be one-hot.

// splitLast returns the leading axes of x and the length of its last, class axis included.
func splitLast(x array.Spec) (lead []int, last int) {
	if x.Classes > 0 {
		return x.Shape, x.Classes
	}
	if x.Rank() == 0 {
		fail.With("x has shape [], want at least one axis")
	}
	return x.Shape[:x.Rank()-1], x.Shape[x.Rank()-1]
}

// matrixAxis checks that axis shared of w has length n, and returns the length of the other.
func matrixAxis(x, w array.Spec, shared, n int) int {
	if w.Rank() != 2 || w.Classes > 0 {
		fail.With("W is %v, want a dense matrix", w)
	}
	if w.Shape[shared] != n {
		fail.With("x has shape %v and W has shape %v; the last axis of x must match axis %d of W", x.FullShape(), w.Shape, shared)
	}
	return w.Shape[1-shared]
}

// LinearOp is fn(x·W + bias), where bias may be absent.
func LinearOp(x, w, bias array.Spec, fn kernel.Activation) *graph.Op {
	lead, k := splitLast(x)
	m, n := array.Product(lead), matrixAxis(x, w, 0, k)
	fail.Must(array.SameDtype(x, w, bias))
	if !bias.IsZero() && (bias.Rank() != 1 || bias.Shape[0] != n || bias.Classes > 0) {
		fail.With("bias is %v, want shape [%d]", bias, n)
	}
	return &graph.Op{Name: "linear", Out: graph.Specs(w.WithShape(array.Append(lead, n)...)),
		Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
			if x.Classes > 0 {
				return kernel.Run(b, kernel.TakeRows{Dst: out[0], Src: in[1], Index: in[0], Bias: in[2], Outer: 1, Rows: k, Width: n, Fn: fn})
			}
			return kernel.Run(b, kernel.MatMul{C: out[0], A: in[0], B: in[1], Bias: in[2], Batch: 1, M: m, N: n, K: k, Fn: fn})
		},
		Grad: func(b graph.Backward) []*Node {
			grads, dz := make([]*Node, 3), ActivateGrad(fn, b.Grad[0], b.Out[0])
			if b.Need[0] {
				grads[0] = MatMulT(dz, b.In[1])
			}
			if b.Need[1] {
				grads[1] = TMatMul(restored(b.In[0], x, dz), dz)
			}
			if b.Need[2] {
				grads[2] = SumTo(dz, bias.Shape)
			}
			return grads
		},
		Absorb: func(reader *graph.Op, _ int) *graph.Op {
			if next, ok := reader.Trait.(kernel.Activation); ok && fn == kernel.Identity {
				return LinearOp(x, w, bias, next)
			}
			return nil
		}}
}

// restored undoes graph.Operand.
func restored(stored *Node, s array.Spec, like *Node) *Node {
	if s.Classes > 0 {
		return graph.OneHot(stored, s.Classes, like.Dtype())
	}
	return stored
}

// Linear applies LinearOp without an activation. bias may be nil.
func Linear(x, w, bias *Node) *Node {
	Lift(&x, &w, &bias)
	stored, spec := graph.Operand(x)
	return graph.Apply(LinearOp(spec, graph.SpecOf(w), graph.SpecOf(bias), kernel.Identity), stored, w, bias)
}

// MatMulTOp is x·Wᵀ.
func MatMulTOp(x, w array.Spec) *graph.Op {
	lead, k := splitLast(x)
	m, n := array.Product(lead), matrixAxis(x, w, 1, k)
	fail.Must(array.SameDtype(x, w))
	op := &graph.Op{Name: "matmul", Out: graph.Specs(w.WithShape(array.Append(lead, n)...)),
		Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
			return kernel.Run(b, kernel.MatMul{C: out[0], A: in[0], B: in[1], Batch: 1, M: m, N: n, K: k, TransB: true})
		},
		Grad: func(b graph.Backward) []*Node {
			grads := make([]*Node, 2)
			if b.Need[0] {
				grads[0] = Linear(b.Grad[0], b.In[1], nil)
			}
			if b.Need[1] {
				grads[1] = TMatMul(b.Grad[0], restored(b.In[0], x, b.Grad[0]))
			}
			return grads
		}}
	if x.Classes > 0 { // gather the columns into output 1, then transpose
		_, transpose := array.Permuted([]int{n, m}, []int{1, 0})
		op.Out = append(op.Out, w.WithShape(n, m))
		op.Run = func(b *kernel.Backend, out, in []kernel.Buffer) error {
			if err := kernel.Run(b, kernel.TakeRows{Dst: out[1], Src: in[1], Index: in[0], Outer: n, Rows: k, Width: 1}); err != nil {
				return err
			}
			return transpose.Copy(b, out[0], out[1])
		}
	}
	return op
}

// MatMulT applies MatMulTOp.
func MatMulT(x, w *Node) *Node {
	Lift(&x, &w)
	stored, spec := graph.Operand(x)
	return graph.Apply(MatMulTOp(spec, graph.SpecOf(w)), stored, w)
}

// TMatMulOp is xᵀ·A, summed over all leading axes. A is dense.
func TMatMulOp(x, a array.Spec) *graph.Op {
	lead, m := splitLast(x)
	if a.Classes > 0 {
		fail.With("A is %v, want a dense array", a)
	}
	if a.Rank() == 0 || !slices.Equal(a.Shape[:a.Rank()-1], lead) {
		fail.With("x has shape %v and A has shape %v; all but their last axes must match", x.FullShape(), a.Shape)
	}
	fail.Must(array.SameDtype(x, a))
	k, n := array.Product(lead), a.Shape[a.Rank()-1]
	var trait any
	if x.Classes > 0 {
		trait = rowSum{}
	}
	return &graph.Op{Name: "matmul", Out: graph.Specs(a.WithShape(m, n)), Trait: trait,
		Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
			if x.Classes > 0 {
				return kernel.Run(b, kernel.AddRows{Dst: out[0], Src: in[1], Index: in[0], Outer: 1, Rows: m, Width: n, Clear: true})
			}
			return kernel.Run(b, kernel.MatMul{C: out[0], A: in[0], B: in[1], Batch: 1, M: m, N: n, K: k, TransA: true})
		},
		Grad: func(b graph.Backward) []*Node {
			grads := make([]*Node, 2)
			if b.Need[0] {
				grads[0] = MatMulT(b.In[1], b.Grad[0])
			}
			if b.Need[1] {
				grads[1] = Linear(restored(b.In[0], x, b.Grad[0]), b.Grad[0], nil)
			}
			return grads
		}}
}

// TMatMul applies TMatMulOp, by way of the transpose if only a is one-hot.
func TMatMul(x, a *Node) *Node {
	Lift(&x, &a)
	stored, spec := graph.Operand(x)
	if _, other := graph.Operand(a); other.Classes > 0 && spec.Classes == 0 {
		return Permute(TMatMul(a, x), 1, 0)
	}
	return graph.Apply(TMatMulOp(spec, graph.SpecOf(a)), stored, a)
}

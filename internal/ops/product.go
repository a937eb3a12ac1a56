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
		fail.Shape.With("x has shape [], want at least one axis")
	}
	return x.Shape[:x.Rank()-1], x.Shape[x.Rank()-1]
}

// matrixAxis checks that axis shared of w has length n, and returns the length of the other.
func matrixAxis(x, w array.Spec, shared, n int) int {
	if w.Classes > 0 {
		fail.Type.With("W is %v, want a dense matrix", w)
	}
	if w.Rank() != 2 {
		fail.Shape.With("W is %v, want a dense matrix", w)
	}
	if w.Shape[shared] != n {
		fail.Shape.With("x has shape %v and W has shape %v; the last axis of x must match axis %d of W",
			x.FullShape(), w.Shape, shared)
	}
	return w.Shape[1-shared]
}

// Product is the sizes of a product of an [M, K] and a [K, N] matrix.
type Product struct {
	graph.ZeroIfEmpty
	M, N, K int
	OneHot  bool // input 0 holds the indices of x
}

// rowsOut returns the outputs of x·W or x·Wᵀ.
func (p Product) rowsOut(x, w array.Spec) []array.Spec {
	lead := x.Shape
	if !p.OneHot {
		lead = lead[:len(lead)-1]
	}
	return shaped(w, array.Append(lead, p.N))
}

// x returns the first operand as users gave it. If it was one-hot, it has the given classes.
func (p Product) x(b graph.Backward, classes int) *Node {
	if p.OneHot {
		return graph.OneHot(b.In[0], classes, b.Out[0].Dtype())
	}
	return b.In[0]
}

// LinearOp is Fn(x·W + bias), where bias may be absent.
type LinearOp struct {
	Product
	Fn kernel.Activation
}

// NewLinearOp has no activation; a rewrite adds that.
func NewLinearOp(x, w, bias array.Spec) LinearOp {
	lead, k := splitLast(x)
	n := matrixAxis(x, w, 0, k)
	fail.Must(array.SameDtype(x, w, bias))
	if !bias.IsZero() && (bias.Rank() != 1 || bias.Shape[0] != n || bias.Classes > 0) {
		fail.Shape.With("bias is %v, want shape [%d]", bias, n)
	}
	return LinearOp{Product: Product{M: array.Product(lead), N: n, K: k, OneHot: x.Classes > 0}}
}

func (LinearOp) Name() string                            { return "linear" }
func (op LinearOp) Outputs(in []array.Spec) []array.Spec { return op.rowsOut(in[0], in[1]) }

func (op LinearOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	if op.OneHot {
		return kernel.Run(b, kernel.TakeRows{Dst: out[0], Src: in[1], Index: in[0], Bias: in[2],
			Outer: 1, Rows: op.K, Width: op.N, Fn: op.Fn})
	}
	return kernel.Run(b, kernel.MatMul{C: out[0], A: in[0], B: in[1], Bias: in[2],
		Batch: 1, M: op.M, N: op.N, K: op.K, Fn: op.Fn})
}

// RunEmpty is for a K of 0, where every row is Fn(bias).
func (op LinearOp) RunEmpty(b *kernel.Backend, out, in []kernel.Buffer) (err error) {
	if in[2].IsZero() {
		err = kernel.Run(b, kernel.Fill{Dst: out[0]})
	} else {
		err = array.NewWalk([]int{op.M, op.N}, []int{op.N, 1}, []int{0, 1}).Copy(b, out[0], in[2])
	}
	if err != nil || op.Fn == kernel.Identity {
		return err
	}
	return MapOp{Formula: kernel.Formula{Fn: op.Fn}}.Run(b, out, out)
}

func (op LinearOp) Grad(b graph.Backward) []*Node {
	grads, dz := make([]*Node, 3), ActivateGrad(op.Fn, b.Grad[0], b.Out[0])
	if b.Need[0] {
		grads[0] = MatMulT(dz, b.In[1])
	}
	if b.Need[1] {
		grads[1] = TMatMul(op.x(b, op.K), dz)
	}
	if b.Need[2] {
		grads[2] = SumTo(dz, []int{op.N})
	}
	return grads
}

// Linear applies LinearOp without an activation. bias may be nil.
func Linear(x, w, bias *Node) *Node {
	if m, adapted := lowRankOf(w); adapted {
		return m.linear(x, bias)
	}
	Lift(&x, &w, &bias)
	stored, spec := graph.Operand(x)
	return graph.Apply(NewLinearOp(spec, graph.SpecOf(w), graph.SpecOf(bias)), stored, w, bias)
}

// MatMulTOp is x·Wᵀ. For a one-hot x it gathers columns into output 1, and transposes that.
type MatMulTOp struct {
	Product
	transpose array.Walk
}

func NewMatMulTOp(x, w array.Spec) MatMulTOp {
	lead, k := splitLast(x)
	op := MatMulTOp{Product: Product{M: array.Product(lead), N: matrixAxis(x, w, 1, k), K: k, OneHot: x.Classes > 0}}
	fail.Must(array.SameDtype(x, w))
	if op.OneHot {
		_, op.transpose = array.Permuted([]int{op.N, op.M}, []int{1, 0})
	}
	return op
}

func (MatMulTOp) Name() string { return "matmul" }

func (op MatMulTOp) Outputs(in []array.Spec) []array.Spec {
	out := op.rowsOut(in[0], in[1])
	if op.OneHot {
		out = append(out, in[1].WithShape(op.N, op.M))
	}
	return out
}

func (op MatMulTOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	if !op.OneHot {
		return kernel.Run(b, kernel.MatMul{C: out[0], A: in[0], B: in[1], Batch: 1, M: op.M, N: op.N, K: op.K, TransB: true})
	}
	err := kernel.Run(b, kernel.TakeRows{Dst: out[1], Src: in[1], Index: in[0], Outer: op.N, Rows: op.K, Width: 1})
	if err != nil {
		return err
	}
	return op.transpose.Copy(b, out[0], out[1])
}

func (op MatMulTOp) Grad(b graph.Backward) []*Node {
	grads := make([]*Node, 2)
	if b.Need[0] {
		grads[0] = Linear(b.Grad[0], b.In[1], nil)
	}
	if b.Need[1] {
		grads[1] = TMatMul(b.Grad[0], op.x(b, op.K))
	}
	return grads
}

// MatMulT applies MatMulTOp.
func MatMulT(x, w *Node) *Node {
	Lift(&x, &w)
	stored, spec := graph.Operand(x)
	return graph.Apply(NewMatMulTOp(spec, graph.SpecOf(w)), stored, w)
}

// TMatMulOp is xᵀ·A, summed over all leading axes. A is dense.
type TMatMulOp struct{ Product }

func NewTMatMulOp(x, a array.Spec) TMatMulOp {
	lead, m := splitLast(x)
	if a.Classes > 0 {
		fail.Type.With("A is %v, want a dense array", a)
	}
	if a.Rank() == 0 || !slices.Equal(a.Shape[:a.Rank()-1], lead) {
		fail.Shape.With("x has shape %v and A has shape %v; all but their last axes must match", x.FullShape(), a.Shape)
	}
	fail.Must(array.SameDtype(x, a))
	return TMatMulOp{Product{M: m, N: a.Shape[a.Rank()-1], K: array.Product(lead), OneHot: x.Classes > 0}}
}

func (TMatMulOp) Name() string                            { return "matmul" }
func (op TMatMulOp) Outputs(in []array.Spec) []array.Spec { return shaped(in[1], []int{op.M, op.N}) }

func (op TMatMulOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	if op.OneHot {
		return kernel.Run(b, kernel.AddRows{Dst: out[0], Src: in[1], Index: in[0],
			Outer: 1, Rows: op.M, Width: op.N, Clear: true})
	}
	return kernel.Run(b, kernel.MatMul{C: out[0], A: in[0], B: in[1], Batch: 1, M: op.M, N: op.N, K: op.K, TransA: true})
}

func (op TMatMulOp) Grad(b graph.Backward) []*Node {
	grads := make([]*Node, 2)
	if b.Need[0] {
		grads[0] = MatMulT(b.In[1], b.Grad[0])
	}
	if b.Need[1] {
		grads[1] = Linear(op.x(b, op.M), b.Grad[0], nil)
	}
	return grads
}

// TMatMul applies TMatMulOp, by way of the transpose if only a is one-hot.
func TMatMul(x, a *Node) *Node {
	Lift(&x, &a)
	stored, spec := graph.Operand(x)
	if _, other := graph.Operand(a); other.Classes > 0 && spec.Classes == 0 {
		return Permute(TMatMul(a, x), 1, 0)
	}
	return graph.Apply(NewTMatMulOp(spec, graph.SpecOf(a)), stored, a)
}

package op

import (
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ops"
)

// MatMul returns x·W, [..., n], for x [..., k] and W [k, n]. For a one-hot x it gathers
// rows of W, and the gradient of W is a scatter-add.
//
// Other ranks are as in torch.matmul. A vector W [k] gives [...], and the leading axes
// of W [..., k, n] broadcast as in [BatchMatMul], where a vector x counts as one row.
func MatMul(x, w *Node) (*Node, error) {
	return build("matmul", func() *Node { return ops.MatMul(x, w) }, x, w)
}

// Linear returns x·W + bias, as [MatMul] does, for a matrix W and bias [n] or nil.
func Linear(x, w, bias *Node) (*Node, error) {
	return build("linear", func() *Node {
		if bias != nil {
			graph.Require(x, w, bias)
		}
		return ops.Linear(x, w, bias)
	}, x, w)
}

// MatMulT returns x·Wᵀ, [..., n], for x [..., k] and W [n, k]. For a one-hot x it gathers columns.
func MatMulT(x, w *Node) (*Node, error) {
	return build("matmul", func() *Node { return ops.MatMulT(x, w) }, x, w)
}

// TMatMul returns xᵀ·A, [m, n], for x [..., m] and A [..., n] with the same leading axes,
// which it sums over. For a one-hot x it adds each row of A to the row of its class.
func TMatMul(x, a *Node) (*Node, error) {
	return build("matmul", func() *Node { return ops.TMatMul(x, a) }, x, a)
}

// BatchMatMul returns the matrix products [..., m, n] of a [..., m, k] and b [..., k, n].
// The leading axes broadcast as in [Add].
func BatchMatMul(a, b *Node) (*Node, error) {
	return build("batch matmul", func() *Node { return ops.BatchMatMul(a, b) }, a, b)
}

// Einsum sums products of x and the other operands by an equation, as torch.einsum does:
// Einsum(q, "bqd,bkd->bqk", k). Each letter names an axis, and "..." any number of them. Axes with one
// name broadcast between operands, and within one give its diagonal. Names that the result lacks are
// summed. Without "->" it has the ellipsis and then the letters that occur once, in alphabetical order.
// Operands are multiplied from left to right.
func Einsum(x *Node, equation string, others ...*Node) (*Node, error) {
	operands := append([]*Node{x}, others...)
	return build("einsum", func() *Node { return ops.Einsum(equation, operands) }, operands...)
}

package ops

import (
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// BatchMatMul multiplies the matrices in the last two axes of x and y, whose other axes broadcast.
func BatchMatMul(x, y *Node) *Node {
	Lift(&x, &y)
	a, b := graph.SpecOf(x), graph.SpecOf(y)
	fail.Must(array.SameDtype(a, b))
	aLead, bLead := a.Rank()-2, b.Rank()-2
	if aLead < 0 || bLead < 0 || a.Shape[aLead+1] != b.Shape[bLead] {
		fail.Shape.With("the operands have shapes %v and %v, want [..., m, k] and [..., k, n]", a.Shape, b.Shape)
	}
	if bLead == 0 {
		return Linear(x, y, nil)
	}
	lead := BroadcastShape(a.Shape[:aLead], b.Shape[:bLead])
	x, y = BroadcastTo(x, slices.Concat(lead, a.Shape[aLead:])), BroadcastTo(y, slices.Concat(lead, b.Shape[bLead:]))
	return batchProduct(x, y, false, false)
}

// BatchMatMulOp multiplies matrices, each perhaps transposed, under the same leading axes.
type BatchMatMulOp struct {
	graph.ZeroIfEmpty
	TransA, TransB bool
	batch, m, n, k int
}

func batchProduct(x, y *Node, transX, transY bool) *Node {
	sides := func(n *Node, transposed bool) (rows, columns int) {
		matrix := n.Shape()[n.Dims()-2:]
		if transposed {
			return matrix[1], matrix[0]
		}
		return matrix[0], matrix[1]
	}
	op := BatchMatMulOp{TransA: transX, TransB: transY, batch: array.Product(x.Shape()[:x.Dims()-2])}
	op.m, op.k = sides(x, transX)
	_, op.n = sides(y, transY)
	return graph.Apply(op, x, y)
}

func (BatchMatMulOp) Name() string { return "batch matmul" }

func (op BatchMatMulOp) Outputs(in []array.Spec) []array.Spec {
	return shaped(in[0], array.Append(in[0].Shape[:in[0].Rank()-2], op.m, op.n))
}

func (op BatchMatMulOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.MatMul{C: out[0], A: in[0], B: in[1],
		Batch: op.batch, M: op.m, N: op.n, K: op.k, TransA: op.TransA, TransB: op.TransB})
}

func (op BatchMatMulOp) Grad(b graph.Backward) []*Node {
	// An operand that was read transposed gets the transposed product.
	product := func(transposed bool, p, q *Node, transP, transQ bool) *Node {
		if transposed {
			return batchProduct(q, p, !transQ, !transP)
		}
		return batchProduct(p, q, transP, transQ)
	}
	return []*Node{
		product(op.TransA, b.Grad[0], b.In[1], false, !op.TransB),
		product(op.TransB, b.In[0], b.Grad[0], !op.TransA, false),
	}
}

// MixRowsOp maps a table, indices and shares to Σi shares[..., i]·table[index[..., i]], as [..., width].
// The shares count as constants.
type MixRowsOp struct {
	graph.ZeroIfEmpty
	bag, width int
}

// MixRows applies a MixRowsOp.
func MixRows(table, index, shares *Node) *Node {
	op := MixRowsOp{bag: index.Shape()[index.Dims()-1], width: floatSpec(table).Shape[1]}
	checkAddressable(graph.SpecOf(table).Shape, 0, graph.SpecOf(index))
	return graph.Apply(op, table, index, shares)
}

func (MixRowsOp) Name() string { return "bag" }

func (op MixRowsOp) Outputs(in []array.Spec) []array.Spec {
	return shaped(in[0], array.Append(in[1].Shape[:in[1].Rank()-1], op.width))
}

func (op MixRowsOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.MixRows{Dst: out[0], Table: in[0], Index: in[1], Share: in[2], Bag: op.bag, Width: op.width})
}

// Grad gives the table the gradient of a product with a one-hot array, which a lazy solver recognises.
func (op MixRowsOp) Grad(b graph.Backward) []*Node {
	table, bags := graph.SpecOf(b.In[0]), graph.SpecOf(b.Grad[0]).Len()/op.width
	rows := Binary(kernel.Mul, Reshape(b.In[2], bags, op.bag, 1), Reshape(b.Grad[0], bags, 1, op.width))
	return []*Node{TMatMul(graph.OneHot(Reshape(b.In[1], bags, op.bag), table.Shape[0], table.Dtype), rows)}
}

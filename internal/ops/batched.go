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
		fail.With("the operands have shapes %v and %v, want [..., m, k] and [..., k, n]", a.Shape, b.Shape)
	}
	if bLead == 0 {
		return Linear(x, y, nil)
	}
	lead := BroadcastShape(a.Shape[:aLead], b.Shape[:bLead])
	return batchProduct(BroadcastTo(x, slices.Concat(lead, a.Shape[aLead:])), BroadcastTo(y, slices.Concat(lead, b.Shape[bLead:])), false, false)
}

// batchProduct multiplies matrices, each perhaps transposed, under the same leading axes.
func batchProduct(x, y *Node, transX, transY bool) *Node {
	sides := func(n *Node, transposed bool) (rows, columns int) {
		if rows, columns = n.Shape()[n.Dims()-2], n.Shape()[n.Dims()-1]; transposed {
			return columns, rows
		}
		return rows, columns
	}
	lead := x.Shape()[:x.Dims()-2]
	k := kernel.MatMul{Batch: array.Product(lead), TransA: transX, TransB: transY}
	k.M, k.K = sides(x, transX)
	_, k.N = sides(y, transY)
	return graph.Apply(&graph.Op{Name: "batch matmul", Out: graph.Specs(graph.SpecOf(x).WithShape(array.Append(lead, k.M, k.N)...)),
		Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
			k := k
			k.C, k.A, k.B = out[0], in[0], in[1]
			return kernel.Run(b, k)
		},
		Grad: func(b graph.Backward) []*Node {
			// An operand that was read transposed gets the transposed product.
			product := func(transposed bool, p, q *Node, transP, transQ bool) *Node {
				if transposed {
					return batchProduct(q, p, !transQ, !transP)
				}
				return batchProduct(p, q, transP, transQ)
			}
			return []*Node{product(transX, b.Grad[0], b.In[1], false, !transY), product(transY, b.In[0], b.Grad[0], !transX, false)}
		}}, x, y)
}

// MixRows returns Σi shares[..., i]·table[index[..., i]], as [..., width]. shares counts as a constant.
// The gradient of table is that of a product with a one-hot array, which a lazy solver recognises.
func MixRows(table, index, shares *Node) *Node {
	spec, shape := floatSpec(table), graph.SpecOf(index).Shape
	lead, bag, width := shape[:len(shape)-1], shape[len(shape)-1], spec.Shape[1]
	return graph.Apply(&graph.Op{Name: "bag", Out: graph.Specs(spec.WithShape(array.Append(lead, width)...)),
		Run: func(b *kernel.Backend, out, in []kernel.Buffer) error {
			return kernel.Run(b, kernel.MixRows{Dst: out[0], Table: in[0], Index: in[1], Share: in[2], Bag: bag, Width: width})
		},
		Grad: func(b graph.Backward) []*Node {
			rows := Binary(kernel.Mul, Reshape(b.In[2], -1, bag, 1), Reshape(b.Grad[0], -1, 1, width))
			return []*Node{TMatMul(graph.OneHot(Reshape(b.In[1], -1, bag), spec.Shape[0], spec.Dtype), rows)}
		}}, table, index, shares)
}

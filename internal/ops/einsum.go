package ops

import (
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// MatMul is the product of torch.matmul: vectors count as a row or a column, and leading axes broadcast.
func MatMul(x, w *Node) *Node {
	a, b := graph.SpecOf(x).Shape, graph.SpecOf(w).Shape
	switch {
	case len(b) == 2:
		return Linear(x, w, nil)
	case len(a) == 0 || len(b) == 0 || a[len(a)-1] != b[max(len(b)-2, 0)]:
		fail.Shape.With("the operands have shapes %v and %v, want [..., k] and [k] or [..., k, n]", a, b)
	case len(b) == 1:
		return Squeeze(Linear(x, Unsqueeze(w, 1), nil), []int{-1})
	case len(a) == 1:
		return Squeeze(BatchMatMul(Unsqueeze(x, 0), w), []int{-2})
	}
	return BatchMatMul(x, w)
}

// labelled is an array whose axes have distinct labels.
type labelled struct {
	node   *Node
	labels []label
}

// Einsum multiplies the operands from left to right, and sums each label as soon as nothing later has it.
func Einsum(equation string, xs []*Node) *Node {
	xs = slices.Clone(xs)
	shapes, lifted := make([][]int, len(xs)), make([]**Node, len(xs))
	for i, x := range xs {
		shapes[i], lifted[i] = graph.SpecOf(x).Shape, &xs[i]
	}
	Lift(lifted...)
	labels, result := parseEquation(equation, shapes)
	lengths := labelLengths(labels, shapes)
	operands := make([]labelled, len(xs))
	for i, x := range xs {
		operands[i] = withLabels(x, labels[i], lengths)
	}
	y := operands[0]
	for i := 1; i < len(operands); i++ {
		needed := slices.Clone(result)
		for _, later := range operands[i+1:] {
			needed = append(needed, later.labels...)
		}
		y = contract(y, operands[i], needed)
	}
	y = y.keeping(result)
	_, shape := y.axes(result)
	return Reshape(y.grouped(result), shape...)
}

// labelLengths checks that the axes with one label broadcast, and returns their common lengths.
func labelLengths(labels [][]label, shapes [][]int) map[label]int {
	lengths := map[label]int{}
	for i, shape := range shapes {
		for axis, l := range labels[i] {
			n := shape[axis]
			if first := shape[slices.Index(labels[i], l)]; first != n {
				fail.Shape.With("operand %d has shape %v, where %v has lengths %d and %d", i, shape, l, first, n)
			}
			switch known, seen := lengths[l]; {
			case !seen || known == 1:
				lengths[l] = n
			case n != known && n != 1:
				fail.Shape.With("%v has length %d in operand %d, of shape %v, but %d in an earlier one",
					l, n, i, shape, known)
			}
		}
	}
	return lengths
}

// withLabels takes the diagonal of the axes that share a label, and drops those that broadcast.
// Other axes of length 1 stay, so that a batch of one sample gives the same ops as a larger one.
func withLabels(x *Node, labels []label, lengths map[label]int) labelled {
	var distinct []label
	var shape, strides []int
	for axis, stride := range array.Strides(x.Shape()) {
		switch at, n := slices.Index(distinct, labels[axis]), x.Shape()[axis]; {
		case at >= 0:
			strides[at] += stride
		case n == lengths[labels[axis]]:
			distinct, shape, strides = append(distinct, labels[axis]), append(shape, n), append(strides, stride)
		}
	}
	if array.Product(shape) == graph.SpecOf(x).Len() {
		return labelled{graph.Reshape(x, shape), distinct}
	}
	return labelled{graph.Apply(newStridedOp(shape, strides, 0), x), distinct}
}

// among divides labels, in order, into those that are in set and the rest.
func among(labels, set []label) (in, out []label) {
	for _, l := range labels {
		if slices.Contains(set, l) {
			in = append(in, l)
		} else {
			out = append(out, l)
		}
	}
	return in, out
}

func (x labelled) axes(labels []label) (axes, lengths []int) {
	for _, l := range labels {
		axis := slices.Index(x.labels, l)
		axes, lengths = append(axes, axis), append(lengths, x.node.Shape()[axis])
	}
	return axes, lengths
}

// keeping sums over the labels that are not needed.
func (x labelled) keeping(needed []label) labelled {
	kept, summed := among(x.labels, needed)
	if len(summed) == 0 {
		return x
	}
	axes, _ := x.axes(summed)
	return labelled{Sum(x.node, axes, false), kept}
}

// grouped returns x with one axis for each group of labels.
func (x labelled) grouped(groups ...[]label) *Node {
	var order, shape []int
	for _, group := range groups {
		axes, lengths := x.axes(group)
		order, shape = append(order, axes...), append(shape, array.Product(lengths))
	}
	return graph.Reshape(permuted(x.node, order), shape)
}

// matrices returns x as [batch, rows, columns], or as the transpose of that if it needs no copy.
func (x labelled) matrices(batch, rows, columns []label) (_ *Node, transposed bool) {
	if len(rows) > 0 && len(columns) > 0 && slices.Equal(x.labels, slices.Concat(batch, columns, rows)) {
		return x.grouped(batch, columns, rows), true
	}
	return x.grouped(batch, rows, columns), false
}

// contract multiplies a and b, and sums over the labels that are not needed.
func contract(a, b labelled, needed []label) labelled {
	a = a.keeping(slices.Concat(needed, b.labels))
	b = b.keeping(slices.Concat(needed, a.labels))
	shared, rows := among(a.labels, b.labels)
	_, columns := among(b.labels, a.labels)
	batch, inner := among(shared, needed)

	var y *Node
	switch {
	case len(inner) == 0:
		y = Binary(kernel.Mul, a.grouped(batch, rows, nil), b.grouped(batch, nil, columns))
	case len(rows)+len(columns) == 0:
		y = Sum(Binary(kernel.Mul, a.grouped(batch, inner), b.grouped(batch, inner)), []int{1}, false)
	default:
		left, transLeft := a.matrices(batch, rows, inner)
		right, transRight := b.matrices(batch, inner, columns)
		y = batchProduct(left, right, transLeft, transRight)
	}
	_, leading := a.axes(slices.Concat(batch, rows))
	_, trailing := b.axes(columns)
	return labelled{graph.Reshape(y, append(leading, trailing...)), slices.Concat(batch, rows, columns)}
}

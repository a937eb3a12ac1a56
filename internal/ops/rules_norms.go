package ops

import (
	"math"
	"slices"

	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// rowMeanOf returns the pattern of the mean along the last axis, which stays with length 1.
func rowMeanOf(x *pattern) *pattern {
	return stepOf(func(op SumOp, s *graph.Step) bool {
		return op.Mean && slices.Equal(op.Axes, []int{s.In[0].Dims() - 1})
	}, x).pattern
}

// spelledNorms finds layer norm and RMS norm without a weight, which affineIntoRowNorm adds.
func spelledNorms() (all []rule) {
	for _, rms := range []bool{false, true} {
		x, epsilon := anyNode(), numberThat(func(e float64) bool { return e >= 0 && !math.IsInf(e, 0) })
		centred := x
		if !rms {
			centred = binaryOf(kernel.Sub, x, rowMeanOf(x))
		}
		variance := sumOf(rowMeanOf(productOf(centred, centred)), epsilon)
		deviation := mapOf(variance, kernel.Sqrt)
		inverse := either(mapOf(deviation, kernel.Reciprocal), quotientOf(numberNear(1), deviation), mapOf(variance, kernel.Rsqrt))
		for _, root := range []*pattern{quotientOf(centred, deviation), productOf(centred, inverse)} {
			all = append(all, rule{root, func(m *match) *Node {
				if !m.keepsShape(x) {
					return nil
				}
				shape := graph.SpecOf(m.node(x)).Shape
				return RowNorm(m.node(x), shape[len(shape)-1:], nil, nil, m.number(epsilon), rms)
			}})
		}
	}
	return all
}

// affineIntoRowNorm fuses norm(…)·weight, and then + bias, where the norm had none.
func affineIntoRowNorm() []rule {
	fills := func(value float64) *pattern {
		return &pattern{holds: func(n *Node) bool {
			op, s := graph.MadeBy[graph.FullOp](n)
			return s != nil && op.Value == value && n.Dims() == 1
		}}
	}
	into := func(operand int, fn kernel.Operator, weight *pattern) rule {
		norm, row := stepOf[RowNormOp](nil, anyNode(), weight, fills(0)), anyNode()
		return rule{binaryOf(fn, norm.pattern, row), func(m *match) *Node {
			op, in := norm.in(m)
			if !isRow(m.node(row), in[0]) {
				return nil
			}
			in = slices.Clone(in)
			in[operand] = asVector(m.node(row))
			return graph.Apply(op, in...)
		}}
	}
	return []rule{into(1, kernel.Mul, fills(1)), into(2, kernel.Add, anyNode())}
}

// biasIntoProduct fuses x·W + bias.
func biasIntoProduct() rule {
	linear := stepOf(func(op LinearOp, s *graph.Step) bool { return op.Fn == kernel.Identity && s.In[2] == nil })
	bias := anyNode()
	return rule{sumOf(linear.pattern, bias), func(m *match) *Node {
		op, in := linear.in(m)
		if !isRow(m.node(bias), m.node(linear.pattern)) {
			return nil
		}
		return graph.Apply(op, in[0], in[1], asVector(m.node(bias)))
	}}
}

// permuteTwice makes one permutation of two, which is often none.
func permuteTwice() rule {
	first := stepOf[PermuteOp](nil)
	second := stepOf[PermuteOp](nil, first.pattern)
	return rule{second.pattern, func(m *match) *Node {
		inner, in := first.in(m)
		outer, _ := second.in(m)
		axes := make([]int, len(outer.Axes))
		for i, axis := range outer.Axes {
			axes[i] = inner.Axes[axis]
		}
		return Permute(in[0], axes...)
	}}
}

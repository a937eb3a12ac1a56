package onnxops

import (
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/onnxpb"
	"github.com/nn/nn/internal/ops"
)

// multiply works in float64 for integers, which devices do not multiply. That is exact below 2⁵³.
func multiply(f func(xs []*node) *node, operands ...*node) *node {
	return inFloats(operands[0], func(first *node) *node {
		if first != operands[0] {
			for i, x := range operands {
				operands[i] = ops.Convert(x, first.Dtype())
			}
		}
		return f(operands)
	})
}

func matMul(c *call) *node {
	if y := c.dequantisedProduct(matrixProduct); y != nil {
		return y
	}
	return multiply(func(xs []*node) *node { return ops.MatMul(xs[0], xs[1]) }, c.in(0), c.in(1))
}

func einsum(c *call) *node {
	c.require("equation")
	equation := c.attribute("equation", onnxpb.Attribute_STRING).GetS()
	return multiply(func(xs []*node) *node { return ops.Einsum(equation, xs) }, c.all()...)
}

func gemm(c *call) *node {
	finish := func(product *node) *node {
		y := ops.Scale(product, c.float("alpha", 1))
		if beta := c.float("beta", 1); c.has(2) && beta != 0 {
			return add(y, ops.Scale(ops.Convert(c.in(2), y.Dtype()), beta))
		}
		return y
	}
	a, _ := c.ranked(0, 2, 2)
	if c.flag("transA") {
		a = permute(a, 1, 0)
	} else if y := c.dequantisedProduct(gemmProduct(c.flag("transB"))); y != nil {
		return finish(y)
	}
	b, _ := c.ranked(1, 2, 2)
	if c.flag("transB") { // a rewrite reads it in place
		b = permute(b, 1, 0)
	}
	return multiply(func(xs []*node) *node { return finish(ops.Linear(xs[0], xs[1], nil)) }, a, b)
}

// determinant eliminates one column at a time, from the row where that is largest.
func determinant(c *call) *node {
	x, shape := c.ranked(0, 2, anyRank)
	lead, n := shape[:len(shape)-2], shape[len(shape)-1]
	c.chargeSteps(n)
	batch := array.Product(lead)
	x = reshape(x, batch, n, n)
	result := ops.Full(x.Graph(), x.Dtype(), 1, []int{batch, 1, 1})
	for ; n > 1; n-- {
		best := reshape(ops.ArgMax(ops.Abs(sliced(x, 2, 0, 1)), []int{1}), batch, 1, 1)
		row := ops.Gather(x, 1, expanded(best, []int{batch, 1, n}))
		pivot := sliced(row, 2, 0, 1)
		result = mul(result, ops.Where(best, ops.Scale(pivot, -1), pivot)) // swapping rows changes the sign
		others := ops.Where(equal(best, along(counting(c, n), 1, 3)), sliced(x, 1, 0, 1), x)
		shares := div(sliced(others, 2, 0, 1), ops.Where(pivot, pivot, number(x, 1)))
		x = sliced(sliced(sub(others, mul(shares, row)), 1, 1, n), 2, 1, n)
	}
	return reshape(mul(result, x), lead...)
}

package onnxops

import (
	"cmp"
	"math"
	"strings"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/op"
)

// heads returns an operand as [batch, heads, steps, depth]. One of 3 axes has its heads side by side.
func heads(c *call, operand int, count string) *node {
	x, shape := c.ranked(operand, 3, 4)
	if len(shape) == 4 {
		return x
	}
	n := c.count(count)
	return permute(reshape(x, shape[0], shape[1], n, shape[2]/n), 0, 2, 1, 3)
}

// headsLike undoes heads, if operand 0 has 3 axes.
func headsLike(c *call, x *node) *node {
	if c.in(0).Dims() == 4 {
		return x
	}
	s := shapeOf(x)
	return reshape(permute(x, 0, 2, 1, 3), s[0], s[2], s[1]*s[3])
}

// sharing returns how many heads of the query share one of the key.
func sharing(query, key *node) int {
	queries, keys := shapeOf(query)[1], shapeOf(key)[1]
	if keys == 0 || queries%keys != 0 {
		fail.Shape.With("the query has %d heads, want a multiple of the key's %d", queries, keys)
	}
	return queries / keys
}

// attend spells attention out. A rewrite rule fuses it where the scores are not a result.
func attend(c *call) []*node {
	q, k, v := heads(c, 0, "q_num_heads"), heads(c, 1, "kv_num_heads"), heads(c, 2, "kv_num_heads")
	past := 0
	if c.has(4) {
		pastKeys, shape := c.ranked(4, 4, 4)
		k, v, past = ops.Concat(2, pastKeys, k), ops.Concat(2, c.in(5), v), shape[2]
	}
	shared := func(x *node) *node {
		if n := sharing(q, k); n > 1 {
			return ops.RepeatInterleave(x, 1, n)
		}
		return x
	}
	var stages [4]*node
	scale := c.float("scale", float32(1/math.Sqrt(float64(shapeOf(q)[3]))))
	stages[0] = ops.Scale(ops.MatMul(q, permute(shared(k), 0, 1, 3, 2)), scale)
	stages[1] = stages[0]
	if limit := c.float("softcap", 0); limit != 0 {
		stages[1] = ops.Scale(apply(kernel.Tanh, ops.Scale(stages[0], 1/limit)), limit)
	}
	stages[2] = plusAny(stages[1], attentionBias(c, stages[1], past))
	stages[3] = ops.Softmax(stages[2], -1, false)
	mode := c.int("qk_matmul_output_mode", 0)
	if mode < 0 || mode >= len(stages) {
		fail.With("qk_matmul_output_mode is %d, want from 0 to 3", mode)
	}
	weights := stages[3]
	if c.has(3) || c.has(6) { // a query may see no key
		weights = ops.Where(isNaN(weights), number(weights, 0), weights)
	}
	return []*node{headsLike(c, ops.MatMul(weights, shared(v))), k, v, stages[mode]}
}

// attentionBias returns what the masks add to the scores, or nil.
func attentionBias(c *call, scores *node, past int) (bias *node) {
	queries, keys := shapeOf(scores)[2], shapeOf(scores)[3]
	allow := func(allowed *node) *node { return ops.Where(allowed, number(scores, 0), number(scores, math.Inf(-1))) }
	if c.has(3) {
		mask, shape := c.ranked(3, 1, 4)
		if bias = ops.Convert(mask, scores.Dtype()); mask.Dtype() == tensor.Bool {
			bias = allow(mask)
		}
		if short := keys - shape[len(shape)-1]; short > 0 {
			bias = padded(bias, math.Inf(-1), []int{0}, []int{short})
		}
	}
	if c.flag("is_causal") {
		later := less(plus(along(counting(c, queries), 0, 2), float64(past)), counting(c, keys))
		bias = plusAny(allow(fail.Must(op.LogicalNot(later))), bias)
	}
	if c.has(6) {
		bias = plusAny(allow(less(counting(c, keys), along(c.in(6), 0, 4))), bias)
	}
	return bias
}

func rotary(c *call) *node {
	x := heads(c, 0, "num_heads")
	s := shapeOf(x)
	half := cmp.Or(c.int("rotary_embedding_dim", 0), s[3]) / 2
	angles := func(operand int) *node {
		cache := c.in(operand)
		if c.has(3) {
			cache = ops.IndexSelect(cache, 0, c.in(3))
		}
		return ops.Unsqueeze(ops.Slice(cache, -1, 0, half), -3)
	}
	cos, sin := angles(1), angles(2)
	pairs, axis := []int{s[0], s[1], s[2], 2, half}, 3
	if c.flag("interleaved") {
		pairs, axis = []int{s[0], s[1], s[2], half, 2}, 4
	}
	parts := ops.Unstack(reshape(sliced(x, 3, 0, 2*half), pairs...), axis)
	a, b := parts[0], parts[1]
	y := reshape(ops.Stack(axis, sub(mul(a, cos), mul(b, sin)), add(mul(a, sin), mul(b, cos))), s[0], s[1], s[2], 2*half)
	if 2*half < s[3] {
		y = ops.Concat(3, y, sliced(x, 3, 2*half, s[3]))
	}
	return headsLike(c, y)
}

// linearAttention updates a state [batch, heads, key depth, value depth] one step at a time.
func linearAttention(c *call) []*node {
	c.ranked(0, 3, 3)
	q, k, v := heads(c, 0, "q_num_heads"), heads(c, 1, "kv_num_heads"), heads(c, 2, "kv_num_heads")
	rule, s, group := c.choice("update_rule", "gated_delta", "linear", "gated", "delta"), shapeOf(k), sharing(q, k)
	batch, count, steps, depth, width := s[0], s[1], s[2], s[3], shapeOf(v)[3]
	c.chargeSteps(steps)
	state := c.optional(3)
	if state == nil {
		state = ops.Full(q.Graph(), q.Dtype(), 0, []int{batch, count, depth, width})
	}
	outputs := make([]*node, steps)
	for t := range outputs {
		key, written := sliced(k, 2, t, t+1), sliced(v, 2, t, t+1)
		if strings.HasPrefix(rule, "gated") {
			state = mul(state, apply(kernel.Exp, reshape(ops.Select(c.in(4), 1, t), batch, count, -1, 1)))
		}
		if strings.HasSuffix(rule, "delta") {
			written = mul(sub(written, ops.MatMul(key, state)), reshape(ops.Select(c.in(5), 1, t), batch, -1, 1, 1))
		}
		state = add(state, mul(reshape(key, batch, count, depth, 1), written))
		outputs[t] = reshape(ops.MatMul(reshape(ops.Select(q, 2, t), batch, count, group, depth), state), batch, count*group*width)
	}
	return []*node{ops.Scale(ops.Stack(1, outputs...), cmp.Or(c.float("scale", 0), 1/math.Sqrt(float64(depth)))), state}
}

package op

import (
	"math"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// Dropout zeroes each element with probability rate, in [0, 1), and divides the rest by
// 1-rate. key picks the elements: take a new one for each use, from nn.Scope.Key in a
// layer or from [NewKey] in a graph of your own.
func Dropout(x *Node, rate float64, key *Node) (*Node, error) {
	return build("dropout", func() *Node { return ops.Dropout(x, rate, key) }, x, key)
}

// NewKey adds a source of randomness to g, which gives new numbers on each run.
func NewKey(g *gorgonia.ExprGraph, seed int64) (*Node, error) {
	return build("key", func() *Node { return ops.NewKey(g, seed) })
}

// Rand draws floats uniformly from (0, 1). Like each random op, it takes a new key for each use, as
// [Dropout] does. Its numbers are the same on every device, and it has no gradient.
func Rand(key *Node, dt tensor.Dtype, shape ...int) (*Node, error) {
	return build("rand", func() *Node { return ops.Uniform(key, dt, shape) }, key)
}

// RandLike is [Rand] with the shape and element type of x.
func RandLike(x, key *Node) (*Node, error) {
	return build("rand", func() *Node { return ops.Uniform(key, x.Dtype(), x.Shape()) }, x, key)
}

// Randn draws from the standard normal distribution. Devices agree to rounding.
func Randn(key *Node, dt tensor.Dtype, shape ...int) (*Node, error) {
	return build("randn", func() *Node { return normal(key, dt, shape) }, key)
}

// RandnLike is [Randn] with the shape and element type of x.
func RandnLike(x, key *Node) (*Node, error) {
	return build("randn", func() *Node { return normal(key, x.Dtype(), x.Shape()) }, x, key)
}

// normal is the Box-Muller transform, which makes two numbers of each radius and angle.
func normal(key *Node, dt tensor.Dtype, shape []int) *Node {
	fail.Check(array.CheckShape(shape))
	n := array.Product(shape)
	u := Of(ops.Uniform(key, dt, []int{2, (n + 1) / 2}))
	radius, angle := u.Select(0, 0).Log().Mul(-2).Sqrt(), u.Select(0, 1).Mul(2*math.Pi)
	both := radius.Mul(angle.Cos()).Concat(0, radius.Mul(angle.Sin()))
	return graph.Reshape(fail.Must(both.Slice(0, 0, n).Node()), slices.Clone(shape))
}

// Bernoulli returns 1 with each probability in p, and otherwise 0, in the type of p.
// A probability outside [0, 1], or NaN, fails the run.
func Bernoulli(p, key *Node) (*Node, error) {
	return build("bernoulli", func() *Node {
		return ops.Compare(kernel.Less, ops.Uniform(key, p.Dtype(), p.Shape()), ops.Probabilities("bernoulli", p))
	}, p, key)
}

// Categorical draws a class for each row of logits [..., classes], with the probabilities of their
// softmax. The result is indices [...]. A class whose logit is -Inf is never drawn.
// A row with NaN or +Inf, or with only -Inf, fails the run.
func Categorical(logits, key *Node) (*Node, error) {
	return build("categorical", func() *Node {
		// Each class waits an exponential time at a rate of its probability, and the first to arrive wins.
		rates := Of(logits).Sub(ops.Peaks(logits)).Exp()
		waits := Of(ops.Uniform(key, logits.Dtype(), logits.Shape())).Log().Neg()
		return fail.Must(rates.Div(waits).ArgMax(-1).Node())
	}, logits, key)
}

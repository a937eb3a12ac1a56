package ops

import (
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// rules is every rewrite. Steps are visited in the order of running, so a rule may match what another made.
var rules = slices.Concat([]rule{
	transposeIntoProduct(),
	activationIntoProducer(),
	reluIntoNorm(),
	sumIntoNorm(),
	poolIntoConv(),
	normIntoConv(),
	biasIntoProduct(),
	biasIntoConv(),
	affineIntoConv(),
	permuteTwice(),
	comparisonAsNumbers(),
	spelledAttention(),
}, gatedActivations(), spelledNorms(), affineIntoRowNorm())

// transposeIntoProduct reads W in place in x·transpose(W), as a layer with a tied weight has it.
func transposeIntoProduct() rule {
	x, w := anyNode(), anyNode()
	transpose := stepOf(func(op PermuteOp, _ *graph.Step) bool { return op.Axes[0] == 1 }, w)
	linear := stepOf(func(op LinearOp, _ *graph.Step) bool { return op.Fn == kernel.Identity }, x, transpose.pattern)
	return rule{linear.pattern, func(m *match) *Node {
		op, in := linear.in(m)
		spec := graph.SpecOf(m.node(x))
		if op.OneHot {
			spec.Classes = op.K
		}
		y := graph.Apply(NewMatMulTOp(spec, graph.SpecOf(m.node(w))), m.node(x), m.node(w))
		if bias := in[2]; bias != nil {
			y = Binary(kernel.Add, y, bias)
		}
		return y
	}}
}

// activating is an op whose kernel can end with any activation.
type activating interface {
	activation() kernel.Activation
	withActivation(kernel.Activation) graph.Op
}

func (op LinearOp) activation() kernel.Activation        { return op.Fn }
func (op ConvOp) activation() kernel.Activation          { return op.Fn }
func (op ConvTransposeOp) activation() kernel.Activation { return op.Fn }
func (op ConvPoolOp) activation() kernel.Activation      { return op.Fn }

func (op LinearOp) withActivation(fn kernel.Activation) graph.Op        { op.Fn = fn; return op }
func (op ConvOp) withActivation(fn kernel.Activation) graph.Op          { op.Fn = fn; return op }
func (op ConvTransposeOp) withActivation(fn kernel.Activation) graph.Op { op.Fn = fn; return op }
func (op ConvPoolOp) withActivation(fn kernel.Activation) graph.Op      { op.Fn = fn; return op }

// activationIntoProducer fuses fn(linear(…)) and fn(conv(…)).
func activationIntoProducer() rule {
	producer := stepOf(func(op activating, _ *graph.Step) bool { return op.activation() == kernel.Identity })
	activate := stepOf(func(op MapOp, _ *graph.Step) bool { return op.Fn.Row().Activation }, producer.pattern)
	return rule{activate.pattern, func(m *match) *Node {
		op, in := producer.in(m)
		next, _ := activate.in(m)
		return graph.Apply(op.withActivation(next.Fn), in...)
	}}
}

// comparisonAsNumbers drops the bools between a comparison and its conversion to numbers, as in an exported one-hot encoding.
func comparisonAsNumbers() rule {
	compare := stepOf[CompareOp](nil)
	bools := stepOf(func(op ConvertOp, _ *graph.Step) bool { return op.To == tensor.Bool }, compare.pattern)
	numbers := stepOf[ConvertOp](nil, bools.pattern)
	return rule{numbers.pattern, func(m *match) *Node {
		op, in := compare.in(m)
		last, _ := numbers.in(m)
		return Convert(graph.Apply(op, in...), last.To)
	}}
}

// normalising is an op that ends with a PlaneNormOp.
type normalising interface {
	norm() PlaneNormOp
	withNorm(PlaneNormOp) graph.Op
}

func (op PlaneNormOp) norm() PlaneNormOp { return op }
func (op ConvNormOp) norm() PlaneNormOp  { return op.Norm }

func (PlaneNormOp) withNorm(n PlaneNormOp) graph.Op   { return n }
func (op ConvNormOp) withNorm(n PlaneNormOp) graph.Op { return ConvNormOp{op.Convolution, n} }

// reluIntoNorm fuses relu(norm(…)).
func reluIntoNorm() rule {
	producer := stepOf[normalising](nil)
	relu := stepOf(func(op MapOp, _ *graph.Step) bool { return op.Fn == kernel.ReLU }, producer.pattern)
	return rule{relu.pattern, func(m *match) *Node {
		op, in := producer.in(m)
		n := op.norm()
		n.ReLU = true
		return graph.Apply(op.withNorm(n), in...)
	}}
}

// sumIntoNorm fuses norm(…) + residual, where both have one shape.
func sumIntoNorm() rule {
	producer := stepOf(func(op normalising, _ *graph.Step) bool { return !op.norm().Residual && !op.norm().ReLU })
	residual := anyNode()
	sum := stepOf(func(op BinaryOp, _ *graph.Step) bool { return op.Fn == kernel.Add }, producer.pattern, residual)
	return rule{sum.pattern, func(m *match) *Node {
		if !graph.SpecOf(m.node(residual)).Equal(graph.SpecOf(m.node(producer.pattern))) {
			return nil
		}
		op, in := producer.in(m)
		n := op.norm()
		n.Residual = true
		return graph.Apply(op.withNorm(n), append(slices.Clip(in), m.node(residual))...)
	}}
}

// poolIntoConv fuses 2x2 max pooling with the convolution of floats before it.
// Activations are monotonic, so the kernel may pool first.
func poolIntoConv() rule {
	conv := stepOf(func(_ ConvOp, s *graph.Step) bool { return dtype.IsFloat(s.Specs[0].Dtype) })
	pool := stepOf[MaxPoolOp](nil, conv.pattern)
	return rule{pool.pattern, func(m *match) *Node {
		op, in := conv.in(m)
		if next, _ := pool.in(m); next.Adaptive || next.Window != op.Squares().Window {
			return nil
		}
		return graph.Apply(ConvPoolOp(op), in...)
	}}
}

// normIntoConv folds a batch normalisation with fixed statistics into the convolution before it.
func normIntoConv() rule {
	conv := bareConv()
	norm := stepOf(func(op PlaneNormOp, _ *graph.Step) bool { return op.Fixed }, conv.pattern)
	return rule{norm.pattern, func(m *match) *Node {
		op, in := conv.in(m)
		n, others := norm.in(m)
		return graph.Apply(ConvNormOp{op.Convolution, n}, slices.Concat(in, others[1:])...)
	}}
}

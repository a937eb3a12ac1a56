package loss

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// Dice is 1 - (2·Σp·t + smooth) / (Σp + Σt + smooth), for p = softmax(output) and the target t. It has a term for
// each sample and class, [batch, classes], whose sums run over that sample's positions. smooth is above 0, and often 1.
//
// output is logits [batch, ..., classes], and target is as for [CrossEntropy]. It takes every option
// but [Smoothing]. [Ignore] leaves out positions, and [ClassWeights] weighs the terms, in the mean too.
func Dice(smooth float64, options ...ClassOption) Loss {
	s := classSettingsOf(options)
	return define("dice", func(logits, target *ops.Node) *ops.Node {
		s.refuseSmoothing()
		rows, k := s.rows(logits, target)
		requireSamples(logits, k.Axis)
		p := ops.Softmax(rows.Scores, -1, false)
		t := membership(k, rows, p.Dtype())
		if k.Ignores {
			p = times(p, massOf(t))
		}
		terms := dice(k.ClassSettings, smooth, p, t, logits, target)
		reduction := chosen(s.reductions)
		if s.weights == nil {
			return reduction.of(terms)
		}
		weights := perClass(terms, s.weights)
		if reduction == Mean {
			weights = ops.Scale(share(weights, Sum.of(weights)), float64(k.Classes))
		}
		return reduction.of(times(terms, weights))
	})
}

// membership returns the target as probabilities [..., classes], with zeros for what is ignored.
func membership(k ops.CrossEntropyOp, rows ops.ClassRows, dt tensor.Dtype) *ops.Node {
	if rows.Indices == nil {
		return withoutIgnored(k, ops.Distributions("dice", ops.Convert(rows.Probabilities, dt), true))
	}
	if !k.Ignores {
		return graph.OneHot(rows.Indices, k.Classes, dt)
	}
	index := ops.Convert(rows.Indices, tensor.Int64)
	counts := ops.Compare(kernel.NotEqual, index, graph.Scalar(index, float64(k.Ignore)))
	hot := graph.OneHot(times(index, counts), k.Classes, dt)
	return times(hot, ops.Unsqueeze(ops.Convert(counts, dt), -1))
}

// BinaryDice is [Dice] for p = sigmoid(output) and a target of the same shape, from 0 to 1.
// It has a term for each sample, [batch, 1], or with [ClassAxis] for each sample and label.
func BinaryDice(smooth float64, options ...CommonOption) Loss {
	s := binarySettingsOf(options)
	return define("binary dice", func(logits, target *ops.Node) *ops.Node {
		ops.RequireSameShape(logits, target)
		read := s.reading(logits)
		requireSamples(logits, read.Axis)
		x, t := logits, target
		ops.Lift(&x, &t)
		labelsLast := func(n *ops.Node) *ops.Node {
			if !read.AxisNamed {
				return ops.Unsqueeze(n, -1)
			}
			return ops.MovedLast(n, n.Dims()+read.Axis)
		}
		p := labelsLast(ops.Activate(kernel.Sigmoid, x))
		terms := dice(read, smooth, p, labelsLast(ops.Probabilities("binary dice", t)), logits, target)
		return chosen(s.reductions).of(terms)
	})
}

// requireSamples wants a first axis that is not that of the classes, which counts from the end.
func requireSamples(logits *ops.Node, axis int) {
	if shape := graph.SpecOf(logits).Shape; len(shape)+axis < 1 {
		fail.Shape.With("output has shape %v, want the samples along the first axis, and the classes along another", shape)
	}
}

// dice returns the terms [batch, classes] for p and t [batch, ..., classes].
func dice(read ops.ClassSettings, smooth float64, p, t, logits, target *ops.Node) *ops.Node {
	if ops.RequireFinite("smooth", smooth); smooth <= 0 {
		fail.With("smooth is %v, want more than 0", smooth)
	}
	// Metrics find the loss by this mark. On the terms, it would also tell the trainer that they add up
	// over batches, which is false if the caller has made one sample of the whole batch.
	read.Reduction = kernel.ReduceNone
	p = ops.AsClassLoss(read, p, nil, logits, target)
	shape := graph.SpecOf(p).Shape
	last := len(shape) - 1
	total := func(x *ops.Node) *ops.Node {
		return ops.Sum(graph.Reshape(x, []int{shape[0], array.Product(shape[1:last]), shape[last]}), []int{1}, false)
	}
	smoothed := func(x *ops.Node) *ops.Node { return ops.Binary(kernel.Add, x, graph.Scalar(x, smooth)) }
	overlap, sizes := ops.Scale(total(times(p, t)), 2), total(ops.Binary(kernel.Add, p, t))
	return oneMinus(ops.Binary(kernel.Div, smoothed(overlap), smoothed(sizes)))
}

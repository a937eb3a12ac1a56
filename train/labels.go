package train

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ops"
)

// floatType is the type in which a metric hands over its numbers.
func (o Observation) floatType() tensor.Dtype {
	if dtype.IsFloat(o.Output.Dtype()) {
		return o.Output.Dtype()
	}
	return tensor.Float64
}

// byLabel returns the logits of a binary loss and whether each label is true, both [rows, labels].
func (o Observation) byLabel(a Averaging) (logits, truth *nn.Node) {
	logits = ops.Convert(o.Output, o.floatType())
	truth, _ = labels(logits, ops.Convert(o.Target, o.floatType()))
	axis, count := labelAxis(o.classSettings(), graph.SpecOf(logits).Shape, a)
	a.check(count)
	rows := func(n *nn.Node) *nn.Node {
		if count > 1 {
			n = ops.MovedLast(n, axis)
		}
		return ops.Reshape(n, -1, count)
	}
	return rows(logits), rows(truth)
}

// labelAxis returns where an output of a binary loss has its labels, and their number. The axis of one label is moot.
func labelAxis(s ops.ClassSettings, shape []int, a Averaging) (axis, count int) {
	switch rank := len(shape); {
	case s.AxisNamed || rank == 2:
		return rank + s.Axis, shape[rank+s.Axis]
	case rank > 2 && shape[rank-1] != 1 && (rank == 3 || shape[1] != 1) && a.way != micro:
		fail.Shape.With("the output has shape %v, so its labels could lie along several axes; "+
			"name one in the loss with loss.ClassAxis, or pool all elements with train.Micro", shape)
	}
	return 0, 1
}

// withHeader returns some constants and then the elements of each array, as one vector.
func withHeader(header []float64, arrays ...*nn.Node) *nn.Node {
	spec := array.Spec{Dtype: arrays[0].Dtype(), Shape: []int{len(header)}}
	parts := []*nn.Node{graph.Constant(arrays[0].Graph(), fail.Must(array.FromFloats(spec, header)))}
	for _, a := range arrays {
		parts = append(parts, ops.Reshape(ops.Convert(a, spec.Dtype), -1))
	}
	return ops.Concat(0, parts...)
}

package op

import (
	"gorgonia.org/gorgonia"

	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// EvalGather is [Gather] on arrays, which are all on one device. It writes into dst, or into a
// new array if dst is nil, and returns that. After an error dst is unchanged.
func EvalGather(dst, x device.Value, axis int, index device.Value) (_ gorgonia.Value, err error) {
	defer fail.Guard("gather", &err)
	a, i := denseOperand(x), indexOperand(index)
	op := ops.NewGatherOp(a.Spec, axis, i.Spec)
	checkOnDevice(a, axis, i)
	return graph.EvalValue(op, dst, a, i), nil
}

// EvalScatter is [Scatter] on arrays, with dst as in [EvalGather]. If dst is x, it works in place.
func EvalScatter(dst, x device.Value, axis int, index, src device.Value, reduce Reduction) (_ gorgonia.Value, err error) {
	defer fail.Guard("scatter", &err)
	a, s := denseOperands(x, src)
	return evalScatter(dst, a, axis, indexOperand(index), s, reduce), nil
}

// EvalScatterScalar is [EvalScatter] with a constant for src.
func EvalScatterScalar(dst, x device.Value, axis int, index device.Value, value float64, reduce Reduction) (_ gorgonia.Value, err error) {
	defer fail.Guard("scatter", &err)
	a := denseOperand(x)
	checkScalar(value, a.Dtype)
	src := fail.Must(array.New(a.Backend, a.WithShape()))
	defer src.Free()
	fail.Check(kernel.Run(a.Backend, kernel.Fill{Dst: src.Buffer, Value: value}))
	return evalScatter(dst, a, axis, indexOperand(index), src, reduce), nil
}

func evalScatter(dst device.Value, x array.Array, axis int, index, src array.Array, reduce Reduction) gorgonia.Value {
	op := ops.NewScatterOp(x.Spec, axis, index.Spec, src.Spec, kernel.Combine(reduce))
	checkOnDevice(x, axis, index)
	return graph.EvalValue(op, dst, x, index, src)
}

// EvalIndexSelect is [IndexSelect] on arrays, with dst as in [EvalGather]. The result is
// dense; a one-hot array has its own Take method.
func EvalIndexSelect(dst, x device.Value, axis int, index device.Value) (_ gorgonia.Value, err error) {
	defer fail.Guard("index-select", &err)
	a, i := denseOperand(x), indexOperand(index)
	op := ops.NewIndexSelectOp(a.Spec, axis)
	checkAlong(a, axis, i)
	return graph.EvalValue(op, dst, a, i), nil
}

// EvalIndexAdd is [IndexAdd] on arrays, with dst as in [EvalGather]. If dst is x, it works in place.
func EvalIndexAdd(dst, x device.Value, axis int, index, src device.Value) (_ gorgonia.Value, err error) {
	defer fail.Guard("index-add", &err)
	a, s := denseOperands(x, src)
	i := indexOperand(index)
	op := ops.NewIndexAddOp(a.Spec, axis, i.Spec, s.Spec)
	checkAlong(a, axis, i)
	return graph.EvalValue(op, dst, a, i, s), nil
}

func denseOperand(v device.Value) array.Array {
	return ops.DenseLike(fail.Must(array.Of(v)), array.Spec{})
}

func denseOperands(x, src device.Value) (_, _ array.Array) {
	a, s := fail.Must(array.Of(x)), fail.Must(array.Of(src))
	return ops.Lifted(ops.DenseLike(a, s.Spec), ops.DenseLike(s, a.Spec))
}

func indexOperand(v device.Value) array.Array { return ops.IndexArray(fail.Must(array.Of(v))) }

func checkAlong(x array.Array, axis int, index array.Array) {
	ops.CheckIndices(index, x.Shape[fail.Must(array.Axis(axis, x.Shape))])
}

// checkOnDevice serves the kernels that on the host check every index themselves before they write.
func checkOnDevice(x array.Array, axis int, index array.Array) {
	if !x.Backend.OnHost {
		checkAlong(x, axis, index)
	}
}

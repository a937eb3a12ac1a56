package graph

import (
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

// Eval runs op on arrays, of which absent ones are zero, and returns output 0. It writes
// into dst, which may overlap an input, or into a new array if dst is nil. It panics as Must does.
func Eval(op Op, dst array.Value, in ...array.Array) array.Array {
	on := in[0].Backend
	operands := array.SpecsOf(in)
	specs := op.Outputs(operands)
	op, memory := toRun(op, specs, operands)
	buffers := make([]kernel.Buffer, len(in)+len(specs))
	for i, a := range in {
		buffers[i] = a.Buffer
		if a.Backend != nil && a.Backend != on {
			fail.With("operands are on %s and %s; move them to one device", on.Name, a.Backend.Name)
		}
	}
	result := destination(dst, on, specs[0])
	out := buffers[len(in):]
	overlaps := false
	for i := range in {
		inPlace := buffers[i] == result.Buffer && slices.Contains(memory.InPlace, i)
		overlaps = overlaps || !inPlace && result.Buffer.Overlaps(buffers[i])
	}
	for i, s := range specs {
		switch {
		case i == 0 && !overlaps:
			out[0] = result.Buffer
		case i > 0 && slices.Contains(memory.Optional, i):
		case on.OnHost && dtype.IsPlain(s.Dtype):
			fail.Check(array.CheckShape(s.Shape))
			loan := pool.Borrow[byte](s.Len() * int(s.Dtype.Size()))
			defer loan.Return()
			out[i] = kernel.HostBuffer(loan.Data).View(0, s.Dtype, s.Len())
		default:
			scratch := fail.Must(array.New(on, s))
			defer scratch.Free()
			out[i] = scratch.Buffer
		}
	}
	fail.Check(op.Run(on, out, buffers[:len(in)]))
	if overlaps {
		fail.Check(kernel.Run(on, kernel.Copy{Dst: result.Buffer, Src: out[0]}))
	}
	return result
}

// destination checks dst, or makes an array if it is nil.
func destination(dst array.Value, on *kernel.Backend, want array.Spec) array.Array {
	if array.IsNil(dst) {
		return fail.Must(array.New(on, want))
	}
	const mismatch = "the destination is %v on %s, want %v on %s"
	got := fail.Must(array.Destination(dst))
	if !got.Equal(want) {
		Mismatch(got.Spec, want).With(mismatch, got.Spec, got.Backend.Name, want, on.Name)
	}
	if got.Backend != on {
		fail.With(mismatch, got.Spec, got.Backend.Name, want, on.Name)
	}
	return got
}

// EvalValue is Eval with the result as users get it: dst itself, if that is not nil.
func EvalValue(op Op, dst array.Value, in ...array.Array) gorgonia.Value {
	if result := Eval(op, dst, in...); array.IsNil(dst) {
		return Value(result)
	}
	return dst.(gorgonia.Value)
}

// Value returns a dense array as users get it: a *tensor.Dense if that can hold it,
// and otherwise a *device.Array.
func Value(a array.Array) gorgonia.Value {
	if a.Backend.OnHost && dtype.IsPlain(a.Dtype) {
		return a.Dense()
	}
	return DeviceArray(a)
}

// DeviceArray returns a dense array of any element type as users get it.
func DeviceArray(a array.Array) *device.Array { return array.Wrap[device.Array](a) }

// TapeValue is Value with rank 0 as one of Gorgonia's scalars, which stock ops expect.
func TapeValue(a array.Array) gorgonia.Value {
	if a.Rank() == 0 && a.Backend.OnHost {
		switch p := a.Buffer.Host; a.Dtype {
		case tensor.Float32:
			return (*gorgonia.F32)(p)
		case tensor.Float64:
			return (*gorgonia.F64)(p)
		case tensor.Int:
			return (*gorgonia.I)(p)
		case tensor.Int64:
			return (*gorgonia.I64)(p)
		case tensor.Int32:
			return (*gorgonia.I32)(p)
		case tensor.Uint8:
			return (*gorgonia.U8)(p)
		}
	}
	return Value(a)
}

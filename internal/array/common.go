package array

import (
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

// CommonDtype returns the element type of the dense operand that all others lift to. It passes
// over absent and one-hot operands, so it may return the zero Dtype.
func CommonDtype(specs ...Spec) (kernel.Dtype, error) {
	var widest Spec
	for _, s := range specs {
		if !s.IsZero() && s.Classes == 0 && (widest.IsZero() || Lifts(widest.Dtype, s.Dtype)) {
			widest = s
		}
	}
	for _, s := range specs {
		if !s.IsZero() && s.Classes == 0 && s.Dtype != widest.Dtype && !Lifts(s.Dtype, widest.Dtype) {
			return widest.Dtype, fail.Type.Errorf("operands are %v and %v; their element types must match", widest, s)
		}
	}
	return widest.Dtype, nil
}

// Lifts reports whether elements of type from may stand in for those of another type, to, unasked:
//
//   - a bool, as 0 or 1, for any of Go's numbers;
//   - an integer for a float, a complex number or an integer type that holds all its values;
//   - a float for a complex number that is at least as precise;
//   - an integer or a float for a type defined in Go.
//
// float32 does not lift to float64, because mixing them is nearly always a slip that halves the speed.
func Lifts(from, to kernel.Dtype) bool {
	switch {
	case dtype.Is(from, dtype.Bool):
		return dtype.Is(to, dtype.Real|dtype.Complex)
	case dtype.IsInteger(from) && dtype.IsInteger(to): // of int and int64, only the first lifts
		return dtype.Holds(to, from) && (!dtype.Holds(from, to) || dtype.Precedes(to, from))
	case !dtype.IsReal(from):
		return false
	case dtype.IsComplex(to):
		return dtype.IsInteger(from) || 2*from.Size() <= to.Size()
	}
	return !dtype.IsPlain(to) || dtype.IsInteger(from) && dtype.IsFloat(to)
}

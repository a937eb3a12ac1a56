// Package array is the one internal form of every value that users pass in: Gorgonia's
// tensors and scalars, device arrays and one-hot arrays.
package array

import (
	"fmt"
	"slices"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

// MaxLen is the most elements that an array may have.
const MaxLen int64 = 1 << 36

// Spec is the type of an array.
type Spec struct {
	Dtype kernel.Dtype
	Shape []int
	// Classes is the length of the class axis of a one-hot array, and otherwise 0.
	// Dtype and Shape then describe the stored indices.
	Classes int
}

// SpecsOf returns the spec of each array.
func SpecsOf(arrays []Array) []Spec {
	specs := make([]Spec, len(arrays))
	for i, a := range arrays {
		specs[i] = a.Spec
	}
	return specs
}

// Len returns the number of stored elements.
func (s Spec) Len() int { return Product(s.Shape) }

// Rank returns the number of stored axes.
func (s Spec) Rank() int { return len(s.Shape) }

// IsZero reports whether s is the zero Spec, which stands for an absent operand.
func (s Spec) IsZero() bool { return s.Dtype.Type == nil }

// IsEmpty reports whether an axis has length 0.
func (s Spec) IsEmpty() bool { return slices.Contains(s.Shape, 0) }

// FullShape returns the shape that users see, which includes the class axis. It is a copy.
func (s Spec) FullShape() []int {
	if s.Classes > 0 {
		return Append(s.Shape, s.Classes)
	}
	return slices.Clone(s.Shape)
}

// WithShape returns a dense spec of the same element type.
func (s Spec) WithShape(shape ...int) Spec { return Spec{Dtype: s.Dtype, Shape: shape} }

// Equal reports whether two specs are exactly the same.
func (s Spec) Equal(t Spec) bool {
	return s.Dtype == t.Dtype && s.Classes == t.Classes && slices.Equal(s.Shape, t.Shape)
}

func (s Spec) String() string {
	if s.Classes > 0 {
		return fmt.Sprintf("one-hot %v", s.FullShape())
	}
	return fmt.Sprintf("%v %v", s.Dtype.Type, s.Shape) // a Dtype itself prints nothing for a pointer type
}

// Product multiplies the lengths of a checked shape.
func Product(shape []int) int {
	n := 1
	for _, d := range shape {
		n *= d
	}
	return n
}

// Append returns a new shape: shape followed by more.
func Append(shape []int, more ...int) []int { return slices.Concat(shape, more) }

// Strides returns the row-major strides of shape, in elements.
func Strides(shape []int) []int {
	strides, n := make([]int, len(shape)), 1
	for i, d := range slices.Backward(shape) {
		strides[i] = n
		n *= d
	}
	return strides
}

// CheckShape refuses arrays past the limits on rank and size. An axis of length 0 counts as 1 there,
// so that no product of lengths overflows.
func CheckShape(shape []int) error {
	if len(shape) > kernel.MaxRank {
		return fail.Shape.Errorf("shape %v has %d axes; the limit is %d", shape, len(shape), kernel.MaxRank)
	}
	room := MaxLen
	for _, d := range shape {
		if d < 0 {
			return fail.Shape.Errorf("shape %v has an axis of length %d; none may be negative", shape, d)
		}
		room /= int64(max(d, 1))
	}
	if room == 0 {
		return fail.Shape.Errorf("shape %v has more than %d elements, which is the limit", shape, MaxLen)
	}
	return nil
}

// Axis resolves an axis of shape, counting from the end if it is negative.
func Axis(axis int, shape []int) (int, error) {
	if axis < -len(shape) || axis >= len(shape) {
		return 0, fail.Shape.Errorf("axis %d is out of range for rank %d (shape %v)", axis, len(shape), shape)
	}
	return (axis + len(shape)) % len(shape), nil
}

// Resolve returns the shape that want describes for the elements of from, with one -1 filled in.
func Resolve(from, want []int) ([]int, error) {
	shape, size := slices.Clone(want), Product(from)
	free := slices.Index(shape, -1)
	if free >= 0 {
		shape[free] = 1
		if slices.Contains(shape, -1) {
			return nil, fail.Shape.Errorf("shape %v has more than one -1", want)
		}
	}
	if err := CheckShape(shape); err != nil {
		return nil, err
	}
	if free >= 0 && Product(shape) == 0 {
		return nil, fail.Shape.Errorf("shape %v has an axis of length 0, so its -1 could be any length", want)
	}
	if free >= 0 {
		shape[free] = size / Product(shape)
	}
	if Product(shape) != size {
		return nil, fail.Shape.Errorf("shape %v cannot hold the %d elements of shape %v", want, size, from)
	}
	return shape, nil
}

// SameDtype returns the element type that the dense operands share. It passes over
// absent and one-hot ones.
func SameDtype(specs ...Spec) (kernel.Dtype, error) {
	var first Spec
	for _, s := range specs {
		switch {
		case s.IsZero() || s.Classes > 0:
		case first.IsZero():
			first = s
		case s.Dtype != first.Dtype:
			return first.Dtype, fail.Type.Errorf("operands are %v and %v; their element types must match", first, s)
		}
	}
	return first.Dtype, nil
}

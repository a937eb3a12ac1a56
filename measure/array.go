package measure

import (
	"fmt"
	"math"

	"gorgonia.org/tensor"

	"github.com/nn/nn/device"
	"github.com/nn/nn/element"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
)

// ReLU and maxima go by the values alone, and pass on the uncertainty of what they pick.
var numberType = fail.Must(element.Register(element.Arithmetic[Number]{
	Zero:      func() Number { return Number{} },
	One:       func() Number { return Exact(1) },
	Add:       Number.Add,
	Sub:       Number.Sub,
	Mul:       Number.Mul,
	Div:       Number.Div,
	FromFloat: Exact,
	ToFloat:   Number.Value,
	Less:      func(x, y Number) bool { return x.value < y.value },
	Tanh:      Tanh,
	Sigmoid:   Sigmoid,
	Copy:      func(x Number) Number { return x },
	IsNaN:     func(x Number) bool { return math.IsNaN(x.value) },
	Sum:       Sum,
	Dot:       Dot,
}))

// Dtype returns the element type of arrays of [Number], for nn.Elements and for graph nodes.
func Dtype() tensor.Dtype { return numberType }

// Independent returns a host array with the shape of values, which holds floats or integers.
// Each element is a new measurement of its value. std is one standard deviation for all of them,
// or one for each in row-major order.
func Independent(values device.Value, std ...float64) (_ *device.Array, err error) {
	defer fail.Guard("measure.Independent", &err)
	a := fail.Must(array.Of(values))
	if a.Classes > 0 || !dtype.IsReal(a.Dtype) {
		return nil, fmt.Errorf("the values are %v, want dense floats or integers", a.Spec)
	}
	if len(std) != 1 && len(std) != a.Len() {
		return nil, fmt.Errorf("got %d standard deviations for shape %v, want 1 or %d", len(std), a.Shape, a.Len())
	}
	numbers := make([]Number, a.Len())
	for i, value := range fail.Must(a.Floats()) {
		s := std[i%len(std)]
		if !(s >= 0) {
			return nil, fmt.Errorf("standard deviation %d is %v, want at least 0", i, s)
		}
		numbers[i] = New(value, s)
	}
	return device.FromSlice(numbers, a.Shape...)
}

// Numbers returns the elements of an array of [Number], such as a model's output, in row-major
// order. It shares the array's memory.
func Numbers(v device.Value) ([]Number, error) { return element.Slice[Number](v) }

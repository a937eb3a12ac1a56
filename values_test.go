package nn_test

import (
	"errors"
	"math"
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/onehot"
)

func TestTensorCopiesNestedSlices(t *testing.T) {
	flat := []float32{1, 2, 3, 4, 5, 6}
	for _, c := range []struct {
		values      any
		shape, want []int
		dtype       tensor.Dtype
	}{
		{flat, nil, []int{6}, tensor.Float32},
		{flat, []int{-1, 2}, []int{3, 2}, tensor.Float32},
		{[][]int{{1, 2, 3}, {4, 5, 6}}, nil, []int{2, 3}, tensor.Int},
		{[][1][2]float64{{{1, 2}}, {{3, 4}}, {{5, 6}}}, nil, []int{3, 1, 2}, tensor.Float64},
		{1.0, nil, nil, tensor.Float64},
		{[]bool{true}, nil, []int{1}, tensor.Bool},
		{[][]uint8{}, nil, []int{0, 0}, tensor.Uint8},
	} {
		got := optest.Must(nn.Tensor(c.values, c.shape...))
		elements := optest.Must(nn.Float32s(got))
		if !slices.Equal([]int(got.Shape()), c.want) || got.Dtype() != c.dtype || !slices.Equal(elements, flat[:len(elements)]) {
			t.Errorf("%v gives %v %v with %v, want %v %v", c.values, got.Dtype(), got.Shape(), elements, c.dtype, c.want)
		}
	}
	x := optest.Must(nn.Tensor(flat))
	flat[0], optest.Must(nn.Float32s(x))[0] = 7, 8
	if x.Float32s()[0] != 1 {
		t.Error("the tensor shares memory with a slice")
	}
}

func TestValuesThatDoNotFitAreErrors(t *testing.T) {
	_, ragged := nn.Tensor([][]int{{1, 2}, {3}})
	_, misshapen := nn.Tensor([]int{1, 2, 3}, 2, 2)
	_, words := nn.Tensor([]string{"a"})
	_, fraction := nn.Ints(optest.Of([]float64{0.5}, 1))
	_, huge := nn.Ints(optest.Of([]uint64{math.MaxUint64}, 1))
	optest.WantError(t, ragged, "at [1] has 1", "has 2")
	for i, kind := range []error{nn.ErrShape, nn.ErrShape, nn.ErrType, nn.ErrType, nn.ErrType} {
		if err := []error{ragged, misshapen, words, fraction, huge}[i]; !errors.Is(err, kind) {
			t.Errorf("case %d gives %v, want %v", i, err, kind)
		}
	}
}

func TestElementsComeFromAnyDeviceAndOneHotArrays(t *testing.T) {
	for _, d := range optest.Devices() {
		big := []int{1<<53 + 1, -3}
		if got := optest.Must(nn.Ints(optest.Must(d.Upload(optest.Must(nn.Tensor(big)))))); !slices.Equal(got, big) {
			t.Errorf("%v: got %v, want %v", d, got, big)
		}
	}
	if got := optest.Must(nn.Float64s(optest.Must(onehot.FromIndices([]int{1, 0}, 2)))); !slices.Equal(got, []float64{0, 1, 1, 0}) {
		t.Errorf("a one-hot array gives %v", got)
	}
}

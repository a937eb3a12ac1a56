package onehot_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/onehot"
)

func TestEmptyArrays(t *testing.T) {
	wantShape := func(v onehot.Value, want ...int) {
		t.Helper()
		if !slices.Equal(v.Shape(), want) {
			t.Errorf("shape is %v, want %v", []int(v.Shape()), want)
		}
	}
	wantShape(optest.Must(onehot.FromIndices([][]int{{}, {}}, 3)), 2, 0, 3)
	wantShape(optest.Must(onehot.FromLabels([]string{}, []string{"a", "b"})), 0, 2)
	wantShape(optest.Must(optest.Must(onehot.NewRunes("abc")).Encode("")), 0, 3)
	_, err := onehot.FromIndices([][]int{{}, {1}}, 3)
	optest.WantError(t, err, "ragged")

	for _, d := range optest.Devices() {
		on := func(v onehot.Value) onehot.Value { return optest.Must(d.Upload(v)) }
		none := optest.Must(optest.Must(onehot.FromIndices([]int(nil), 3)).To(d))
		two := optest.Must(optest.Must(onehot.FromIndices([]int{2, 0}, 3)).To(d))
		scores, table := on(optest.Random32(1, 0, 3)), on(optest.Random32(1, 3, 4))
		wantShape(none, 0, 3)
		wantShape(optest.Must(none.Dense(tensor.Float32)), 0, 3)
		wantShape(optest.Must(two.Slice(0, 1, 1)), 0, 3)
		wantShape(optest.Must(none.Reshape(5, 0, 3)), 5, 0, 3)
		wantShape(optest.Must(onehot.Cold(scores)), 0)
		wantShape(optest.Must(onehot.FromScores(scores)), 0, 3)
		wantShape(optest.Must(onehot.MatMul(nil, none, table)), 0, 4)
		wantShape(optest.Must(onehot.MatMul(on(optest.Random32(1, 0, 4)), none, table)), 0, 4)
		classes, _, err := onehot.TopK(none, 2)
		optest.NoError(t, err)
		wantShape(classes, 0, 2)
		optest.Close(t, "xᵀ·A", optest.Must(onehot.TMatMul(nil, none, scores)), optest.Of(make([]float32, 9), 3, 3), 0)
		optest.Close(t, "joined", optest.Must(optest.Must(onehot.Concat(0, none, two, none)).Indices()), optest.Of([]int{2, 0}, 2), 0)
		if text := fmt.Sprint(none); strings.Contains(text, "PANIC") || !strings.Contains(text, "0") {
			t.Errorf("it prints as %q", text)
		}
		_, err = onehot.Cold(on(optest.Random32(1, 2, 0)))
		optest.WantError(t, err, "[2 0]", "class axis")
	}
}

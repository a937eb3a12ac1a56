package loss_test

import (
	"math"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/data"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/onehot"
)

// wantErrorOnEachDevice runs a loss in both float types.
func wantErrorOnEachDevice(t *testing.T, l loss.Loss, output, target nn.Value, parts ...string) {
	t.Helper()
	for _, d := range optest.Devices() {
		for _, dt := range []tensor.Dtype{tensor.Float32, tensor.Float64} {
			in := []nn.Value{optest.Must(data.Convert(output, dt)), target}
			if target.Dtype() == tensor.Float64 {
				in[1] = optest.Must(data.Convert(target, dt))
			}
			_, err := optest.Must(nn.NewNetworkModel(asFunc(l), nn.On(d), nn.Elements(dt))).Run(nil, in...)
			optest.WantError(t, err, parts...)
		}
	}
}

func TestIgnoreTakesAnyValue(t *testing.T) {
	logits := optest.Random(1, 4, 3)
	for ignored, types := range map[int][]tensor.Dtype{
		-100: {tensor.Int, tensor.Int8, tensor.Int16, tensor.Int32, tensor.Int64},
		-1:   {tensor.Int32, tensor.Int},
		255:  {tensor.Uint, tensor.Uint8, tensor.Uint16, tensor.Uint32, tensor.Uint64},
		3:    {tensor.Int},
	} {
		for i, dt := range types {
			options := []loss.ClassOption{loss.Reduction(i % 3), loss.Smoothing(0.1), loss.ClassWeights(1, 2, 0.5)}
			indices := func(values ...int) nn.Value { return optest.Must(data.Convert(optest.Of(values, 4), dt)) }
			l := loss.CrossEntropy(append(options, loss.Ignore(ignored))...)
			got := optest.Check(t, asFunc(l), logits, indices(2, ignored, 0, ignored))
			want := valueOf(loss.CrossEntropy(append(options, loss.Ignore(1))...), logits, indices(2, 1, 0, 1))
			optest.Close(t, dt.String(), got.Outputs[0], want, 0)
			wantErrorOnEachDevice(t, l, logits, indices(2, ignored, 4, 0), "index 4 at position 2")
		}
	}
	wantErrorOnEachDevice(t, loss.CrossEntropy(), logits, optest.Of([]int32{0, -1, 0, 0}, 4), "index -1 at position 1")
	wantErrorOnEachDevice(t, loss.CrossEntropy(loss.Ignore(-1)), logits, optest.Of([]uint8{0, 255, 0, 0}, 4), "index 255")
	for _, target := range []nn.Value{optest.RandomOneHot(1, 3, 2), probabilities} {
		logits := optest.Random(2, 2, 3)
		got := valueOf(loss.CrossEntropy(loss.Ignore(-100)), logits, target)
		optest.Close(t, "nothing ignored", got, valueOf(loss.CrossEntropy(), logits, target), 1e-15)
	}
}

func TestClassAxis(t *testing.T) {
	const n, classes, h, w = 2, 3, 1, 3
	logits, indices := optest.Random(1, n, classes, h, w), optest.Of([]int{0, 0, 2, 1, 2, 2}, n, h, w)
	x, mask, want := logits.Float64s(), make([]float64, n*classes*h*w), make([]float64, n*h*w)
	for pixel, class := range indices.Ints() {
		at := func(class int) int { return (pixel/w*classes+class)*w + pixel%w }
		mask[at(class)] = 1
		want[pixel] = math.Log(math.Exp(x[at(0)])+math.Exp(x[at(1)])+math.Exp(x[at(2)])) - x[at(class)]
	}
	soft := optest.Of(mask, n, classes, h, w)
	for _, target := range []nn.Value{indices, optest.Must(onehot.FromIndices(indices, classes)), soft} {
		for _, axis := range []int{1, -3} {
			got := optest.Check(t, asFunc(loss.CrossEntropy(loss.ClassAxis(axis), loss.None)), logits, target)
			optest.Close(t, "the terms", got.Outputs[0], optest.Of(want, n, h, w), 1e-14)
		}
	}
	wantErrorOnEachDevice(t, loss.CrossEntropy(), logits, soft, "row 0", "3 classes sum to 2", "loss.ClassAxis")
	wantErrorOnEachDevice(t, loss.CrossEntropy(), logits, indices, "[2 1 3]", "loss.ClassAxis")
}

func TestTargetsMustBeProbabilities(t *testing.T) {
	logits := optest.Random(1, 2, 3)
	withRow := func(row ...float64) nn.Value { return optest.Of(append([]float64{0, 1, 0}, row...), 2, 3) }
	overRows := []loss.Loss{loss.CrossEntropy(), loss.CrossEntropy(loss.Ignore(0), loss.Sum), loss.KL()}
	for _, l := range append(overRows, loss.BCEWithLogits()) {
		wantErrorOnEachDevice(t, l, logits, withRow(0.75, -0.5, 0.75), "holds -0.5 at position 4")
		wantErrorOnEachDevice(t, l, logits, withRow(0, 0, 255), "holds 255 at position 5")
		wantErrorOnEachDevice(t, l, logits, withRow(math.NaN(), 0, 1), "holds NaN at position 3")
		for _, row := range [][]float64{{0.33, 0.33, 0.33}, {-1e-8, 0, 1 + 1e-7}, {0, 0, 0}} {
			for _, d := range optest.Devices() {
				model := optest.Must(nn.NewNetworkModel(asFunc(l), nn.Float64(), nn.On(d)))
				if cost := optest.Floats(optest.Must(model.Run(nil, logits, withRow(row...)))[0])[0]; math.IsNaN(cost) {
					t.Errorf("the row %v gives NaN", row)
				}
			}
		}
	}
	for _, l := range overRows {
		wantErrorOnEachDevice(t, l, logits, withRow(1, 0, 1), "row 1", "sum to 2")
		wantErrorOnEachDevice(t, l, logits, withRow(0.5, 0.25, 0.125), "row 1", "sum to 0.875")
	}
	wantErrorOnEachDevice(t, loss.BCEWithLogits(), optest.Random(1, 2), optest.Of([]uint8{0, 255}, 2), "holds 255")
	wantErrorOnEachDevice(t, loss.CrossEntropy(), optest.Random(1, 2, 1), optest.Of([]float64{1, 0}, 2, 1), "row 1", "BCEWithLogits")
}

func TestRowsOfZerosArePadding(t *testing.T) {
	even, padded := optest.Of(make([]float64, 4), 2, 2), optest.Of([]float64{0.5, 0.5, 0, 0}, 2, 2)
	optest.Close(t, "as in PyTorch", valueOf(loss.CrossEntropy(), even, padded), optest.Of([]float64{math.Ln2 / 2}), 1e-15)
	optest.Close(t, "left out", valueOf(loss.CrossEntropy(loss.Ignore(-100)), even, padded), optest.Of([]float64{math.Ln2}), 1e-15)
}

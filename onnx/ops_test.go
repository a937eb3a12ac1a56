package onnx_test

import (
	"errors"
	"math"
	"testing"

	"gonum.org/v1/gonum/stat"
	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/onnxpb"
	"github.com/nn/nn/internal/testkit/exporttest"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/onnx"
)

func TestAStoredScaleResizesAsPyTorchDoes(t *testing.T) {
	for _, c := range []struct {
		coordinates string
		scale       float32
		want        []float32
	}{
		{"align_corners", 0.5, []float32{0, 4}},
		{"align_corners", 1.9, []float32{0, 0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4}},
		{"half_pixel", 1.1, []float32{0, 1, 2, 3, 4}},
	} {
		net := networkOf(graphOf("y", "x", stored("scales", []float32{c.scale}),
			node("y", "Resize", "x _ scales", "mode", "linear", "coordinate_transformation_mode", c.coordinates)))
		checkRuns(t, net, []nn.Value{arrayOf([]float32{0, 1, 2, 3, 4})}, arrayOf(c.want))
	}
}

func TestMaxUnpoolPutsEachWinnerBack(t *testing.T) {
	window := []any{"kernel_shape", []int64{2}, "strides", []int64{2}}
	net := networkOf(graphOf("y", "x", node("p at", "MaxPool", "x", window...), node("shape", "Shape", "x"),
		node("y", "MaxUnpool", "p at shape", window...)))
	checkRuns(t, net, []nn.Value{arrayOf([]float32{1, 2, 3, 5, 4, 6}, 1, 2, 3)}, arrayOf([]float32{0, 2, 0, 5, 0, 0}, 1, 2, 3))
}

func TestPadTakesAnyValue(t *testing.T) {
	pads := stored("pads", []int64{1, -1999})
	long := make([]float32, 2000)
	long[0], long[1999] = 3, 7
	net := networkOf(graphOf("y", "x", pads, node("top", "ReduceMax", "x"), node("y", "Pad", "x pads top")))
	checkRuns(t, net, []nn.Value{arrayOf(long)}, arrayOf([]float32{7, 3}))
	net = networkOf(graphOf("y", "x", pads, stored("top", int64(math.MaxInt64)), node("y", "Pad", "x pads top")))
	checkRuns(t, net, []nn.Value{arrayOf(make([]int64, 2000))}, arrayOf([]int64{math.MaxInt64, 0}))
}

// The first is fused into one op, and the second is not.
func TestExportOfAttentionGivesZerosForAQueryThatSeesNoKey(t *testing.T) {
	for _, softcap := range []float64{0, 30} {
		net := networkOf(graphOf("y", "x", stored("mask", []bool{false, false, false, true}, 2, 2),
			node("y", "Attention", "x x x mask", "softcap", softcap)))
		x := []nn.Value{arrayOf([]float32{1, 2}, 1, 1, 2, 1)}
		checkRuns(t, net, x, arrayOf([]float32{0, 2}, 1, 1, 2, 1))
		exporttest.Check(t, fail.Must(nn.NewNetworkModel(net)), func(batch, _ int) []nn.Value { return randoms([]int{batch, 1, 2, 1}) })
	}
}

// The exact result is 4.04. Truncating each exponential would give 3.
func TestLogSumExpOfIntegersTruncatesOnlyItsResult(t *testing.T) {
	net := networkOf(graphOf("y", "x", node("y", "ReduceLogSumExp", "x")))
	checkRuns(t, net, []nn.Value{arrayOf([]int64{3, 2, 2, 2, 2, 2})}, arrayOf([]int64{4}))
}

func TestBitCastKeepsTheBits(t *testing.T) {
	for _, d := range optest.Devices() {
		net := networkOf(graphOf("y", "x", node("y", "BitCast", "x", "to", int(onnxpb.Element_INT32))))
		y := fail.Must(fail.Must(nn.NewNetworkModel(net, nn.On(d))).Run(nil, arrayOf([]float32{1, -2})))[0]
		optest.Close(t, "the bits", y, arrayOf([]int32{0x3f800000, -0x40000000}), 0)
	}
}

func TestRandomOpsDrawAnewFromTheirDistributions(t *testing.T) {
	const n = 1 << 14
	shape, double := []int64{1, n}, int(onnxpb.Element_DOUBLE)
	for _, c := range []struct {
		node         *onnxpb.Node
		dt           tensor.Dtype
		mean, spread float64
	}{
		{node("y", "RandomUniform", "", "shape", shape, "low", 2.0, "high", 8.0), tensor.Float32, 5, math.Sqrt(3)},
		{node("y", "RandomUniformLike", "quarters", "dtype", double), tensor.Float64, 0.5, math.Sqrt(1.0 / 12)},
		{node("y", "RandomNormal", "", "shape", shape, "dtype", double), tensor.Float64, 0, 1},
		{node("y", "RandomNormalLike", "quarters", "mean", -3.0, "scale", 2.0), tensor.Float32, -3, 2},
		{node("y", "Bernoulli", "quarters", "dtype", int(onnxpb.Element_BOOL)), tensor.Bool, 0.25, math.Sqrt(3) / 4},
		{node("y", "Multinomial", "logits", "sample_size", n), tensor.Int32, 0.75, math.Sqrt(3) / 4},
	} {
		t.Run(c.node.OpType, func(t *testing.T) {
			for _, d := range optest.Devices() {
				model := fail.Must(nn.NewNetworkModel(networkOf(graphOf("y", c.node, stored("quarter", float32(0.25)), stored("shape", shape),
					node("quarters", "Expand", "quarter shape"), stored("logits", []float32{0, float32(math.Log(3))}, 1, 2))), nn.On(d), nn.Seed(1)))
				draw := func() []float64 {
					y := fail.Must(fail.Must(array.Of(fail.Must(model.Run(nil))[0])).On(array.Host))
					if want := (array.Spec{Dtype: c.dt, Shape: []int{1, n}}); !y.Equal(want) {
						t.Fatalf("got %v, want %v", y.Spec, want)
					}
					return fail.Must(y.Floats())
				}
				first := draw()
				mean, spread := stat.MeanStdDev(first, nil)
				if math.Abs(mean-c.mean) > 0.04*c.spread || math.Abs(spread-c.spread) > 0.04*c.spread {
					t.Errorf("the mean is %v and the deviation %v, want %v and %v", mean, spread, c.mean, c.spread)
				}
				if r := stat.Correlation(first, draw(), nil); math.Abs(r) > 0.04 {
					t.Errorf("two runs have a correlation of %v", r)
				}
				if _, err := fail.Must(model.Freeze()).Run(nil); !errors.Is(err, onnx.ErrUnsupported) {
					t.Errorf("the frozen model gave the error %v, want ErrUnsupported", err)
				}
			}
		})
	}
}

package conv_test

import (
	"math"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/conv"
	"github.com/nn/nn/internal/testkit/optest"
)

// The values are PyTorch's, but for the geometry that it refuses.
func TestResamplerValuesAndGradients(t *testing.T) {
	x, three := line(3, 1, 4, 2, 5), line(1, 2, 4)
	square := optest.Of([]float64{1, 2, 4, 8}, 1, 1, 2, 2)
	for _, c := range []struct {
		r       *conv.Resampler
		x, want nn.Value
	}{
		{conv.MaxPool1D(2), x, line(3, 4)},
		{conv.MaxPool1D(2, conv.Ceil()), x, line(3, 4, 5)},
		{conv.MaxPool1D(2, conv.Stride(1), conv.Dilation(2), conv.Padding(1)), x, line(1, 4, 2, 5, 2)},
		{conv.AvgPool1D(2, conv.Ceil()), x, line(2, 3, 5)},
		{conv.AvgPool1D(2, conv.Padding(1)), x, line(1.5, 2.5, 3.5)},
		{conv.AvgPool1D(2, conv.Padding(1), conv.ExcludePadding()), x, line(3, 2.5, 3.5)},
		{conv.AvgPool1D(2, conv.Padding(3), conv.ExcludePadding(), conv.Ceil()), x, line(0, 3, 2.5, 3.5, 0)},
		{conv.AdaptiveAvgPool(2), x, line(8.0/3, 11.0/3)},
		{conv.AdaptiveAvgPool(4), three, line(1, 1.5, 3, 4)},
		{conv.AdaptiveMaxPool(3), x, line(3, 4, 5)},
		{conv.GlobalAvgPool(), square, optest.Of([]float64{3.75}, 1, 1, 1, 1)},
		{conv.GlobalMaxPool(), x, line(5)},
		{conv.Upsample(conv.Nearest, 2), three, line(1, 1, 2, 2, 4, 4)},
		{conv.Upsample(conv.Nearest, 1, 2), square, optest.Of([]float64{1, 1, 2, 2, 4, 4, 8, 8}, 1, 1, 2, 4)},
		{conv.Upsample(conv.Linear, 2), three, line(1, 1.25, 1.75, 2.5, 3.5, 4)},
		{conv.Upsample(conv.LinearCorners, 2), three, line(1, 1.4, 1.8, 2.4, 3.2, 4)},
		{conv.Upsample(conv.Linear, 2), square, optest.Of([]float64{
			1, 1.25, 1.75, 2, 1.75, 2.1875, 3.0625, 3.5, 3.25, 4.0625, 5.6875, 6.5, 4, 5, 7, 8}, 1, 1, 4, 4)},
		{conv.Resize(conv.Nearest, 5), three, line(1, 1, 2, 2, 4)},
		{conv.Resize(conv.Linear, 2), three, line(1.25, 3.5)},
		{conv.Resize(conv.LinearCorners, 1), three, line(1)},
	} {
		got := optest.CheckLayer(t, func() nn.Layer { return c.r }, c.x)
		optest.Close(t, c.r.String(), got.Outputs[0], c.want, 1e-12)
		optest.Close(t, c.r.String(), optest.Must(c.r.Eval(nil, c.x)), c.want, 1e-12)
	}
}

func TestResamplerGradientsInThreeDimensions(t *testing.T) {
	for _, r := range []*conv.Resampler{
		conv.MaxPool3D(2, conv.Stride(1), conv.Same()), conv.AvgPool3D(2, conv.Ceil()), conv.AdaptiveMaxPool(2),
		conv.Resize(conv.Linear, 4, 2, 7), conv.Upsample(conv.Nearest, 2),
	} {
		optest.CheckLayer(t, func() nn.Layer { return r }, optest.Random(1, 2, 3, 3, 4, 5))
	}
}

// checkMaxPool compares the output and the gradient of x in every way, where finite differences cannot.
func checkMaxPool(t *testing.T, pool *conv.Resampler, x, dy, y, dx nn.Value) {
	t.Helper()
	net := optest.Layer{Layer: pool}
	for _, way := range optest.Ways() {
		got := optest.Must(way.Run(optest.Must(nn.NewNetworkModel(net, way.Options()...)), net, nn.Training, []nn.Value{x}, []nn.Value{dy}))
		optest.Close(t, way.String()+": y", got.Outputs[0], y, 0)
		optest.Close(t, way.String()+": dx", got.InputGrads[0], dx, 0)
	}
}

func TestMaxPoolTieHasOneWinner(t *testing.T) {
	checkMaxPool(t, conv.MaxPool1D(3, conv.Stride(2)), line(1, 1, 1, 1, 1), line(2, 3), line(1, 1), line(2, 0, 3, 0, 0))
	checkMaxPool(t, conv.MaxPool2D(2), optest.Of([]float64{0, 1, 0, 0, 1, 1, 1, 1}, 1, 1, 2, 4), optest.Of([]float64{2, 3}, 1, 1, 1, 2),
		optest.Of([]float64{1, 1}, 1, 1, 1, 2), optest.Of([]float64{0, 2, 0, 0, 0, 0, 3, 0}, 1, 1, 2, 4))
}

func TestMaxPoolKeepsNaN(t *testing.T) {
	nan := math.NaN()
	checkMaxPool(t, conv.MaxPool1D(2), line(nan, nan, 0, nan, nan, 0), line(1, 2, 3), line(nan, nan, nan), line(1, 0, 0, 2, 3, 0))
}

func TestMaxPoolNeverSeesPadding(t *testing.T) {
	low := math.Inf(-1)
	checkMaxPool(t, conv.MaxPool1D(2, conv.Padding(3)), line(-1, low, low), line(1, 2, 3, 4), line(low, -1, low, low), line(2, 3, 0))
}

func TestIntegersHaveNoLinearInterpolation(t *testing.T) {
	_, err := conv.Upsample(conv.Linear, 2).Eval(nil, optest.Of([]int32{1, 2}, 1, 1, 2))
	optest.WantError(t, err, "int32", "needs fractions")
}

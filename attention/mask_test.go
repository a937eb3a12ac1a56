package attention_test

import (
	"math"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/attention"
	"github.com/nn/nn/internal/testkit/optest"
)

// attendBy takes query, key and value, and makes its mask of the other inputs.
func attendBy(heads int, mask func(in []*nn.Node) attention.Mask) optest.Func {
	return func(in []*nn.Node) ([]*nn.Node, error) {
		return optest.One(attention.Attend(in[0], in[1], in[2], heads, mask(in[3:])))
	}
}

func TestMaskGradients(t *testing.T) {
	query, key, value := optest.Random(1, 2, 3, 8), optest.Random(2, 2, 5, 4), optest.Random(3, 2, 5, 6)
	visible := optest.Of([]bool{true, false, true, true, true}, 5)
	for _, bias := range [][]int{{2, 4, 3, 5}, {4, 1, 5}, {3, 5}, {2, 1, 3, 1}} {
		optest.Check(t, attendBy(4, func(in []*nn.Node) attention.Mask {
			return attention.Mask{Groups: 2, Scale: 0.9, Causal: true, AlignEnd: true, Window: 3,
				Bias: in[0], Starts: in[1], Visible: in[2]}
		}), query, key, value, optest.Random(4, bias...), lengths(0, 3), visible)
	}
	placed := func(in []*nn.Node) attention.Mask { return attention.Mask{Groups: 2, Window: 2, Offsets: in[0]} }
	optest.Check(t, attendBy(4, placed), query, key, value, lengths(2, 5))
	optest.Check(t, func(in []*nn.Node) ([]*nn.Node, error) {
		return optest.One(attention.Weights(in[0], in[1], 4, placed(in[2:])))
	}, query, key, lengths(2, 5))
}

// padded returns [1, 6, 4] whose last two steps hold filler.
func padded(seed uint64, filler float64) nn.Value {
	x := optest.Floats(optest.Random(seed, 1, 6, 4))
	for i := 4 * 4; i < len(x); i++ {
		x[i] = filler
	}
	return optest.Of(x, 1, 6, 4)
}

// checkHarmlessPadding compares the gradients under padding of zeros and of the largest numbers.
func checkHarmlessPadding(t *testing.T, name string, build func() nn.Network, sequences int, others ...nn.Value) {
	t.Helper()
	for _, way := range optest.Ways() {
		run := func(filler float64) optest.Result {
			var inputs []nn.Value
			for i := range sequences {
				inputs = append(inputs, padded(uint64(i), filler))
			}
			net := build()
			model := optest.Must(nn.NewNetworkModel(net, way.Options()...))
			return optest.Must(way.Run(model, net, nn.Training, append(inputs, others...), []nn.Value{padded(9, 0)}))
		}
		largest := math.MaxFloat64
		if way.Dtype == tensor.Float32 {
			largest = math.MaxFloat32
		}
		want, got := run(0), run(largest)
		for i := range min(sequences, len(want.InputGrads)) {
			optest.Close(t, name+", "+way.String(), got.InputGrads[i], want.InputGrads[i], way.Tolerance())
		}
		for param, grad := range want.ParamGrads {
			optest.Close(t, name+", "+param+", "+way.String(), got.ParamGrads[param], grad, way.Tolerance())
		}
	}
}

func TestPaddingDoesNotHarmTheGradient(t *testing.T) {
	with := func(mask func(in []*nn.Node) attention.Mask) func() nn.Network {
		return func() nn.Network { return attendBy(2, mask) }
	}
	checkHarmlessPadding(t, "lengths", with(func(in []*nn.Node) attention.Mask { return attention.Mask{Lengths: in[0]} }), 3,
		lengths(4))
	checkHarmlessPadding(t, "causal", with(func([]*nn.Node) attention.Mask { return attention.Mask{Causal: true} }), 3)
	checkHarmlessPadding(t, "mask", with(func(in []*nn.Node) attention.Mask { return attention.Mask{Visible: in[0]} }), 3,
		lengths(1, 1, 1, 1, 0, 0))
}

func TestMaskRefusals(t *testing.T) {
	x := optest.Random(1, 2, 3, 4)
	for want, c := range map[string]struct {
		mask  func(n *nn.Node) attention.Mask
		given nn.Value
	}{
		"2 heads do not divide into 3 groups": {func(*nn.Node) attention.Mask { return attention.Mask{Groups: 3} }, x},
		"want [batch steps 2]":                {func(*nn.Node) attention.Mask { return attention.Mask{Groups: 1} }, x},
		"the window is -1":                    {func(*nn.Node) attention.Mask { return attention.Mask{Window: -1} }, x},
		"the scale is NaN":                    {func(*nn.Node) attention.Mask { return attention.Mask{Scale: math.NaN()} }, x},
		"[2 3 4], which does not broadcast":   {func(n *nn.Node) attention.Mask { return attention.Mask{Bias: n} }, x},
		"goes in Visible":                     {func(n *nn.Node) attention.Mask { return attention.Mask{Bias: n} }, lengths(1, 0, 1)},
		"index 4 at position 1":               {func(n *nn.Node) attention.Mask { return attention.Mask{Starts: n} }, lengths(1, 4)},
		"the offsets are":                     {func(n *nn.Node) attention.Mask { return attention.Mask{Offsets: n} }, lengths(1)},
		"set only one":                        {func(n *nn.Node) attention.Mask { return attention.Mask{Offsets: n, AlignEnd: true} }, lengths(1, 1)},
	} {
		_, err := run(attendBy(2, func(in []*nn.Node) attention.Mask { return c.mask(in[0]) }), x, x, x, c.given)
		optest.WantError(t, err, want)
	}
}

package attention_test

import (
	"math"
	"runtime"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/attention"
	"github.com/nn/nn/internal/testkit/optest"
)

func lengths(of ...int) nn.Value { return optest.Of(of, len(of)) }

// attendOp takes query, key, value and optionally the lengths.
func attendOp(heads int, mask attention.Mask) optest.Func {
	return func(in []*nn.Node) ([]*nn.Node, error) {
		if mask.Lengths = nil; len(in) > 3 {
			mask.Lengths = in[3]
		}
		return optest.One(attention.Attend(in[0], in[1], in[2], heads, mask))
	}
}

func run(net nn.Network, inputs ...nn.Value) (nn.Value, error) {
	model, err := nn.NewNetworkModel(net, nn.Float64(), nn.Seed(1))
	if err != nil {
		return nil, err
	}
	out, err := model.Run(nil, inputs...)
	if err != nil {
		return nil, err
	}
	return out[0], nil
}

func TestAttendGradients(t *testing.T) {
	query, key, value := optest.Random(1, 3, 4, 6), optest.Random(2, 3, 5, 6), optest.Random(3, 3, 5, 6)
	optest.Check(t, attendOp(2, attention.Mask{}), query, key, value)
	optest.Check(t, attendOp(3, attention.Mask{Causal: true}), query, key, value, lengths(5, 0, 2))
	optest.Check(t, func(in []*nn.Node) ([]*nn.Node, error) {
		return optest.One(attention.Attend(in[0], in[0], in[0], 2, attention.Mask{}))
	}, query)
}

func TestMasksAndExtremeScores(t *testing.T) {
	nan, inf := math.NaN(), math.Inf(1)
	for _, c := range []struct {
		name             string
		causal           bool
		length           int
		key, value, want []float64
	}{
		{"equal scores average", false, 3, []float64{1, 1, 1}, []float64{3, 6, 9}, []float64{6, 6, 6}},
		{"causal", true, 3, []float64{1, 1, 1}, []float64{3, 6, 9}, []float64{3, 4.5, 6}},
		{"padding is never read", false, 2, []float64{1, 1, nan}, []float64{3, 6, nan}, []float64{4.5, 4.5, 4.5}},
		{"no keys", false, 0, []float64{nan, nan, nan}, []float64{nan, nan, nan}, []float64{0, 0, 0}},
		{"large scores", true, 3, []float64{-1e30, 1e4, 1e30}, []float64{3, 6, 9}, []float64{3, 6, 9}},
		{"a score of -Inf", false, 3, []float64{-inf, 1, 1}, []float64{3, 6, 9}, []float64{7.5, 7.5, 7.5}},
		{"NaN reaches those who see it", true, 3, []float64{1, nan, 1}, []float64{3, 6, 9}, []float64{3, nan, nan}},
	} {
		column := func(v []float64) nn.Value { return optest.Of(v, 1, 3, 1) }
		net, inputs := attendOp(1, attention.Mask{Causal: c.causal}), []nn.Value{column([]float64{1, 1, 1}), column(c.key), column(c.value), lengths(c.length)}
		for _, way := range optest.Ways() {
			got := optest.Must(way.Run(optest.Must(nn.NewNetworkModel(net, way.Options()...)), net, nn.Evaluation, inputs, nil))
			optest.Close(t, c.name+", "+way.String(), got.Outputs[0], column(c.want), way.Tolerance())
		}
	}
}

func TestMemoryIsLinearInLength(t *testing.T) {
	const steps = 4096
	net, way := attention.NewMultiHead(4, 1, attention.Causal(), attention.Dropout(0.1)), optest.HostWays()[0]
	model, x := optest.Must(nn.NewNetworkModel(net, way.Options()...)), []nn.Value{optest.Random(1, 1, steps, 4)}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	optest.Must(way.Run(model, net, nn.Training, x, x))
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > steps*steps {
		t.Fatalf("both passes took %d bytes, over a byte for each score", used)
	}
}

func TestRefusals(t *testing.T) {
	x, short, narrow := optest.Random(1, 2, 3, 4), optest.Random(2, 2, 2, 4), optest.Random(3, 2, 3, 2)
	plain, integers := attendOp(2, attention.Mask{}), optest.Of([]int{1, 2}, 1, 1, 2)
	for want, c := range map[string]struct {
		net    nn.Network
		inputs []nn.Value
	}{
		"width 4 does not divide into 3 heads":          {attention.NewMultiHead(4, 3), []nn.Value{x}},
		"into 0 heads":                                  {attendOp(0, attention.Mask{}), []nn.Value{x, x, x}},
		"query has shape [3 4]":                         {plain, []nn.Value{optest.Random(1, 3, 4), x, x}},
		"key has shape [2 3 2], want [batch steps 4]":   {plain, []nn.Value{x, narrow, x}},
		"[2 3 4], [2 3 4] and [2 2 4]":                  {plain, []nn.Value{x, x, short}},
		"want integers of shape [2]":                    {plain, []nn.Value{x, x, x, lengths(1)}},
		"index 4 at position 1":                         {plain, []nn.Value{x, x, x, lengths(1, 4)}},
		"index -1 at position 0":                        {attention.NewBlock(4, 2, 8), []nn.Value{x, lengths(-1, 1)}},
		"want float32 or float64":                       {plain, []nn.Value{integers, integers, integers}},
		"dropout 0.5 needs a Key":                       {attendOp(2, attention.Mask{Dropout: 0.5}), []nn.Value{x, x, x}},
		"rate is 1":                                     {attention.NewMultiHead(4, 2, attention.Dropout(1)), []nn.Value{x}},
		"got 1 inputs":                                  {attention.NewDecoderBlock(4, 2, 8), []nn.Value{x}},
		"memory has shape [2 3 2]":                      {attention.NewDecoderBlock(4, 2, 8), []nn.Value{x, narrow}},
		"input has shape [2 3 2], want [batch steps 4]": {attention.NewBlock(4, 2, 8, attention.PreNorm()), []nn.Value{narrow}},
		"3 steps, but there are positions for only 2":   {optest.Layer{Layer: attention.NewPositions(2, 4)}, []nn.Value{x}},
	} {
		_, err := run(c.net, c.inputs...)
		optest.WantError(t, err, want)
	}
}

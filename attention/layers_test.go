package attention_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/attention"
	"github.com/nn/nn/internal/testkit/optest"
)

func TestLayerGradients(t *testing.T) {
	x, memory := optest.Random(1, 2, 3, 4), optest.Random(2, 2, 5, 4)
	optest.CheckNetwork(t, func() nn.Network { return attention.NewMultiHead(4, 2, attention.Dropout(0.3)) }, x, memory, lengths(2, 5))
	optest.CheckNetwork(t, func() nn.Network { return attention.NewBlock(4, 2, 6, attention.NoBias()) }, x, lengths(3, 1))
	optest.CheckNetwork(t, func() nn.Network {
		return attention.NewDecoderBlock(4, 2, 6, attention.Causal(), attention.PreNorm(), attention.GELU(), attention.Dropout(0.2))
	}, x, memory, lengths(4, 5), lengths(2, 3))
	for _, steps := range []int{3, 7} {
		optest.CheckLayer(t, func() nn.Layer { return attention.NewPositions(steps, 4) }, x)
	}
}

func TestSelfAttentionIsAttentionToACopy(t *testing.T) {
	x := optest.Random(1, 2, 5, 6)
	build := func() nn.Network { return attention.NewMultiHead(6, 2, attention.Causal()) }
	optest.Close(t, "output", optest.Must(run(build(), x, lengths(2, 5))), optest.Must(run(build(), x, x, x, lengths(2, 5))), 1e-12)
}

func TestLaterStepsDoNotReachEarlierOnes(t *testing.T) {
	long := optest.Random(1, 1, 5, 4)
	start := func(v nn.Value) nn.Value { return optest.Of(optest.Floats(v)[:3*4], 1, 3, 4) }
	causal, padded := attention.NewBlock(4, 2, 8, attention.Causal()), attention.NewBlock(4, 2, 8)
	optest.Close(t, "causal", start(optest.Must(run(causal, long))), optest.Must(run(causal, start(long))), 1e-12)
	optest.Close(t, "padded", start(optest.Must(run(padded, long, lengths(3)))), optest.Must(run(padded, start(long))), 1e-12)
}

func TestDropoutActsOnlyInTraining(t *testing.T) {
	x, way := []nn.Value{optest.Random(1, 2, 5, 4)}, optest.HostWays()[0]
	output := func(mode nn.Mode, rate float64) nn.Value {
		net := attention.NewMultiHead(4, 2, attention.Dropout(rate))
		return optest.Must(way.Run(optest.Must(nn.NewNetworkModel(net, way.Options()...)), net, mode, x, nil)).Outputs[0]
	}
	optest.Close(t, "evaluation", output(nn.Evaluation, 0.5), output(nn.Training, 0), 0)
	if optest.Compare(output(nn.Training, 0.5), output(nn.Training, 0), 1e-3) == nil {
		t.Fatal("dropout changed nothing in training")
	}
}

func TestNamesWithoutBiases(t *testing.T) {
	var got []string
	for _, p := range attention.NewBlock(4, 2, 8, attention.NoBias()).Params() {
		got = append(got, p.Name)
	}
	want := strings.Fields("self_attn.in_proj_weight self_attn.out_proj.weight linear1.weight linear2.weight norm1.weight norm2.weight")
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

package attention_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/attention"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/op"
)

func rmsNorm(width int) nn.Layer { return layers.NewRMSNorm(width, layers.Epsilon(1e-5)) }

func modernBlock() *attention.Block {
	return attention.NewBlock(4, 4, 6, attention.Causal(), attention.PreNorm(), attention.Norms(rmsNorm),
		attention.Gate(), attention.Separate(), attention.Groups(2), attention.HeadWidth(4), attention.Window(2),
		attention.Scale(0.8), attention.Rotate(attention.Rotary{Base: 10}))
}

func TestModernBlockGradients(t *testing.T) {
	x := optest.Random(1, 2, 3, 4)
	optest.CheckNetwork(t, func() nn.Network { return modernBlock() }, x)
	optest.CheckNetwork(t, func() nn.Network {
		b := modernBlock()
		b.SelfAttn.KProj, b.SelfAttn.QNorm = layers.NewDense(4, 8, layers.NoBias()), rmsNorm(4)
		return b
	}, x, lengths(3, 2))
}

func TestPaddingDoesNotHarmALayersGradient(t *testing.T) {
	checkHarmlessPadding(t, "block", func() nn.Network { return attention.NewBlock(4, 2, 6) }, 1, lengths(4))
	checkHarmlessPadding(t, "modern block", func() nn.Network { return modernBlock() }, 1, lengths(4))
	checkHarmlessPadding(t, "self", func() nn.Network { return attention.NewMultiHead(4, 2) }, 1, lengths(4))
	checkHarmlessPadding(t, "decoder", func() nn.Network { return attention.NewDecoderBlock(4, 2, 6) }, 2, lengths(4), lengths(4))
	checkHarmlessPadding(t, "weights", func() nn.Network {
		m := attention.NewMultiHead(4, 2)
		return inScope{m, func(s *nn.Scope, in []*nn.Node) (*nn.Node, error) {
			weights := nn.Must(m.Weights(s, in[0], in[0], attention.Mask{Lengths: in[1]}))
			return op.Slice(nn.Must(op.Sum(weights, 1)), 2, 0, 4)
		}}
	}, 1, lengths(4))
}

// wrapped hides a dense layer behind another op.
type wrapped struct{ nn.Layer }

func (w wrapped) Forward(s *nn.Scope, x *nn.Node) (*nn.Node, error) {
	return op.Scale(nn.Must(w.Layer.Forward(s, x)), 1)
}

func TestWrappedPartsChangeNothing(t *testing.T) {
	x, memory := optest.Random(1, 2, 3, 4), optest.Random(2, 2, 5, 4)
	for _, options := range [][]attention.BlockOption{nil, {attention.Separate(), attention.Groups(1)}} {
		b := attention.NewDecoderBlock(4, 2, 6, options...)
		want := optest.Must(run(b, x, memory))
		for _, part := range []*nn.Layer{&b.SelfAttn.InProj, &b.SelfAttn.VProj, &b.SelfAttn.OutProj, &b.MultiheadAttn.InProj,
			&b.MultiheadAttn.QProj, &b.Linear1, &b.Norm3} {
			if *part != nil {
				*part = wrapped{*part}
			}
		}
		optest.Close(t, "output", optest.Must(run(b, x, memory)), want, 1e-12)
	}
	m := attention.NewMultiHead(4, 2, attention.Separate())
	m.KProj = layers.NewDense(4, 2)
	_, err := run(m, x)
	optest.WantError(t, err, "k_proj gives shape [2 3 2], want [2 3 4]")
}

// inScope is a network with the parameters of a layer, which may be nil.
type inScope struct {
	Layer nn.Layer
	f     func(s *nn.Scope, in []*nn.Node) (*nn.Node, error)
}

func (n inScope) Params() []nn.NamedParam { return nn.ParamsOf(n) }

func (n inScope) ForwardAll(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) {
	return optest.One(n.f(s, in))
}

func TestSeparateProjectionsAreOneProduct(t *testing.T) {
	m, products := attention.NewMultiHead(4, 2, attention.Separate()), 0
	optest.Must(run(inScope{m, func(s *nn.Scope, in []*nn.Node) (*nn.Node, error) {
		y := nn.Must(m.Forward(s, in[0]))
		for _, step := range graph.Steps([]*nn.Node{y}, nil) {
			if _, is := step.Op.(ops.LinearOp); is {
				products++
			}
		}
		return y, nil
	}}, optest.Random(1, 2, 3, 4)))
	if products != 2 {
		t.Fatalf("there are %d products, want one before the attention and one after", products)
	}
}

func TestNamesOfAModernBlock(t *testing.T) {
	b := attention.NewBlock(4, 2, 8, attention.NoBias(), attention.Separate())
	b.FeedForward = attention.NewGated(4, 8, layers.NoBias())
	var got []string
	for _, p := range b.Params() {
		got = append(got, strings.TrimSuffix(p.Name, ".weight"))
	}
	want := strings.Fields(`self_attn.q_proj self_attn.k_proj self_attn.v_proj self_attn.out_proj
		feed_forward.gate_proj feed_forward.up_proj feed_forward.down_proj norm1 norm2`)
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestLeftPaddingMatchesTheSequenceAlone(t *testing.T) {
	long, b, positions := optest.Random(1, 1, 5, 4), modernBlock(), attention.NewPositions(3, 4)
	end := func(v nn.Value) nn.Value { return optest.Of(optest.Floats(v)[2*4:], 1, 3, 4) }
	net := inScope{nn.Chain(positions, b), func(s *nn.Scope, in []*nn.Node) (*nn.Node, error) {
		return b.RunMasked(s, nn.Must(positions.Run(s, in[0], nn.Must(op.Neg(in[1])))), attention.Mask{Starts: in[1]})
	}}
	optest.Close(t, "output", end(optest.Must(run(net, long, lengths(2)))), optest.Must(run(net, end(long), lengths(0))), 1e-12)
}

func TestNewestQueriesMatchSelfAttention(t *testing.T) {
	x, m := optest.Random(1, 1, 5, 4), modernBlock().SelfAttn
	last := optest.Of(optest.Floats(x)[4*4:], 1, 1, 4)
	newest := inScope{m, func(s *nn.Scope, in []*nn.Node) (*nn.Node, error) {
		return m.RunMasked(s, in[0], in[1], in[1], attention.Mask{AlignEnd: true})
	}}
	want := optest.Of(optest.Floats(optest.Must(run(m, x)))[4*4:], 1, 1, 4)
	optest.Close(t, "output", optest.Must(run(newest, last, x)), want, 1e-12)

	weights := inScope{m, func(s *nn.Scope, in []*nn.Node) (*nn.Node, error) {
		return op.Sum(nn.Must(op.Slice(nn.Must(m.Weights(s, in[0], in[0], attention.Mask{})), 3, 3, 5)), 0, 1, 3)
	}}
	if got := optest.Floats(optest.Must(run(weights, x))); got[2] != 0 || got[3] <= 0 || math.Abs(got[4]-4) > 1e-12 {
		t.Fatalf("the 4 heads give the last two keys the weights %v", got)
	}
}

func TestOffsetsTurnTheQueriesOfSelfAttention(t *testing.T) {
	x, m := optest.Random(1, 1, 5, 4), modernBlock().SelfAttn
	to := func(keys int) nn.Value {
		return optest.Must(run(inScope{m, func(s *nn.Scope, in []*nn.Node) (*nn.Node, error) {
			return m.RunMasked(s, in[0], in[keys], in[keys], attention.Mask{Offsets: in[2]})
		}}, x, x, lengths(2)))
	}
	optest.Close(t, "output", to(0), to(1), 1e-12)
}

func TestPositionsMatchTheirFormulas(t *testing.T) {
	const steps, width = 3, 20 // one head
	x, offsets := optest.Random(1, 2, steps, width), []int{-1, 100_000}
	check := func(name string, f func(s *nn.Scope, in []*nn.Node) (*nn.Node, error), formula func(row []float64, position float64)) {
		want := optest.Floats(x)
		for i := range 2 * steps {
			formula(want[i*width:][:width], float64(max(i%steps+offsets[i/steps], 0)))
		}
		got := optest.CheckNetwork(t, func() nn.Network { return inScope{f: f} }, x, lengths(offsets...))
		optest.Close(t, name, got.Outputs[0], optest.Of(want, 2, steps, width), 1e-9)
	}
	for _, r := range []attention.Rotary{{Width: 18}, {Width: 18, Interleaved: true}} {
		turn := func(s *nn.Scope, in []*nn.Node) (*nn.Node, error) { return r.Run(s, in[0], 1, in[1]) }
		check("rotary", turn, func(row []float64, position float64) {
			for i := range 9 {
				a, b := &row[i], &row[i+9]
				if r.Interleaved {
					a, b = &row[2*i], &row[2*i+1]
				}
				sin, cos := math.Sincos(position / math.Pow(10000, float64(i)/9))
				*a, *b = *a*cos-*b*sin, *b*cos+*a*sin
			}
		})
	}
	check("sinusoidal", func(s *nn.Scope, in []*nn.Node) (*nn.Node, error) {
		return new(attention.Sinusoidal).Run(s, in[0], in[1])
	},
		func(row []float64, position float64) {
			for i := 0; i < width; i += 2 {
				sin, cos := math.Sincos(position / math.Pow(10000, float64(i)/width))
				row[i], row[i+1] = row[i]+sin, row[i+1]+cos
			}
		})
	_, err := run(attention.NewMultiHead(width, 4, attention.Rotate(attention.Rotary{})), x)
	optest.WantError(t, err, "would turn 5 features of a head of 5")
}

package onnx_test

import (
	"fmt"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/attention"
	"github.com/nn/nn/conv"
	"github.com/nn/nn/internal/testkit/exporttest"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/lora"
	"github.com/nn/nn/onnx"
	"github.com/nn/nn/op"
	"github.com/nn/nn/rnn"
)

// disturbed moves all floats of a model, so that none is 0 or 1 as it starts.
func disturbed(model *nn.Model, err error) *nn.Model {
	for i, p := range optest.Must(model, err).Params() {
		if shape := p.Param.Shape(); len(shape) > 0 {
			values := optest.Random32(uint64(i), shape...)
			for j, x := range values.Float32s() {
				if values.Float32s()[j] = x / 3; !p.Param.Trainable() {
					values.Float32s()[j] = 0.5 + x*x
				}
			}
			optest.Must(0, p.Param.Set(values))
		}
	}
	return model
}

func opsOf(net *onnx.Network) map[string]int {
	counts := map[string]int{}
	for _, v := range net.Values() {
		counts[v.Op]++
	}
	return counts
}

func TestExportOfImageLayers(t *testing.T) {
	for name, l := range map[string]nn.Layer{
		"conv":         conv.New2D(2, 4, 3, conv.Stride(2, 1), conv.Dilation(1, 2), conv.PaddingSides([]int{1, 0}, []int{2, 3}), conv.Groups(2)),
		"same":         nn.Chain(conv.New2D(2, 3, 4, conv.Same()), layers.NewBatchNorm(3), layers.NewPReLU(3), layers.Dropout(0.5)),
		"reflect":      conv.New2D(2, 3, 3, conv.Padding(2), conv.PadWith(conv.Reflect), conv.Flip()),
		"circular":     conv.New2D(2, 3, 3, conv.Padding(1), conv.PadWith(conv.Circular)),
		"transposed":   conv.NewTranspose2D(2, 4, 3, conv.Stride(2), conv.Padding(1), conv.OutputPadding(1, 0), conv.Groups(2)),
		"volumes":      nn.Chain(layers.Func("deep", func(x *nn.Node) (*nn.Node, error) { return op.Stack(2, x, x) }), conv.New3D(2, 2, 2)),
		"max":          nn.Chain(conv.MaxPool2D(2), conv.MaxPool2D(2, conv.Ceil())),
		"average":      conv.AvgPool2D(3, conv.Stride(2), conv.Padding(1), conv.Ceil()),
		"inner":        conv.AvgPool2D(3, conv.Stride(2), conv.Padding(1), conv.ExcludePadding()),
		"adaptive":     layers.NewParallel(1, conv.AdaptiveAvgPool(3, 7), conv.AdaptiveMaxPool(3, 7)),
		"tiling":       nn.Chain(conv.AdaptiveAvgPool(5, 5), conv.AdaptiveMaxPool(1, 5)),
		"global":       nn.Chain(layers.NewParallel(1, conv.GlobalAvgPool(), conv.GlobalMaxPool()), layers.Flatten(), layers.NewDense(4, 3)),
		"upsample":     layers.NewParallel(1, conv.Upsample(conv.Nearest, 2), conv.Upsample(conv.Linear, 2), conv.Upsample(conv.LinearCorners, 2)),
		"resize":       layers.NewParallel(1, conv.Resize(conv.Nearest, 7, 9), conv.Resize(conv.Linear, 7, 9)),
		"group norm":   nn.Chain(conv.New2D(2, 4, 2, conv.Stride(2)), layers.NewGroupNorm(2, 4), layers.Flatten()),
		"down then up": layers.NewResidual(nn.Chain(conv.New2D(2, 2, 2, conv.Stride(2)), conv.NewTranspose2D(2, 2, 2, conv.Stride(2)))),
	} {
		t.Run(name, func(t *testing.T) {
			exporttest.Check(t, disturbed(nn.NewModel(l)), func(batch, length int) []nn.Value {
				height, width := length+5, 20-length
				if name == "down then up" {
					height, width = 2*height, 2*width
				}
				return []nn.Value{optest.Random32(1, batch, 2, height, width)}
			})
		})
	}
}

func TestExportOfRecurrentLayers(t *testing.T) {
	for kind, name := range map[rnn.Kind]string{rnn.Tanh: "RNN", rnn.ReLU: "RNN", rnn.LSTM: "LSTM", rnn.GRU: "GRU"} {
		for _, in := range []int{3, 40} { // one-hot classes, fewer and more than the gates
			t.Run(fmt.Sprint(kind, " on ", in), func(t *testing.T) {
				l := rnn.New(kind, in, 4, rnn.BatchFirst(), rnn.LastStep(), rnn.NoBias(), rnn.LearnedState())
				exporttest.Check(t, disturbed(nn.NewModel(l)), func(batch, steps int) []nn.Value {
					return []nn.Value{optest.RandomOneHot(1, in, batch, steps)}
				})
			})
		}
		t.Run(kind.String(), func(t *testing.T) {
			model := disturbed(nn.NewNetworkModel(rnn.New(kind, 3, 4, rnn.Layers(2), rnn.Bidirectional())))
			net := exporttest.Check(t, model, func(batch, steps int) []nn.Value {
				in := []nn.Value{optest.Random32(1, steps, batch, 3), exporttest.Lengths(batch, 0, steps), optest.Random32(2, 4, batch, 4)}
				if kind == rnn.LSTM {
					in = append(in, optest.Random32(3, 4, batch, 4))
				}
				return in
			})
			if counts := opsOf(net); counts[name] == 0 || counts["MatMul"] > 0 {
				t.Errorf("the ops are %v, want %s and no MatMul", counts, name)
			}
		})
	}
}

func TestExportOfAttentionLayers(t *testing.T) {
	rms := func(width int) nn.Layer { return layers.NewRMSNorm(width) }
	for name, l := range map[string]nn.Layer{
		"encoder": nn.Chain(new(attention.Sinusoidal), attention.NewBlock(8, 2, 12, attention.Window(3), attention.Dropout(0.1))),
		"llama": attention.NewBlock(8, 4, 12, attention.Causal(), attention.PreNorm(), attention.Gate(), attention.Groups(2),
			attention.Separate(), attention.NoBias(), attention.Norms(rms), attention.Rotate(attention.Rotary{})),
		"full table": attention.NewPositions(10, 8), // twice the sample's length, at which it needs no slice
		"partly rotary": attention.NewMultiHead(8, 2, attention.HeadWidth(6), attention.Scale(0.7), attention.Causal(),
			attention.Window(4), attention.Rotate(attention.Rotary{Width: 4, Interleaved: true})),
	} {
		t.Run(name, func(t *testing.T) {
			exporttest.Check(t, optest.Must(disturbed(nn.NewModel(l)).Freeze()), func(batch, steps int) []nn.Value {
				return []nn.Value{optest.Random32(1, batch, steps, 8)}
			})
		})
	}
}

func TestExportOfAttentionMasks(t *testing.T) {
	model := modelOf(func(in nodes) (out nodes) {
		query, key, lengths, bias := in[0], in[1], in[2], in[3]
		half, visible := must(op.Div(lengths, must(op.Scalar(lengths, 2)))), must(op.Greater(bias, must(op.Scalar(bias, 0))))
		for _, mask := range []attention.Mask{
			{}, {Causal: true}, {Causal: true, AlignEnd: true}, {Lengths: lengths}, {Starts: half, Lengths: lengths},
			{Offsets: half, Causal: true, Window: 2}, {Window: 2}, {Bias: bias, Scale: 2}, {Visible: visible},
		} {
			out = append(out, must(attention.Attend(query, key, must(op.Cos(key)), 2, mask)), must(attention.Weights(query, key, 2, mask)))
		}
		return out
	})
	exporttest.Check(t, model, func(batch, steps int) []nn.Value {
		keys := 12 - steps
		return []nn.Value{optest.Random32(1, batch, steps, 4), optest.Random32(2, batch, keys, 4),
			exporttest.Lengths(batch, 0, keys), optest.Random32(3, steps, keys)}
	}, onnx.FixedAxes(0, 2), onnx.FixedAxes(1, 2))
}

func TestExportOfOneHotInputs(t *testing.T) {
	for name, l := range map[string]nn.Layer{
		"embedding": layers.NewEmbedding(7, 3, layers.Padding(2)),
		"bag":       layers.NewEmbeddingBag(7, 3, layers.BagPadding(1)),
		"max bag":   layers.NewEmbeddingBag(7, 3, layers.BagMax()),
		"dense":     nn.Chain(layers.Permute(0, 2, 1), conv.New1D(7, 2, 3, conv.Causal())),
	} {
		t.Run(name, func(t *testing.T) {
			exporttest.Check(t, disturbed(nn.NewModel(l)), func(batch, steps int) []nn.Value {
				return []nn.Value{optest.RandomOneHot(1, 7, batch, steps)}
			})
		})
	}
}

func TestExportOfANumberHasItsPresentValue(t *testing.T) {
	gain := nn.NewNumber("gain", 2)
	model := optest.Must(nn.NewModel(layers.Func("amplify", func(x *nn.Node) (*nn.Node, error) {
		return op.Mul(x, nn.Must(gain.Like(x)))
	})))
	gain.Set(3)
	exporttest.Check(t, model, func(batch, _ int) []nn.Value { return []nn.Value{optest.Random32(1, batch, 4)} })
}

func TestExportOfAdapters(t *testing.T) {
	adapters := optest.Must(lora.New(optest.Must(nn.NewModel(attention.NewBlock(8, 2, 12))), 2))
	exporttest.Check(t, disturbed(adapters.Model(), nil), func(batch, steps int) []nn.Value {
		return []nn.Value{optest.Random32(1, batch, steps, 8)}
	})
}

package conformance

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/attention"
	"github.com/nn/nn/conv"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/op"
	"github.com/nn/nn/rnn"
)

// curved returns Σ tanh(y/4), so that even a linear y has a second derivative.
func curved(y *node) *node { return nn.Must(op.Sum(nn.Must(op.Tanh(nn.Must(op.Scale(y, 0.25)))))) }

func floatsAmong(in []*node) []*node {
	return slices.DeleteFunc(slices.Clone(in), func(n *node) bool { return !dtype.IsFloat(n.Dtype()) })
}

// slopes is the gradients of a network's curved output for its inputs and parameters, taken after fusion.
type slopes struct{ nn.Network }

func (n slopes) ForwardAll(s *nn.Scope, in []*node) ([]*node, error) {
	wrt := floatsAmong(in)
	for _, p := range n.Params() {
		if p.Param.Trainable() {
			wrt = append(wrt, s.Param(p.Param))
		}
	}
	return s.Grad(curved(optest.Must(n.Network.ForwardAll(s, in))[0]), wrt...)
}

type formula func(in []*node) (*node, error)

// slopes is the gradients of the curved formula without fusion, which a tape runs op by op.
func (f formula) slopes(in []*node) ([]*node, error) {
	return op.Grad(curved(nn.Must(f(in))), floatsAmong(in)...)
}

func (f formula) outputs(in []*node) ([]*node, error) { return optest.One(f(in)) }

// checkTwice compares second derivatives with finite differences of the first, fused and not.
func checkTwice(t *testing.T, name string, f formula, inputs ...nn.Value) {
	t.Run(name, func(t *testing.T) {
		optest.Check(t, f.slopes, inputs...)
		optest.CheckNetwork(t, func() nn.Network { return slopes{optest.Func(f.outputs)} }, inputs...)
	})
}

// randoms returns an array of each shape.
func randoms(shapes ...[]int) (values []nn.Value) {
	for i, shape := range shapes {
		values = append(values, optest.Random(uint64(i+1), shape...))
	}
	return values
}

func TestSecondDerivativesOfSoftmax(t *testing.T) {
	for axis := range 3 {
		x := optest.Random(1, 2, 4, 3)
		checkTwice(t, fmt.Sprint("plain", axis), func(in []*node) (*node, error) { return op.Softmax(in[0], axis) }, x)
		checkTwice(t, fmt.Sprint("log", axis), func(in []*node) (*node, error) { return op.LogSoftmax(in[0], axis) }, x)
	}
}

// fixedNorm is batch normalisation in evaluation mode, for 4 channels.
func fixedNorm(x, weight, bias *node) (*node, error) {
	statistic := nn.Must(op.Arange(x.Graph(), x.Dtype(), 0.5, 2.5, 0.5))
	return op.BatchNormWith(x, statistic, statistic, weight, bias, 0.01)
}

func TestSecondDerivativesOfNorms(t *testing.T) {
	x, channels, row := []int{3, 4, 5}, []int{4}, []int{4, 5}
	checkTwice(t, "layer", func(in []*node) (*node, error) {
		return op.LayerNorm(in[0], row, in[1], in[2], 0.01)
	}, randoms(x, row, row)...)
	checkTwice(t, "rms", func(in []*node) (*node, error) { return op.RMSNorm(in[0], row, in[1], 0.01) }, randoms(x, row)...)
	checkTwice(t, "bare", func(in []*node) (*node, error) { return op.LayerNorm(in[0], row, nil, nil, 0) }, randoms(x)...)
	for name, norm := range map[string]func(x, weight, bias *node) (*node, error){
		"batch":    func(x, w, b *node) (*node, error) { return op.BatchNorm(x, w, b, 0.01) },
		"group":    func(x, w, b *node) (*node, error) { return op.GroupNorm(x, 2, w, b, 0.01) },
		"instance": func(x, w, b *node) (*node, error) { return op.InstanceNorm(x, w, b, 0.01) },
		"fixed":    fixedNorm,
	} {
		plain := func(in []*node) (*node, error) { return norm(in[0], in[1], in[2]) }
		checkTwice(t, name, plain, randoms(x, channels, channels)...)
		checkTwice(t, name+" relu", func(in []*node) (*node, error) {
			return op.ReLU(nn.Must(plain(in)))
		}, randoms(x, channels, channels)...)
		checkTwice(t, name+" add relu", func(in []*node) (*node, error) {
			return op.ReLU(nn.Must(op.Add(nn.Must(plain(in)), in[3])))
		}, randoms(x, channels, channels, x)...)
	}
}

func TestSecondDerivativesOfConvolutions(t *testing.T) {
	x, weight, channels := []int{2, 2, 5, 6}, []int{4, 2, 3, 3}, []int{4}
	plain := func(in []*node) *node { return nn.Must(conv.Apply(in[0], in[1], in[2], conv.Padding(1))) }
	for _, fill := range []conv.Fill{conv.Zeros, conv.Reflect, conv.Replicate, conv.Circular} {
		checkTwice(t, fmt.Sprint("padded", fill), func(in []*node) (*node, error) {
			return conv.Apply(in[0], in[1], in[2], conv.Padding(1), conv.PadWith(fill), conv.Stride(2), conv.Flip())
		}, randoms(x, weight, channels)...)
	}
	checkTwice(t, "transposed", func(in []*node) (*node, error) {
		return op.Tanh(nn.Must(conv.ApplyTranspose(in[0], in[1], in[2], conv.Stride(2), conv.Groups(2))))
	}, randoms(x, []int{2, 2, 3, 3}, channels)...)
	pooled := func(in []*node) (*node, error) { return conv.MaxPool2D(2).Apply(nn.Must(op.Tanh(plain(in)))) }
	checkTwice(t, "pooled", pooled, randoms(x, weight, channels)...)
	checkTwice(t, "pooled without bias", func(in []*node) (*node, error) {
		return pooled(append(in[:2:2], nil))
	}, randoms(x, weight)...)
	folded := func(in []*node) *node { return nn.Must(fixedNorm(plain(in), in[3], in[4])) }
	checkTwice(t, "folded", func(in []*node) (*node, error) {
		return op.ReLU(folded(in))
	}, randoms(x, weight, channels, channels, channels)...)
	checkTwice(t, "folded with a residual", func(in []*node) (*node, error) {
		return op.ReLU(nn.Must(op.Add(folded(in), in[5])))
	}, randoms(x, weight, channels, channels, channels, []int{2, 4, 5, 6})...)
}

// Finite differences fail at ties, so the unfused ops are the reference.
func TestSecondDerivativesOfPooledConvolutionAtTies(t *testing.T) {
	var f formula = func(in []*node) (*node, error) {
		return conv.MaxPool2D(2).Apply(nn.Must(conv.Apply(in[0], in[1], nil, conv.Padding(1))))
	}
	inputs := randoms([]int{2, 2, 20, 20}, []int{16, 2, 3, 3})
	seeds := slices.Clone(inputs)
	for i, v := range inputs {
		whole := optest.Floats(v)
		for j := range whole {
			whole[j] = math.Round(whole[j])
		}
		inputs[i] = optest.Of(whole, v.Shape()...)
	}
	for _, w := range optest.Ways() {
		run := func(net nn.Network) optest.Result {
			return optest.Must(w.Run(optest.Must(nn.NewNetworkModel(net, w.Options()...)), net, nn.Training, inputs, seeds))
		}
		got, want := run(slopes{optest.Func(f.outputs)}), run(optest.Func(f.slopes))
		for i := range inputs {
			optest.Close(t, fmt.Sprint(w, " input ", i), got.InputGrads[i], want.InputGrads[i], w.Tolerance())
		}
	}
}

func TestSecondDerivativesOfResamplers(t *testing.T) {
	for i, r := range []*conv.Resampler{
		conv.MaxPool2D(3, conv.Stride(1), conv.Padding(1)), conv.MaxPool2D(2, conv.Ceil()), conv.AdaptiveMaxPool(3, 2),
		conv.GlobalMaxPool(), conv.AvgPool2D(2), conv.AdaptiveAvgPool(3, 2), conv.Upsample(conv.Nearest, 2),
		conv.Resize(conv.Linear, 7, 4),
	} {
		checkTwice(t, fmt.Sprint(i), func(in []*node) (*node, error) { return r.Apply(in[0]) }, optest.Random(1, 2, 2, 5, 5))
	}
	checkTwice(t, "a window of padding", func(in []*node) (*node, error) {
		return conv.MaxPool1D(2, conv.Padding(1), conv.Dilation(3), conv.Stride(1)).Apply(in[0])
	}, optest.Random(1, 2, 2, 2))
	checkTwice(t, "3-D", func(in []*node) (*node, error) {
		return conv.MaxPool3D(2).Apply(in[0])
	}, optest.Random(1, 1, 2, 4, 4, 4))
}

func TestSecondDerivativesOfIndexing(t *testing.T) {
	index := optest.Of([]int{0, 0, 1, 0, 2, 2, 2, 1}, 2, 4)
	scatter := func(how op.Reduction) formula {
		return func(in []*node) (*node, error) { return op.Scatter(in[0], 1, in[1], in[2], how) }
	}
	for how := op.ReduceNone; how <= op.ReduceMin; how++ {
		checkTwice(t, fmt.Sprint("scatter", how), scatter(how), optest.Random(1, 2, 4), index, optest.Random(2, 2, 4))
		checkTwice(t, fmt.Sprint("scalar", how), scatter(how), optest.Random(1, 2, 4), index, optest.Random(2))
	}
	checkTwice(t, "product of zeros", scatter(op.ReduceProd), optest.Of([]float64{2, 0, 1, 0, 1, 0, 0, 3}, 2, 4), index,
		optest.Of([]float64{0, 1.5, 2, -1, 0, 2, 3, 0}, 2, 4))
	for name, f := range map[string]func(*node, int, *node) (*node, error){"gather": op.Gather, "select": op.IndexSelect} {
		checkTwice(t, name, func(in []*node) (*node, error) { return f(in[0], 1, in[1]) }, optest.Random(1, 2, 4), index)
	}
}

func TestSecondDerivativesOfLosses(t *testing.T) {
	logits, classes := optest.Random(1, 2, 3, 3), optest.Of([]int{0, 2, 1, 1, 0, 2}, 2, 3)
	check := func(name string, cost loss.Loss, output, target nn.Value, asTarget func(*node) (*node, error)) {
		checkTwice(t, name, func(in []*node) (*node, error) { return cost(in[0], nn.Must(asTarget(in[1]))) }, output, target)
	}
	soft := func(n *node) (*node, error) { return op.Softmax(n, -1) }
	weights, smoothing := loss.ClassWeights(0.5, 2, 1), loss.Smoothing(0.2)
	for _, how := range []loss.Reduction{loss.Mean, loss.Sum, loss.None} {
		name := func(s string) string { return fmt.Sprint(s, how) }
		check(name("plain"), loss.CrossEntropy(how), logits, classes, op.Identity)
		check(name("options"), loss.CrossEntropy(how, weights, smoothing, loss.Ignore(1), loss.ClassAxis(1)),
			logits, classes, op.Identity)
		check(name("padding"), loss.CrossEntropy(how, loss.Ignore(-100)),
			logits, optest.Of([]int{0, -100, 1, 1, -100, 2}, 2, 3), op.Identity)
		check(name("soft"), loss.CrossEntropy(how, weights, smoothing, loss.Ignore(1)), logits, optest.Random(2, 2, 3, 3), soft)
	}
	check("all ignored", loss.CrossEntropy(loss.Ignore(0)), logits, optest.Of(make([]int, 6), 2, 3), op.Identity)
	check("ignored NaN", loss.CrossEntropy(loss.Ignore(0)), optest.Of([]float64{math.NaN(), 0, 1, 2}, 2, 2),
		optest.Of([]int{0, 1}, 2), op.Identity)
	check("one class", loss.CrossEntropy(), optest.Random(1, 2, 1), optest.Of([]int{0, 0}, 2), op.Identity)
	for name, cost := range map[string]loss.Loss{
		"kl": loss.KL(), "mse": loss.MSE(), "mae": loss.MAE(), "huber": loss.Huber(0.5), "bce": loss.BCEWithLogits(),
	} {
		check(name, cost, optest.Of([]float64{0, 1.5, -2, 0.25}, 2, 2), optest.Random(2, 2, 2), soft)
	}
}

func TestSecondDerivativesOfLayers(t *testing.T) {
	floats, indices := optest.Random(1, 4, 3), optest.Of([]int{0, 2, 2, 1, 3, 0}, 2, 3)
	check := func(name string, x nn.Value, build func() nn.Layer) {
		t.Run(name, func(t *testing.T) {
			optest.CheckNetwork(t, func() nn.Network { return slopes{optest.Layer{Layer: build()}} }, x)
		})
	}
	check("dense", floats, func() nn.Layer { return nn.Chain(layers.NewDense(3, 5), layers.Tanh(), layers.Dropout(0.3)) })
	check("batch norm", floats, func() nn.Layer { return layers.NewBatchNorm(3) })
	check("embedding", indices, func() nn.Layer { return layers.NewEmbedding(4, 2) })
	check("mean bag", indices, func() nn.Layer { return layers.NewEmbeddingBag(4, 2, layers.BagPadding(0)) })
	check("max bag", indices, func() nn.Layer { return layers.NewEmbeddingBag(4, 2, layers.BagMax()) })
}

// Fusion replaces the inner nodes, and the first gradient reads their replacements.
func TestSecondDerivativeForAnInnerNode(t *testing.T) {
	type grad func(cost *node, wrt ...*node) ([]*node, error)
	derivatives := func(grad grad, in []*node) (all []*node) {
		whole := nn.Must(conv.Apply(in[0], in[1], nil))
		active := nn.Must(op.Tanh(whole))
		pooled := nn.Must(conv.MaxPool2D(2).Apply(active))
		first := optest.Must(grad(curved(pooled), in[0]))[0]
		all = optest.Must(grad(curved(first), whole))
		for _, inner := range []*node{pooled, active, whole} {
			slope := optest.Must(grad(curved(pooled), inner))[0]
			all = append(all, optest.Must(grad(curved(slope), inner, in[1]))...)
		}
		return all
	}
	for _, d := range optest.Devices() {
		model := optest.Must(nn.NewModel(layers.Tanh(), nn.Float64(), nn.On(d)))
		run := func(fused bool) []nn.Value {
			return optest.Must(model.Program(nn.Training, func(s *nn.Scope, in []*node) ([]*node, error) {
				if fused {
					return derivatives(s.Grad, in), nil
				}
				return derivatives(op.Grad, in), nil
			}).Run(nil, randoms([]int{2, 1, 5, 5}, []int{2, 1, 2, 2})...))
		}
		got := run(true)
		for i, want := range run(false) {
			optest.Close(t, fmt.Sprint("derivative ", i), got[i], want, 1e-12)
		}
	}
}

func TestSecondDerivativeForAFoldedNode(t *testing.T) {
	for name, build := range map[string]func(in []*node) (inner, y *node){
		"conv": func(in []*node) (inner, y *node) {
			inner = nn.Must(conv.Apply(in[0], in[1], nil))
			return inner, nn.Must(fixedNorm(inner, in[2], nil))
		},
		"transpose": func(in []*node) (inner, y *node) {
			inner = nn.Must(op.Permute(nn.Must(op.Reshape(in[1], 2, 4)), 1, 0))
			return inner, nn.Must(op.MatMul(in[2], inner))
		},
	} {
		model := optest.Must(nn.NewModel(layers.Tanh(), nn.Float64()))
		run := func(fused bool, listed int) ([]nn.Value, error) {
			return model.Program(nn.Training, func(s *nn.Scope, in []*node) ([]*node, error) {
				grad := op.Grad
				if fused {
					grad = s.Grad
				}
				inner, y := build(in)
				return grad(curved(optest.Must(grad(curved(y), []*node{in[2], inner}[:listed]...))[0]), inner)
			}).Run(nil, randoms([]int{2, 1, 3}, []int{4, 1, 2}, []int{4})...)
		}
		for _, listed := range []int{1, 2} {
			optest.Close(t, name, optest.Must(run(true, listed))[0], optest.Must(run(false, 1))[0], 1e-12)
		}
	}
}

func TestHigherDerivativesThatAreRefused(t *testing.T) {
	custom := op.Custom{Name: "mine", Dtype: tensor.Float32,
		Forward:  func(*tensor.Dense, []*tensor.Dense) error { return nil },
		Backward: func(_, _ []*tensor.Dense, _, _ *tensor.Dense) error { return nil }}
	placed := func(net nn.Network) formula {
		return func(in []*node) (*node, error) {
			outputs, err := optest.Must(optest.Must(nn.NewNetworkModel(net)).In(in[0].Graph(), nn.Training)).ForwardAll(in...)
			return outputs[len(outputs)-1], err
		}
	}
	indexFirst := optest.Func(func(in []*node) ([]*node, error) {
		return []*node{nn.Must(op.ArgMax(in[0])), nn.Must(op.Tanh(in[0]))}, nil
	})
	for name, f := range map[string]formula{
		"attention": func(in []*node) (*node, error) { return attention.Attend(in[0], in[0], in[0], 1, attention.Mask{}) },
		"mine":      func(in []*node) (*node, error) { return custom.Apply(in...) },
		"model":     placed(indexFirst),
	} {
		in := []*node{graph.Leaf(gorgonia.NewGraph(), "x", array.Spec{Dtype: tensor.Float32, Shape: []int{2, 2, 2}})}
		first := optest.Must(op.Grad(nn.Must(op.Sum(nn.Must(f(in)))), in...))
		_, err := op.Grad(curved(first[0]), in...)
		optest.WantError(t, err, name, "second derivatives are not supported")
	}

	x := optest.Random32(1, 2, 2, 2)
	twice := optest.Must(nn.NewNetworkModel(slopes{slopes{optest.Layer{Layer: rnn.NewLSTM(2, 2)}}}))
	_, err := twice.Run(nil, x)
	optest.WantError(t, err, "recurrence", "second derivatives are not supported")

	var product formula = func(in []*node) (*node, error) { return op.Scatter(in[0], 0, in[1], in[0], op.ReduceProd) }
	thrice := optest.Must(nn.NewNetworkModel(slopes{slopes{optest.Func(product.slopes)}}))
	_, err = thrice.Run(nil, x, optest.Of(make([]int, 8), 2, 2, 2))
	optest.WantError(t, err, "scatter product", "third derivatives are not supported")
}

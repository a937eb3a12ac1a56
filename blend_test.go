package nn_test

import (
	"sync"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
)

func TestWeightsAreCopiedAndBlendedAcrossDevicesAndTypes(t *testing.T) {
	build := func(seed int64, options ...nn.Option) *nn.Model {
		return optest.Must(nn.NewModel(nn.Chain(layers.NewDense(5, 37), layers.NewBatchNorm(37)), append(options, nn.Seed(seed))...))
	}
	valuesOf := func(m *nn.Model) (all []float64) {
		for _, p := range m.Params() {
			all = append(all, optest.Floats(optest.Must(p.Param.Value()))...)
		}
		return all
	}
	for _, d := range optest.Devices() {
		for _, src := range []*nn.Model{build(2, nn.On(d)), build(2, nn.On(device.CPU()), nn.Float64())} {
			counter := src.Params()[len(src.Params())-1].Param
			optest.NoError(t, counter.Set(optest.Of([]int64{7})))
			dst := build(1, nn.On(d))
			want, from := valuesOf(dst), valuesOf(src)
			for i := range want {
				want[i] += 0.25 * (from[i] - want[i])
			}
			want[len(want)-1] = 7
			optest.NoError(t, nn.BlendWeights(dst, src, 0.25))
			optest.Close(t, "the blend", optest.Of(valuesOf(dst), len(want)), optest.Of(want, len(want)), 1e-7)
			optest.Close(t, "its source", optest.Of(valuesOf(src), len(from)), optest.Of(from, len(from)), 0)
			optest.NoError(t, nn.CopyWeights(dst, src))
			optest.Close(t, "the copy", optest.Of(valuesOf(dst), len(from)), optest.Of(from, len(from)), 1e-7)
		}
	}
}

func TestUnlikeWeightsAreRefused(t *testing.T) {
	dense := layers.NewDense(2, 2)
	dst := newModel(dense)
	for want, src := range map[string]nn.Weights{
		"has shape [2 2], but [3 2]": newModel(layers.NewDense(2, 3)),
		"bias is nil, or not in":     newModel(layers.NewDense(2, 2, layers.NoBias())),
		"share all":                  dense,
		"no values":                  layers.NewDense(2, 2),
	} {
		optest.WantError(t, nn.CopyWeights(dst, src), want)
	}
	optest.WantError(t, nn.CopyWeights(newModel(layers.NewDense(2, 2, layers.NoBias())), dst), "bias is not in the destination")
	optest.WantError(t, nn.BlendWeights(dst, newModel(layers.NewDense(2, 2)), 1.5), "1.5")
}

func TestCopiesInBothDirectionsDoNotDeadlock(t *testing.T) {
	models := []*nn.Model{newModel(layers.NewDense(2, 2)), newModel(layers.NewDense(2, 2))}
	var all sync.WaitGroup
	for i := range models {
		all.Go(func() {
			for range 500 {
				if err := nn.BlendWeights(models[i], models[1-i], 0.5); err != nil {
					t.Error(err)
				}
			}
		})
	}
	all.Wait()
}

func BenchmarkBlendWeights(b *testing.B) {
	build := func() *nn.Model {
		return newModel(nn.Chain(layers.NewDense(1000, 1000), layers.NewDense(1000, 1000), layers.NewDense(1000, 1000),
			layers.NewDense(1000, 1000)))
	}
	dst, src := build(), build()
	for name, share := range map[string]float64{"blend": 0.005, "copy": 1} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				optest.NoError(b, nn.BlendWeights(dst, src, share))
			}
		})
	}
}

package layers_test

import (
	"fmt"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
)

// BenchmarkPasses times a forward and a backward pass in training.
func BenchmarkPasses(b *testing.B) {
	for _, c := range []struct {
		layer nn.Layer
		shape []int
	}{
		{layers.NewBatchNorm(16), []int{32, 16, 32, 32}},
		{layers.NewBatchNorm(64), []int{32, 64, 8, 8}},
		{layers.NewBatchNorm(512), []int{32, 512, 7, 7}},
		{layers.NewBatchNorm(1024), []int{256, 1024}},
		{layers.NewGroupNorm(8, 64), []int{8, 64, 32, 32}},
		{layers.NewLayerNorm(128), []int{1024, 128}},
		{layers.NewLayerNorm(768), []int{2048, 768}},
		{layers.GELU(), []int{1024, 512}},
		{layers.GELUTanh(), []int{1024, 512}},
		{layers.Mish(), []int{1024, 512}},
		{layers.NewPReLU(64), []int{8, 64, 32, 32}},
		{layers.GLU(-1), []int{1024, 512}},
		{layers.SiLU(), []int{1024, 512}},
		{layers.Softmax(-1), []int{4096, 64}},
		{layers.LogSoftmax(-1), []int{128, 10000}},
		{layers.Softmax(1), []int{8, 21, 64, 64}},
	} {
		b.Run(fmt.Sprint(c.layer, c.shape), func(b *testing.B) {
			x, dy := optest.Random32(1, c.shape...), optest.Random32(2, c.shape...)
			passes := optest.Must(nn.NewModel(c.layer)).Program(nn.Training, func(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) {
				y := optest.Must(s.Forward(in[0]))
				dx, err := s.Backpropagate(y, in[1:], in[:1]) // the same kernel gives the parameters' gradients
				return append(y, dx...), err
			})
			dst := optest.Must(passes.Run(nil, x, dy))
			b.ReportAllocs()
			for b.Loop() {
				optest.Must(passes.Run(dst, x, dy))
			}
		})
	}
}

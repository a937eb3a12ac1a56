package conv_test

import (
	"fmt"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/conv"
	"github.com/nn/nn/internal/testkit/optest"
)

// BenchmarkResampler times a forward and a backward pass.
func BenchmarkResampler(b *testing.B) {
	for _, c := range []struct {
		r     *conv.Resampler
		shape []int
	}{
		{conv.MaxPool2D(2), []int{64, 32, 28, 28}},
		{conv.MaxPool2D(3, conv.Stride(2), conv.Padding(1)), []int{8, 64, 56, 56}},
		{conv.AvgPool2D(2), []int{64, 32, 28, 28}},
		{conv.GlobalAvgPool(), []int{32, 64, 8, 8}},
		{conv.Upsample(conv.Nearest, 2), []int{8, 64, 32, 32}},
		{conv.Upsample(conv.Linear, 2), []int{8, 64, 32, 32}},
	} {
		b.Run(fmt.Sprint(c.r, c.shape), func(b *testing.B) {
			x := optest.Random32(1, c.shape...)
			dy := optest.Must(c.r.Eval(nil, x))
			passes := optest.Must(nn.NewModel(c.r)).Program(nn.Training, func(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) {
				y := optest.Must(s.Forward(in[0]))
				dx, err := s.Backpropagate(y, in[1:], in[:1])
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

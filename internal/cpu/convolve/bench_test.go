package convolve

import (
	"slices"
	"testing"

	"github.com/nn/nn/internal/kernel"
)

// shape is a convolution with the same settings along each axis.
type shape struct {
	name                                  string
	batch, in, out                        int
	size                                  []int
	kernel, stride, pad, dilation, groups int
}

var shapes = []shape{
	{"3x3", 16, 128, 128, []int{28, 28}, 3, 1, 1, 1, 1},
	{"stem", 8, 3, 64, []int{112, 112}, 7, 2, 3, 1, 1},
	{"depthwise", 16, 96, 96, []int{56, 56}, 3, 1, 1, 1, 96},
	{"cnn-1", 64, 1, 32, []int{28, 28}, 3, 1, 1, 1, 1},
	{"cnn-2", 64, 32, 64, []int{14, 14}, 3, 1, 1, 1, 1},
	{"serve-1", 1, 1, 32, []int{28, 28}, 3, 1, 1, 1, 1},
	{"serve-2", 1, 32, 64, []int{14, 14}, 3, 1, 1, 1, 1},
	{"resnet-stem", 32, 3, 16, []int{32, 32}, 3, 1, 1, 1, 1},
	{"resnet-16", 32, 16, 16, []int{32, 32}, 3, 1, 1, 1, 1},
	{"resnet-32", 32, 32, 32, []int{16, 16}, 3, 1, 1, 1, 1},
	{"resnet-64", 32, 64, 64, []int{8, 8}, 3, 1, 1, 1, 1},
	{"resnet-down-32", 32, 16, 32, []int{32, 32}, 3, 2, 1, 1, 1},
	{"resnet-down-64", 32, 32, 64, []int{16, 16}, 3, 2, 1, 1, 1},
	{"resnet-skip", 32, 16, 32, []int{32, 32}, 1, 2, 0, 1, 1},
	{"ragged", 7, 37, 53, []int{23, 23}, 3, 1, 1, 1, 1},
	{"eight", 13, 8, 8, []int{45, 45}, 3, 1, 1, 1, 1},
	{"deep", 5, 512, 512, []int{7, 7}, 3, 1, 1, 1, 1},
	{"large-image", 1, 48, 48, []int{200, 200}, 3, 1, 1, 1, 1},
	{"to-rgb", 3, 64, 3, []int{90, 90}, 3, 1, 1, 1, 1},
	{"lenet", 50, 6, 16, []int{14, 14}, 5, 1, 0, 1, 1},
	{"5x5", 9, 48, 72, []int{27, 27}, 5, 1, 2, 1, 1},
	{"7x7", 4, 24, 40, []int{33, 33}, 7, 1, 3, 1, 1},
	{"11x11", 6, 3, 64, []int{127, 127}, 11, 4, 2, 1, 1},
	{"patches", 8, 3, 192, []int{128, 128}, 16, 16, 0, 1, 1},
	{"1x1-up", 11, 64, 256, []int{28, 28}, 1, 1, 0, 1, 1},
	{"1x1-deep", 8, 1024, 256, []int{7, 7}, 1, 1, 0, 1, 1},
	{"1x1-thin", 8, 24, 144, []int{56, 56}, 1, 1, 0, 1, 1},
	{"strided", 9, 96, 160, []int{29, 29}, 3, 2, 1, 1, 1},
	{"4x4-strided", 16, 64, 128, []int{32, 32}, 4, 2, 1, 1, 1},
	{"dilated", 4, 64, 64, []int{33, 33}, 3, 1, 2, 2, 1},
	{"dilated-wide", 2, 128, 64, []int{33, 33}, 3, 1, 12, 12, 1},
	{"groups-4", 8, 96, 96, []int{28, 28}, 3, 1, 1, 1, 4},
	{"groups-32", 8, 128, 128, []int{28, 28}, 3, 1, 1, 1, 32},
	{"depthwise-5x5", 9, 240, 240, []int{14, 14}, 5, 1, 2, 1, 240},
	{"depthwise-strided", 7, 72, 72, []int{57, 57}, 3, 2, 1, 1, 72},
	{"depthwise-7x7", 8, 384, 384, []int{7, 7}, 7, 1, 3, 1, 384},
	{"1d", 16, 64, 64, []int{1000}, 5, 1, 2, 1, 1},
	{"1d-dilated", 4, 32, 64, []int{8000}, 2, 1, 0, 512, 1},
	{"1d-audio", 4, 1, 128, []int{16000}, 10, 5, 0, 1, 1},
	{"3d", 2, 16, 32, []int{16, 24, 24}, 3, 1, 1, 1, 1},
	{"3d-strided", 2, 24, 48, []int{15, 21, 21}, 3, 2, 1, 1, 1},
}

func (s shape) geometry(tb testing.TB) kernel.ConvGeometry {
	each := func(n int) []int { return slices.Repeat([]int{n}, len(s.size)) }
	w, err := kernel.Sliding{Kernel: each(s.kernel), Stride: each(s.stride), Dilation: each(s.dilation),
		PadBegin: each(s.pad), PadEnd: each(s.pad)}.Over(s.size)
	if err != nil {
		tb.Fatal(err)
	}
	return kernel.ConvGeometry{Window: w, Batch: s.batch, InChannels: s.in, OutChannels: s.out, Groups: s.groups}
}

var passNames = []string{forward: "forward", inputGrad: "input", weightGrad: "weight"}

// benchmark reports the rate of the plain operation count, which Winograd's method beats.
func benchmark[T kernel.Float](b *testing.B) {
	k := New[T]()
	for _, s := range shapes {
		b.Run(s.name, func(b *testing.B) {
			o := randomOperands[T](s.geometry(b), 1)
			for which, name := range passNames {
				b.Run(name, func(b *testing.B) {
					results := o.stale(pass(which))
					for b.Loop() {
						if err := o.runInto(results, k, pass(which)); err != nil {
							b.Fatal(err)
						}
					}
					flops := 2 * len(o.dy) * o.GroupIn() * o.Kernel.Volume()
					b.ReportMetric(float64(flops)*float64(b.N)/float64(b.Elapsed().Nanoseconds()), "GFLOP/s")
				})
			}
		})
	}
}

func BenchmarkFloat32(b *testing.B) { benchmark[float32](b) }
func BenchmarkFloat64(b *testing.B) { benchmark[float64](b) }

// BenchmarkPlan is what a new shape costs once.
func BenchmarkPlan(b *testing.B) {
	k := New[float32]()
	for i := 0; b.Loop(); i++ {
		g := shapes[i%len(shapes)].geometry(b)
		k.cache.add(k.routines, keyOf(&g, pass(i%len(passNames))))
	}
}

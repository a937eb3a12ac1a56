package conformance

import (
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/op"
)

// settings is the attributes of the ops in this file.
type settings struct {
	Args          []int // in the order of the Go function
	Keep          bool
	Number        number
	Text, Outside string
	Corners       bool
}

func (s settings) axes() []int {
	if s.Keep {
		return append(s.Args, op.KeepAxes)
	}
	return s.Args
}

type node = nn.Node

// registerOn adds an op that takes those of the usual inputs that a case has.
func registerOn(name string, f func(c *trial, s settings, in []*node) (*node, error)) {
	register(name, func(c *trial) {
		var s settings
		c.attrs(&s)
		names := slices.DeleteFunc([]string{"x", "other", "third", "index", "src"}, func(n string) bool { return !c.has(n) })
		c.runOp(func(in []*node) (*node, error) { return f(c, s, in) }, c.args(names...)...)
	})
}

func registerEach[F any](fs map[string]F, call func(f F, s settings, x *node) (*node, error)) {
	for name, f := range fs {
		registerOn(name, func(_ *trial, s settings, in []*node) (*node, error) { return call(f, s, in[0]) })
	}
}

func init() {
	type anyInts = func(*node, ...int) (*node, error)
	registerEach(map[string]anyInts{
		"sum": op.Sum, "mean": op.Mean, "max": op.Max, "min": op.Min, "prod": op.Prod, "var": op.Var, "std": op.Std,
		"norm": op.Norm, "logsumexp": op.LogSumExp, "argmax": op.ArgMax, "argmin": op.ArgMin, "any": op.Any, "all": op.All,
		"squeeze": op.Squeeze, "expand": op.Expand, "repeat": op.Repeat, "flip": op.Flip,
	}, func(f anyInts, s settings, x *node) (*node, error) { return f(x, s.axes()...) })

	type numberAndInts = func(*node, float64, ...int) (*node, error)
	registerEach(map[string]numberAndInts{"var_with": op.VarWith, "std_with": op.StdWith, "norm_with": op.NormWith},
		func(f numberAndInts, s settings, x *node) (*node, error) { return f(x, float64(s.Number), s.axes()...) })

	type oneInt = func(*node, int) (*node, error)
	registerEach(map[string]oneInt{
		"cumsum": op.CumSum, "cumprod": op.CumProd, "normalize": op.Normalize, "unsqueeze": op.Unsqueeze,
		"tril": op.Tril, "triu": op.Triu, "pixel_shuffle": op.PixelShuffle, "pixel_unshuffle": op.PixelUnshuffle,
	}, func(f oneInt, s settings, x *node) (*node, error) { return f(x, s.Args[0]) })

	type twoInts = func(*node, int, int) (*node, error)
	registerEach(map[string]twoInts{"transpose": op.Transpose, "roll": op.Roll, "repeat_interleave": op.RepeatInterleave},
		func(f twoInts, s settings, x *node) (*node, error) { return f(x, s.Args[0], s.Args[1]) })

	type creator = func(g *gorgonia.ExprGraph, dt tensor.Dtype, a []int, v float64) (*node, error)
	registerEach(map[string]creator{
		"zeros": func(g *gorgonia.ExprGraph, dt tensor.Dtype, a []int, _ float64) (*node, error) {
			return op.Zeros(g, dt, a...)
		},
		"ones": func(g *gorgonia.ExprGraph, dt tensor.Dtype, a []int, _ float64) (*node, error) {
			return op.Ones(g, dt, a...)
		},
		"full": func(g *gorgonia.ExprGraph, dt tensor.Dtype, a []int, v float64) (*node, error) {
			return op.Full(g, dt, v, a...)
		},
		"eye": func(g *gorgonia.ExprGraph, dt tensor.Dtype, a []int, _ float64) (*node, error) {
			return op.Eye(g, dt, a[0], a[1])
		},
		"arange": func(g *gorgonia.ExprGraph, dt tensor.Dtype, a []int, step float64) (*node, error) {
			return op.Arange(g, dt, float64(a[0]), float64(a[1]), step)
		},
	}, func(f creator, s settings, x *node) (*node, error) {
		return op.Add(x, optest.Must(f(x.Graph(), x.Dtype(), s.Args, float64(s.Number))))
	})
}

func init() {
	registerOn("normalize_with", func(_ *trial, s settings, in []*node) (*node, error) {
		return op.NormalizeWith(in[0], s.Args[0], float64(s.Number), 0.5)
	})
	registerOn("cosine_similarity", func(_ *trial, s settings, in []*node) (*node, error) {
		return op.CosineSimilarity(in[0], in[1], s.Args[0])
	})
	registerOn("slice", func(_ *trial, s settings, in []*node) (*node, error) {
		return op.SliceStep(in[0], s.Args[0], s.Args[1], s.Args[2], s.Args[3])
	})
	registerOn("pad", func(c *trial, s settings, in []*node) (*node, error) {
		if s.Number != 0 {
			return op.PadConstant(in[0], float64(s.Number), s.Args...)
		}
		return op.Pad(in[0], choose(c, s.Text, map[string]op.Padding{
			"constant": op.PadZeros, "reflect": op.PadReflect, "replicate": op.PadReplicate, "circular": op.PadCircular,
		}), s.Args...)
	})
	registerOn("gather_nd", func(_ *trial, _ settings, in []*node) (*node, error) { return op.GatherND(in[0], in[1]) })
	registerOn("scatter_nd", func(c *trial, s settings, in []*node) (*node, error) {
		how := choose(c, s.Text, map[string]op.Reduction{"none": op.ReduceNone, "sum": op.ReduceSum})
		return op.ScatterND(in[0], in[1], in[2], how)
	})
	registerOn("resize_bicubic", func(_ *trial, s settings, in []*node) (*node, error) {
		return op.ResizeBicubic(in[0], s.Args[0], s.Args[1], s.Corners)
	})
	registerOn("grid_sample", func(c *trial, s settings, in []*node) (*node, error) {
		how := choose(c, s.Text, map[string]op.Interpolation{
			"bilinear": op.Bilinear, "nearest": op.Nearest, "bicubic": op.Bicubic,
		})
		outside := choose(c, s.Outside, map[string]op.Padding{
			"zeros": op.PadZeros, "border": op.PadReplicate, "reflection": op.PadReflect,
		})
		return op.GridSample(in[0], in[1], how, outside, s.Corners)
	})
	registerOn("matmul", func(_ *trial, _ settings, in []*node) (*node, error) { return op.MatMul(in[0], in[1]) })
	registerOn("einsum", func(_ *trial, s settings, in []*node) (*node, error) {
		return op.Einsum(in[0], s.Text, in[1:]...)
	})

	registerOrder("sort", func(x *node, a []int) (_, _ *node, _ error) { return op.Sort(x, a[0]) })
	registerOrder("sort_descending", func(x *node, a []int) (_, _ *node, _ error) { return op.SortDescending(x, a[0]) })
	registerOrder("topk", func(x *node, a []int) (_, _ *node, _ error) { return op.TopK(x, a[0], a[1]) })
	registerOrder("bottomk", func(x *node, a []int) (_, _ *node, _ error) { return op.BottomK(x, a[0], a[1]) })
}

func registerOrder(name string, f func(x *node, args []int) (values, indices *node, err error)) {
	register(name, func(c *trial) {
		var s settings
		c.attrs(&s)
		c.run(optest.Func(func(in []*node) ([]*node, error) {
			values, indices, err := f(in[0], s.Args)
			return []*node{values, indices}, err
		}), nn.Evaluation, c.args("x"), "y", "index")
	})
}

package onnx_test

import (
	"math"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/formula"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/internal/testkit/exporttest"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/onnx"
	"github.com/nn/nn/op"
)

type nodes = []*nn.Node

var must = nn.Must

// modelOf returns the model of a function without parameters.
func modelOf(f func(in nodes) nodes) *nn.Model {
	return optest.Must(nn.NewNetworkModel(optest.Func(func(in nodes) (nodes, error) { return f(in), nil })))
}

func firstOf(values, _ *nn.Node, err error) *nn.Node { return must(values, err) }

// opCases take two arrays of floats [batch, steps, 6], and indices of the same shape below 3.
var opCases = map[string]func(x, y, index *nn.Node) nodes{
	"functions": func(x, _, _ *nn.Node) (out nodes) {
		for fn, row := range formula.Functions {
			in := x
			switch row.Name {
			case "Log", "Sqrt", "Pow", "Rsqrt", "Acosh", "Log1p", "Reciprocal":
				in = must(op.Of(x).Abs().Add(1.5).Node())
			case "Asin", "Acos", "Atanh", "Tan":
				in = must(op.Of(x).Tanh().Mul(0.9).Node())
			}
			out = append(out, ops.Map(kernel.Formula{Fn: kernel.Function(fn), P: 0.3, Q: 0.8}, in))
		}
		return append(out, must(op.Pow(x, 0)), must(op.Pow(x, 3)), must(op.StopGradient(x)), must(op.IsNaN(x)))
	},
	"operators": func(x, y, _ *nn.Node) (out nodes) {
		for fn, row := range formula.Operators {
			if a := must(op.Abs(x)); row.Name == "Power" {
				out = append(out, must(op.Power(a, y)))
			} else {
				out = append(out, ops.Binary(kernel.Operator(fn), x, y))
			}
		}
		zeros := must(op.FullLike(x, 0))
		return append(out, must(op.Atan2(zeros, zeros)), must(op.Atan2(zeros, y)), must(op.Atan2(x, zeros)))
	},
	"integers": func(x, _, index *nn.Node) (out nodes) {
		a, b := must(op.Convert(must(op.Scale(x, 9)), tensor.Int64)), must(op.Of(index).Add(1).Convert(tensor.Int64).Node())
		for fn := kernel.IntMaximum; fn <= kernel.IntMod; fn++ {
			out = append(out, ops.IntegerBinary(fn, a, b))
		}
		return append(out, must(op.Div(a, b)), must(op.Sum(a, 1)), must(op.Mean(a, 1)), must(op.Min(a, 1)), must(op.CumSum(a, 1)))
	},
	"truth": func(x, y, index *nn.Node) nodes {
		p, q := must(op.Convert(must(op.Less(x, y)), tensor.Bool)), must(op.Convert(index, tensor.Bool))
		return nodes{must(op.NotEqual(x, y)), must(op.GreaterOrEqual(x, index)), must(op.Where(p, x, y)), must(op.Where(p, q, p)),
			must(op.LogicalXor(p, q)), must(op.Less(p, q)), must(op.Any(p, 1)), must(op.All(q, 0, 2)), must(op.Sum(p, 1))}
	},
	"reductions": func(x, y, _ *nn.Node) nodes {
		return nodes{must(op.Sum(x, 0, 2)), must(op.Mean(x)), must(op.Max(x, 1)), must(op.Min(x, 0)), must(op.Prod(x, 1)),
			must(op.Var(x, 1, 2)), must(op.Std(x)), must(op.Norm(x, 1)), must(op.LogSumExp(x, 1)), must(op.CumSum(x, 1)),
			must(op.CumProd(x, 1)), must(op.CosineSimilarity(x, y, 1)), must(op.Softmax(x, 1)), must(op.LogSoftmax(x, -1)),
			must(op.GLU(x, -1))}
	},
	"order": func(x, _, index *nn.Node) nodes {
		_, places, err := op.SortDescending(index, 1)
		return nodes{must(op.ArgMax(x, 1)), must(op.ArgMin(x)), firstOf(op.Sort(x, 1)), firstOf(op.TopK(x, 2, 2)), must(places, err)}
	},
	"shapes": func(x, y, _ *nn.Node) nodes {
		batch, steps := x.Shape()[0], x.Shape()[1]
		flat := must(op.Reshape(x, -1, 6))
		return append(optest.Must(op.Split(must(op.Concat(1, x, y, x)), 1, steps+1, 2*steps-1)),
			flat, must(op.Reshape(flat, steps, 3, batch, 2)), must(op.Permute(x, 2, 0, 1)), must(op.Stack(1, x, y)),
			must(op.Select(x, 1, -1)), must(op.Slice(x, 1, steps/2, steps)), must(op.Slice(x, 1, 0, min(steps, 7))),
			must(op.Expand(must(op.Unsqueeze(x, 0)), steps, -1, -1, -1)), must(op.Repeat(x, 2, 3, 1)),
			must(op.RepeatInterleave(x, 1, 2)), x, x)
	},
	"strides": func(x, _, _ *nn.Node) nodes {
		return nodes{must(op.SliceStep(x, 1, 0, op.End, 2)), must(op.SliceStep(x, 2, 1, 5, 3)), must(op.Flip(x, 1, 2)),
			must(op.Roll(x, 1, 3)), must(op.Roll(x, 1, -2)), must(op.Tril(x, 1)), must(op.Triu(x, -2))}
	},
	"padding": func(x, _, _ *nn.Node) nodes {
		return nodes{must(op.PadConstant(x, 2, 1, -2, 0, 3)), must(op.PadConstant(x, 0, 0, 0, 0, -x.Shape()[1]&3)),
			must(op.Pad(x, op.PadReflect, 2, 1)), must(op.Pad(x, op.PadReplicate, 0, 1, 2, 3)),
			must(op.Pad(x, op.PadCircular, 2, 1, 1, 0))}
	},
	"from lengths": func(x, _, _ *nn.Node) nodes {
		g, batch, steps := x.Graph(), x.Shape()[0], x.Shape()[1]
		n := float64(steps)
		return nodes{must(op.Arange(g, tensor.Int64, n, 0, -1)), must(op.Arange(g, tensor.Float32, 0.5, n/4+0.5, 0.25)),
			must(op.Eye(g, tensor.Float32, batch, steps)), must(op.Full(g, tensor.Float32, n-1, steps, batch)),
			must(op.Scale(x, 1/math.Sqrt(n+1))), must(op.Scale(x, 0.3/n)),
			must(op.Tril(must(op.Ones(g, tensor.Float32, steps, steps)), 0))}
	},
	"products": func(x, y, _ *nn.Node) nodes {
		scores, matrix := must(op.Einsum(x, "bik,bjk->bij", y)), must(op.TMatMul(x, y))
		return nodes{scores, matrix, must(op.MatMulT(x, matrix)), must(op.BatchMatMul(scores, x)), must(op.Einsum(scores, "bii->bi"))}
	},
	"indices": func(x, y, index *nn.Node) (out nodes) {
		for how := op.ReduceNone; how <= op.ReduceMin; how++ {
			out = append(out, must(op.Scatter(x, 2, index, y, how)))
		}
		row, table := must(op.Select(must(op.Select(index, 0, 0)), 0, 0)), must(op.Reshape(must(op.Sum(x, 0, 1)), 3, 2))
		pairs := must(op.Slice(must(op.Minimum(index, must(op.Scalar(index, 1)))), 2, 0, 2))
		return append(out, must(op.Gather(x, 2, index)), must(op.ScatterScalar(x, 2, index, 4, op.ReduceNone)),
			must(op.IndexSelect(x, 2, row)), must(op.IndexAdd(x, 2, row, y)), must(op.GatherND(table, pairs)))
	},
	"norms": func(x, _, _ *nn.Node) nodes {
		channels := must(op.Permute(must(op.Concat(1, x, must(op.Cos(x)))), 0, 2, 1))
		return nodes{must(op.LayerNorm(x, x.Shape()[1:], nil, nil, 1e-3)), must(op.RMSNorm(x, []int{6}, nil, 1e-3)),
			must(op.BatchNorm(channels, nil, nil, 1e-2)), must(op.GroupNorm(channels, 2, nil, nil, 1e-2)),
			must(op.InstanceNorm(channels, nil, nil, 1e-2))}
	},
	"images": func(x, y, _ *nn.Node) (out nodes) {
		images, grid := must(op.Unsqueeze(x, 1)), must(op.Reshape(y, y.Shape()[0], -1, 3, 2))
		images = must(op.Concat(2, images, must(op.Cos(images))))
		for _, how := range []op.Interpolation{op.Bilinear, op.Nearest, op.Bicubic} {
			for _, outside := range []op.Padding{op.PadZeros, op.PadReflect, op.PadReplicate} {
				out = append(out, must(op.GridSample(images, grid, how, outside, how == op.Nearest)))
			}
		}
		return append(out, must(op.PixelShuffle(must(op.PixelUnshuffle(images, 2)), 2)))
	},
	"losses": func(x, y, index *nn.Node) nodes {
		target, weights := must(op.Select(index, 2, 0)), loss.ClassWeights(1, 2, 3, 4, 5, 6)
		return nodes{must(loss.MSE()(x, y)), must(loss.CrossEntropy(loss.None)(x, target)), must(loss.CrossEntropy(loss.Sum)(x, target)),
			must(loss.CrossEntropy(weights, loss.Ignore(1), loss.Smoothing(0.2))(x, target))}
	},
}

func TestExportOfOps(t *testing.T) {
	for name, f := range opCases {
		t.Run(name, func(t *testing.T) {
			exporttest.Check(t, modelOf(func(in nodes) nodes { return f(in[0], in[1], in[2]) }), func(batch, steps int) []nn.Value {
				index := make([]int, batch*steps*6)
				for i := range index {
					index[i] = i * i / 5 % 3
				}
				return []nn.Value{optest.Random32(1, batch, steps, 6), optest.Random32(2, batch, steps, 6), optest.Of(index, batch, steps, 6)}
			}, onnx.FixedAxes(0, 2), onnx.FixedAxes(1, 2), onnx.FixedAxes(2, 2))
		})
	}
}

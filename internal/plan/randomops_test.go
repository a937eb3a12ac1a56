package plan_test

import (
	"maps"
	"math"
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/conv"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/op"
)

// The steps of random graphs. Each takes an x of any shape, and keeps its op's operands well inside their domain.

type (
	expr = op.Expr
	move = func(b *builder, x expr) expr
)

type namedMove struct {
	name  string
	apply move
}

// choose makes runs of element-wise steps common, and a sum the likeliest end of one.
func (b *builder) choose() namedMove {
	family := pick(b, smoothFunctions, smoothFunctions, arithmetic, arithmetic, arithmetic, sums)
	if !b.wide && b.IntN(10) < []int{2, 5, 8}[b.salt%3] {
		family = pick(b, kinked, kinked, kinked, reductions, alongAnAxis, shapes, shapes, indexing, products, norms, images, losses)
	}
	name := pick(b, slices.Sorted(maps.Keys(family))...)
	return namedMove{name, family[name]}
}

func same(x expr) expr     { return x }
func positive(x expr) expr { return x.Square().Add(0.5) }
func unit(x expr) expr     { return x.Sin().Mul(0.9) }
func small(x expr) expr    { return x.Mul(0.25) }

func after(domain, f func(expr) expr) move {
	return func(_ *builder, x expr) expr { return f(domain(x)) }
}

func plain(f func(expr) expr) move { return after(same, f) }

func noisy(f func(expr) expr) move { return func(b *builder, x expr) expr { return f(b.apart(x)) } }

// paired applies f to x and a partner, in either order.
func paired(f func(b *builder, x, y expr) expr) move {
	return func(b *builder, x expr) expr {
		y := b.partner(x)
		if b.oneIn(2) {
			x, y = y, x
		}
		return f(b, x, y)
	}
}

func binary(f func(expr, any) expr, second func(expr) expr) move {
	return paired(func(_ *builder, x, y expr) expr { return f(x, second(y)) })
}

func untied(f func(expr, any) expr) move {
	return paired(func(b *builder, x, y expr) expr { return f(b.apart(x), y) })
}

// masked multiplies x by a comparison.
func masked(f func(expr, any) expr) move {
	return func(b *builder, x expr) expr { return untied(f)(b, x).Mul(x) }
}

var smoothFunctions = map[string]move{
	"Tanh": plain(expr.Tanh), "Sigmoid": plain(expr.Sigmoid), "GELU": plain(expr.GELU), "SiLU": plain(expr.SiLU),
	"GELUTanh": plain(expr.GELUTanh), "Mish": plain(expr.Mish), "LogSigmoid": plain(expr.LogSigmoid),
	"Softplus": plain(expr.Softplus), "Erf": plain(expr.Erf), "Sin": plain(expr.Sin), "Cos": plain(expr.Cos),
	"Atan": plain(expr.Atan), "Asinh": plain(expr.Asinh), "Neg": plain(expr.Neg), "Square": plain(expr.Square),
	"Exp": plain(expr.Exp), "Expm1": plain(expr.Expm1), "Identity": plain(expr.Identity),
	"Sinh": after(small, expr.Sinh), "Cosh": after(small, expr.Cosh),
	"Log": after(positive, expr.Log), "Log1p": after(expr.Square, expr.Log1p), "Sqrt": after(positive, expr.Sqrt),
	"Rsqrt": after(positive, expr.Rsqrt), "Reciprocal": after(positive, expr.Reciprocal),
	"Tan": after(unit, expr.Tan), "Asin": after(unit, expr.Asin), "Acos": after(unit, expr.Acos),
	"Atanh":     after(unit, expr.Atanh),
	"Acosh":     func(_ *builder, x expr) expr { return positive(x).Add(1).Acosh() },
	"Pow":       func(b *builder, x expr) expr { return positive(x).Pow(pick(b, -2, -0.5, 0.3, 1.5)) },
	"whole Pow": func(b *builder, x expr) expr { return x.Pow(pick(b, 0.0, 1, 3, 3)) },
	"Scale":     func(b *builder, x expr) expr { return x.Scale(b.NormFloat64()) },
	"Convert":   func(_ *builder, x expr) expr { return x.Convert(tensor.Float64).Convert(node(x).Dtype()) },
}

var arithmetic = map[string]move{
	"Add": binary(expr.Add, same), "Sub": binary(expr.Sub, same), "Mul": binary(expr.Mul, same),
	"Div": binary(expr.Div, positive),
	"a number": func(b *builder, x expr) expr {
		return pick(b, expr.Add, expr.Sub, expr.Mul, expr.Div)(x, pick(b, -1.5, 0.7, 1, 2))
	},
	"Add and Mul": paired(func(b *builder, x, y expr) expr { return x.Mul(y).Add(b.partner(x.Mul(y))) }),
	"Atan2 or Power": paired(func(b *builder, x, y expr) expr {
		return pick(b, x.Atan2(positive(y)), positive(x).Power(y.Tanh()))
	}),
}

var sums = map[string]move{
	"Sum":     func(b *builder, x expr) expr { return x.Sum(b.axes(x)...) },
	"Mean":    func(b *builder, x expr) expr { return x.Mean(b.axes(x)...) },
	"centred": func(b *builder, x expr) expr { return x.Sub(x.Mean(append(b.axes(x), op.KeepAxes)...)) },
}

var kinked = map[string]move{
	"ReLU": plain(expr.ReLU), "Abs": noisy(expr.Abs), "SELU": noisy(expr.SELU),
	"HardSigmoid": noisy(expr.HardSigmoid), "HardSwish": noisy(expr.HardSwish),
	"Floor": noisy(expr.Floor), "Ceil": noisy(expr.Ceil), "Round": noisy(expr.Round), "Sign": noisy(expr.Sign),
	"LeakyReLU": noisy(func(x expr) expr { return x.LeakyReLU(0.1) }),
	"ELU":       noisy(func(x expr) expr { return x.ELU(0.7) }),
	"Clamp":     noisy(func(x expr) expr { return x.Clamp(-0.5, 1) }),
	"Maximum":   untied(expr.Maximum), "Minimum": untied(expr.Minimum),
	"Less": masked(expr.Less), "LessOrEqual": masked(expr.LessOrEqual), "Equal": masked(expr.Equal),
	"Greater": masked(expr.Greater), "GreaterOrEqual": masked(expr.GreaterOrEqual), "NotEqual": masked(expr.NotEqual),
	"Mod":   paired(func(b *builder, x, y expr) expr { return b.apart(x).Mod(positive(y)) }),
	"FMod":  paired(func(b *builder, x, y expr) expr { return b.apart(x).FMod(positive(y)) }),
	"Where": paired(func(b *builder, x, y expr) expr { return b.apart(pick(b, x, y)).Greater(0).Where(x, y) }),
	"Where by bools": paired(func(b *builder, x, y expr) expr {
		return b.apart(x).Less(0).LogicalOr(y.IsNaN()).Convert(tensor.Bool).Where(y, pick[any](b, x, 0.5))
	}),
	"Where over NaN": func(b *builder, x expr) expr {
		x = b.apart(x)
		return x.Greater(0).Where(x, b.fixed(shapeOf(x)...).Mul(0).Add(x.Less(0).Where(1, math.NaN())))
	},
	"Dropout": func(b *builder, x expr) expr {
		return x.Dropout(0.3, graph.Constant(b.graph, optest.Must(array.Zeros(array.Host, ops.KeySpec))))
	},
	"StopGradient": func(b *builder, x expr) expr {
		b.stopsGradient = true
		return x.StopGradient().Mul(x)
	},
}

// reducing gives a reduction an x without ties.
func reducing(f func(x expr, axes ...int) expr) move {
	return func(b *builder, x expr) expr { return f(b.apart(x), b.axes(x)...) }
}

var reductions = map[string]move{
	"Max": reducing(expr.Max), "Min": reducing(expr.Min), "LogSumExp": reducing(expr.LogSumExp),
	"Norm": reducing(func(x expr, axes ...int) expr { return positive(x).Norm(axes...) }),
	"Prod": func(b *builder, x expr) expr { return pick(b, unit(x).Mul(0.2).Add(1), unit(x)).Prod(b.axes(x)...) },
	"Var":  func(b *builder, x expr) expr { return x.VarWith(0.5, b.axes(x)...) },
	"Std":  func(b *builder, x expr) expr { return b.apart(b.ranked(x, 2, 4)).Std(-1) },
	"NormWith": func(b *builder, x expr) expr {
		return positive(b.apart(x)).NormWith(pick(b, 1, 1.5, 3, -1, math.Inf(1), math.Inf(-1)), b.axes(x)...)
	},
}

// along gives f an x with at least one axis, one of those axes, and its length.
func along(f func(b *builder, x expr, axis, n int) expr) move {
	return func(b *builder, x expr) expr {
		x = b.ranked(x, max(len(shapeOf(x)), 1))
		axis := b.IntN(len(shapeOf(x)))
		return f(b, x, axis, shapeOf(x)[axis])
	}
}

func withAxis(domain func(expr) expr, f func(expr, int) expr) move {
	return along(func(_ *builder, x expr, axis, _ int) expr { return f(domain(x), axis) })
}

func ordered(values, _ *graph.Node, err error) expr { return op.From(values, err) }

var alongAnAxis = map[string]move{
	"Softmax": withAxis(same, expr.Softmax), "LogSoftmax": withAxis(same, expr.LogSoftmax),
	"CumSum": withAxis(same, expr.CumSum), "CumProd": withAxis(unit, expr.CumProd),
	"Normalize": withAxis(positive, expr.Normalize),
	"CosineSimilarity": along(func(b *builder, x expr, axis, _ int) expr {
		return positive(x).CosineSimilarity(positive(b.partner(x)).Neg(), axis)
	}),
	"Sort": along(func(b *builder, x expr, axis, _ int) expr {
		return ordered(pick(b, op.Sort, op.SortDescending)(node(b.apart(x)), axis))
	}),
	"TopK": along(func(b *builder, x expr, axis, n int) expr {
		return ordered(pick(b, op.TopK, op.BottomK)(node(b.apart(x)), axis, 1+b.IntN(n)))
	}),
	"GLU": along(func(b *builder, x expr, axis, _ int) expr { return x.Concat(axis, b.operand(shapeOf(x)...)).GLU(axis) }),
}

var shapes = map[string]move{
	"Reshape":   func(b *builder, x expr) expr { return b.ranked(x, 1+b.IntN(4)) },
	"Permute":   func(b *builder, x expr) expr { return x.Permute(b.Perm(len(shapeOf(x)))...) },
	"Squeeze":   func(_ *builder, x expr) expr { return x.Squeeze() },
	"Unsqueeze": func(b *builder, x expr) expr { return x.Unsqueeze(b.IntN(len(shapeOf(x)) + 1)).Squeeze(0) },
	"Expand":    func(b *builder, x expr) expr { return x.Expand(shapeOf(x.Add(b.partner(x)))...) },
	"Repeat":    func(b *builder, x expr) expr { return x.Repeat(b.sides(len(shapeOf(x)), 1, 2)...) },
	"Tril":      func(b *builder, x expr) expr { return pick(b, expr.Tril, expr.Triu)(b.ranked(x, 3), b.IntN(3)-1) },
	"Stack":     func(b *builder, x expr) expr { return b.ranked(x.Stack(-1, b.operand(shapeOf(x)...)), 3) },
	"Transpose": along(func(_ *builder, x expr, axis, _ int) expr { return x.Transpose(axis, -1) }),
	"Flip":      along(func(b *builder, x expr, axis, _ int) expr { return x.Flip(pick(b, []int{axis}, nil)...) }),
	"Roll":      along(func(b *builder, x expr, axis, _ int) expr { return x.Roll(axis, b.IntN(9)-4) }),
	"Select":    along(func(b *builder, x expr, axis, n int) expr { return x.Select(axis, b.IntN(n)) }),
	"Slice": along(func(b *builder, x expr, axis, n int) expr {
		return x.SliceStep(axis, b.IntN(n)-n, op.End, pick(b, 1, 1, 2, 3))
	}),
	"Split and Concat": along(func(b *builder, x expr, axis, n int) expr {
		parts := optest.Must(op.Split(node(x), axis, n/2, n-n/2))
		return op.Of(parts[1]).Tanh().Concat(axis, parts[b.IntN(2)])
	}),
	"Unstack": along(func(b *builder, x expr, axis, _ int) expr {
		parts := optest.Must(op.Unstack(node(x), axis))
		return op.Of(pick(b, parts...)).Mul(pick(b, parts...))
	}),
	"RepeatInterleave": along(func(_ *builder, x expr, axis, _ int) expr { return x.RepeatInterleave(axis, 2) }),
	"Pad": func(b *builder, x expr) expr {
		with := pick(b, op.PadZeros, op.PadReflect, op.PadReplicate, op.PadCircular)
		return b.ranked(x, 3, 3, 3).Pad(with, b.sides(2+2*b.IntN(2), 0, 2)...)
	},
	"PadConstant": func(b *builder, x expr) expr { return b.ranked(x, 2, 3).PadConstant(0.5, b.sides(2, -1, 2)...) },
	"PixelShuffle": func(b *builder, x expr) expr {
		return b.ranked(x, 3, 4, 1, 1).Slice(0, 0, 4).PixelShuffle(2)
	},
	"PixelUnshuffle": func(b *builder, x expr) expr { return b.ranked(x, 3).Repeat(1, 2, 2).PixelUnshuffle(2) },
}

// positions returns an index for axis, shaped like x but for its length there.
func (b *builder) positions(x expr, axis int) expr {
	shape := shapeOf(x)
	limit := shape[axis]
	shape[axis] = 1 + b.IntN(4)
	return b.indices(limit, shape...)
}

var indexing = map[string]move{
	"Gather": along(func(b *builder, x expr, axis, _ int) expr { return x.Gather(axis, b.positions(x, axis)) }),
	"Scatter": along(func(b *builder, x expr, axis, _ int) expr {
		index := b.positions(x, axis)
		how := pick(b, op.ReduceNone, op.ReduceSum, op.ReduceProd, op.ReduceMean, op.ReduceMax, op.ReduceMin)
		return x.Scatter(axis, index, b.apart(b.operand(shapeOf(index)...)), how)
	}),
	"ScatterScalar": along(func(b *builder, x expr, axis, _ int) expr {
		return x.ScatterScalar(axis, b.positions(x, axis), 0.5, pick(b, op.ReduceNone, op.ReduceSum, op.ReduceProd))
	}),
	"IndexSelect": along(func(b *builder, x expr, axis, n int) expr { return x.IndexSelect(axis, b.indices(n, 3)) }),
	"IndexAdd": along(func(b *builder, x expr, axis, n int) expr {
		index := b.indices(n, 3)
		return x.IndexAdd(axis, index, b.operand(shapeOf(x.IndexSelect(axis, index))...))
	}),
	"GatherND": func(b *builder, x expr) expr { return b.ranked(x, 3, 2, 2, 1).GatherND(b.indices(2, 3, 2)) },
	"ScatterND": func(b *builder, x expr) expr {
		x = b.ranked(x, 3, 2, 2, 1)
		how := pick(b, op.ReduceNone, op.ReduceSum, op.ReduceProd, op.ReduceMean, op.ReduceMax)
		return x.ScatterND(b.indices(2, 3, 2), b.variable(3, shapeOf(x)[2]), how)
	},
}

// activated may end x with one of the functions that rules fuse into its producer.
func (b *builder) activated(x expr) expr {
	y := pick(b, same, expr.ReLU, expr.Tanh, expr.Sigmoid)(x)
	b.fusible = append(b.fusible, node(x), node(y))
	return y
}

// product gives f an x [..., m, k].
func product(f func(b *builder, x expr, shape []int, k int) expr) move {
	return func(b *builder, x expr) expr {
		x = b.ranked(x, 2+b.IntN(2))
		shape := shapeOf(x)
		return b.activated(f(b, x, shape, shape[len(shape)-1]))
	}
}

var products = map[string]move{
	"Linear":  product(func(b *builder, x expr, _ []int, k int) expr { return x.Linear(b.operand(k, 3), b.optional(3)) }),
	"MatMulT": product(func(b *builder, x expr, _ []int, k int) expr { return x.MatMulT(b.operand(2, k)) }),
	"TMatMul": product(func(b *builder, x expr, shape []int, k int) expr {
		return x.TMatMul(b.operand(shape...).Slice(-1, 0, min(k, 3)))
	}),
	"tied weight": product(func(b *builder, x expr, _ []int, k int) expr {
		return x.Linear(b.operand(3, k).Permute(1, 0), b.optional(3))
	}),
	"MatMul": product(func(b *builder, x expr, _ []int, k int) expr {
		return x.MatMul(b.operand(pick(b, []int{k}, []int{k, 4}, []int{2, 1, k, 2})...))
	}),
	"BatchMatMul": product(func(_ *builder, x expr, _ []int, _ int) expr { return x.BatchMatMul(x.Transpose(-1, -2)) }),
	"Einsum": product(func(b *builder, x expr, _ []int, k int) expr {
		return x.Einsum(pick(b, "...mk,kn->...nm", "...mk,kn->k", "...k,kn"), b.operand(k, 2))
	}),
}

const epsilon = 0.1 // or a constant row would magnify its rounding

// normalised applies one of the norms over channels, and perhaps what rules fuse into it.
func (b *builder) normalised(x expr) expr {
	c := shapeOf(x)[1]
	weight, bias := b.optional(c), b.optional(c)
	y := x.BatchNormWith(b.fixed(c), positive(b.fixed(c)), weight, bias, epsilon)
	if array.Product(shapeOf(x)[2:]) > 1 {
		y = pick(b, y, y, x.BatchNorm(weight, bias, epsilon), x.InstanceNorm(weight, bias, epsilon),
			x.GroupNorm(pick(b, 1, c), weight, bias, epsilon))
	}
	b.fusible = append(b.fusible, node(x), node(y))
	if b.oneIn(2) {
		y = y.Add(b.operand(shapeOf(y)...))
	}
	return pick(b, y, y.ReLU())
}

var norms = map[string]move{
	"channel norm": func(b *builder, x expr) expr { return b.normalised(b.apart(b.ranked(x, 3+b.IntN(2), 2))) },
	"LayerNorm": along(func(b *builder, x expr, axis, _ int) expr {
		shape := shapeOf(x)[axis:]
		return x.LayerNorm(shape, b.optional(shape...), b.optional(shape...), epsilon)
	}),
	"RMSNorm": along(func(b *builder, x expr, axis, _ int) expr {
		shape := shapeOf(x)[axis:]
		return x.RMSNorm(shape, b.optional(shape...), epsilon)
	}),
	"PReLU": func(b *builder, x expr) expr {
		x = b.apart(b.ranked(x, 3))
		return x.PReLU(b.operand(pick(b, 1, shapeOf(x)[1])))
	},
}

// image gives f an x [batch, channels, ...] with one to three more axes, each of 3 or more, and a window of side 2.
func image(f func(b *builder, x expr, window []int) expr) move {
	return func(b *builder, x expr) expr {
		rank := pick(b, 1, 2, 2, 2, 3)
		return f(b, b.apart(b.ranked(x, 2+rank, slices.Repeat([]int{3}, rank)...)), slices.Repeat([]int{2}, rank))
	}
}

func (b *builder) convolved(x expr, window []int) expr {
	weight := b.variable(append([]int{2, shapeOf(x)[1]}, b.sides(len(window), 1, 3)...)...)
	return op.From(conv.Apply(node(x), node(weight), b.optional(2), conv.Padding(1), conv.Stride(pick(b, 1, 1, 2)),
		conv.PadWith(pick(b, conv.Zeros, conv.Zeros, conv.Reflect, conv.Circular))))
}

func resampled(x expr, r *conv.Resampler) expr { return op.From(r.Apply(node(x))) }

var images = map[string]move{
	"conv":          image(func(b *builder, x expr, window []int) expr { return b.activated(b.convolved(x, window)) }),
	"conv and norm": image(func(b *builder, x expr, window []int) expr { return b.normalised(b.convolved(x, window)) }),
	"conv and pool": image(func(b *builder, x expr, window []int) expr {
		weight := b.variable(append([]int{2, shapeOf(x)[1]}, window...)...).Mul(0.3)
		y := b.activated(op.From(conv.Apply(node(x), node(weight), b.optional(2))))
		return b.activated(resampled(y, conv.MaxPool(window)))
	}),
	"transposed conv": image(func(b *builder, x expr, window []int) expr {
		weight := b.variable(append([]int{shapeOf(x)[1], 2}, window...)...)
		return b.activated(op.From(conv.ApplyTranspose(node(x), node(weight), b.optional(2), conv.Stride(1+b.IntN(2)))))
	}),
	"pool": image(func(b *builder, x expr, window []int) expr {
		return resampled(x, pick(b, conv.MaxPool(window, conv.Stride(1), conv.Padding(1)), conv.AvgPool(window, conv.Ceil()),
			conv.AdaptiveAvgPool(window...), conv.AdaptiveMaxPool(window...), conv.GlobalAvgPool(), conv.GlobalMaxPool()))
	}),
	"Resize": image(func(b *builder, x expr, window []int) expr {
		return resampled(x, conv.Resize(pick(b, conv.Nearest, conv.Linear, conv.LinearCorners), b.sides(len(window), 1, 5)...))
	}),
	"ResizeBicubic": func(b *builder, x expr) expr {
		return b.ranked(x, 4).ResizeBicubic(1+b.IntN(5), 1+b.IntN(5), b.oneIn(2))
	},
	"GridSample": func(b *builder, x expr) expr {
		how, rank := pick(b, op.Bilinear, op.Bilinear, op.Nearest, op.Bicubic), 2
		if how != op.Bicubic {
			rank += b.IntN(2)
		}
		x = b.ranked(x, 2+rank)
		grid := b.variable(slices.Concat(shapeOf(x)[:1], b.sides(rank, 1, 3), []int{rank})...)
		return x.GridSample(grid, how, pick(b, op.PadZeros, op.PadReflect, op.PadReplicate), b.oneIn(2))
	},
}

func (b *builder) reduction() loss.Reduction { return pick(b, loss.Mean, loss.Sum, loss.None) }

var losses = map[string]move{
	"element-wise loss": func(b *builder, x expr) expr {
		r := b.reduction()
		cost := pick(b, loss.MSE(r), loss.MAE(r), loss.Huber(0.5, r), loss.BCEWithLogits(r))
		return op.From(cost(node(b.apart(x)), node(b.operand(shapeOf(x)...).Sigmoid())))
	},
	"CrossEntropy": func(b *builder, x expr) expr {
		x = b.ranked(x, 2, 2)
		shape := shapeOf(x)
		target := pick(b, b.indices(shape[1], shape[0]), b.fixed(shape...).Softmax(-1))
		weights := mapped(b.sides(shape[1], 1, 3), func(n int) float64 { return float64(n) })
		cost := loss.CrossEntropy(b.reduction(), loss.Smoothing(pick(b, 0, 0.2)), pick(b, nil, loss.ClassWeights(weights...)))
		return op.From(cost(node(x), node(target)))
	},
	"KL": func(b *builder, x expr) expr {
		x = b.ranked(x, 2, 2)
		return op.From(loss.KL(b.reduction())(node(x.LogSoftmax(-1)), node(b.operand(shapeOf(x)...).Softmax(-1))))
	},
}

package onnxops

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/op"
	"github.com/nn/nn/rnn"
)

// translator is a row of the table.
type translator struct {
	translate func(*call) []*node
	roles     []role // of the first operands
}

// role is a set of things that readers take a stored tensor for.
type role uint8

const (
	anything role = 0
	trained  role = 1 // a weight, however small
	fixed    role = 2 // never trained
	steering role = 4 // the translator reads its elements
	unread   role = 8 // only its shape or its type matters
)

func one(f func(*call) *node, roles ...role) translator {
	return translator{func(c *call) []*node { return []*node{f(c)} }, roles}
}

func several(f func(*call) []*node, roles ...role) translator { return translator{f, roles} }

// translators has every op but Constant, which package onnxfile reads, and If, which the tracer follows.
var translators = map[string]translator{
	// activation.go
	"Abs":             unary(op.Abs),
	"Acos":            function(kernel.Acos),
	"Acosh":           function(kernel.Acosh),
	"Asin":            function(kernel.Asin),
	"Asinh":           function(kernel.Asinh),
	"Atan":            function(kernel.Atan),
	"Atanh":           function(kernel.Atanh),
	"Ceil":            unary(op.Ceil),
	"Celu":            one(celu),
	"Clip":            one(clip, anything, fixed, fixed),
	"Cos":             function(kernel.Cos),
	"Cosh":            function(kernel.Cosh),
	"Dropout":         several(dropout, anything, steering, steering),
	"Elu":             one(func(c *call) *node { return apply(kernel.ELU, c.in(0), c.float("alpha", 1)) }),
	"Erf":             function(kernel.Erf),
	"Exp":             function(kernel.Exp),
	"Floor":           unary(op.Floor),
	"Gelu":            one(gelu),
	"HardSigmoid":     one(func(c *call) *node { return hardSigmoid(c.in(0), c.float("alpha", 0.2), c.float("beta", 0.5)) }),
	"HardSwish":       function(kernel.HardSwish),
	"Hardmax":         overAxis(hardmax),
	"Identity":        one(func(c *call) *node { return c.in(0) }),
	"IsInf":           one(isInf),
	"IsNaN":           one(func(c *call) *node { return isNaN(c.in(0)) }),
	"LeakyRelu":       one(func(c *call) *node { return apply(kernel.LeakyReLU, c.in(0), c.float("alpha", 0.01)) }),
	"Log":             function(kernel.Log),
	"LogSoftmax":      overAxis(func(_ *call, x *node, axis int) *node { return ops.Softmax(x, axis, true) }),
	"Mish":            function(kernel.Mish),
	"Neg":             unary(op.Neg),
	"PRelu":           one(prelu, anything, trained),
	"Reciprocal":      function(kernel.Reciprocal),
	"Relu":            one(relu),
	"Round":           unary(op.Round),
	"Selu":            one(selu),
	"Shrink":          one(shrink),
	"Sigmoid":         function(kernel.Sigmoid),
	"Sign":            unary(op.Sign),
	"Sin":             function(kernel.Sin),
	"Sinh":            function(kernel.Sinh),
	"Softmax":         overAxis(func(_ *call, x *node, axis int) *node { return ops.Softmax(x, axis, false) }),
	"Softplus":        unary(op.Softplus),
	"Softsign":        one(func(c *call) *node { return softsign(c.in(0)) }),
	"Sqrt":            function(kernel.Sqrt),
	"Swish":           one(swish),
	"Tan":             function(kernel.Tan),
	"Tanh":            function(kernel.Tanh),
	"ThresholdedRelu": one(func(c *call) *node { return thresholded(c.in(0), c.float("alpha", 1)) }),

	// arithmetic.go
	"Add":            arithmetic(kernel.Add),
	"And":            binary(op.LogicalAnd),
	"BitShift":       one(bitShift),
	"BitwiseAnd":     binary(op.BitwiseAnd),
	"BitwiseNot":     unary(op.BitwiseNot),
	"BitwiseOr":      binary(op.BitwiseOr),
	"BitwiseXor":     binary(op.BitwiseXor),
	"Div":            arithmetic(kernel.Div),
	"Equal":          comparison(op.Equal),
	"Greater":        comparison(op.Greater),
	"GreaterOrEqual": comparison(op.GreaterOrEqual),
	"Less":           comparison(op.Less),
	"LessOrEqual":    comparison(op.LessOrEqual),
	"Max":            one(func(c *call) *node { return combine(c.all(), maximum) }),
	"Mean":           one(func(c *call) *node { return ops.Scale(combine(c.all(), add), 1/float64(len(c.In))) }),
	"Min":            one(func(c *call) *node { return combine(c.all(), minimum) }),
	"Mod":            one(remainder),
	"Mul":            arithmetic(kernel.Mul),
	"Not":            unary(op.LogicalNot),
	"Or":             binary(op.LogicalOr),
	"Pow":            one(power, anything, fixed),
	"Sub":            arithmetic(kernel.Sub),
	"Sum":            one(func(c *call) *node { return combine(c.all(), add) }),
	"Where":          one(func(c *call) *node { return ops.Where(c.in(0), c.in(1), c.in(2)) }),
	"Xor":            binary(op.LogicalXor),

	// cast.go
	"BitCast":  one(bitCast),
	"Cast":     one(func(c *call) *node { return cast(c, c.element("to", tensor.Dtype{})) }),
	"CastLike": one(func(c *call) *node { return cast(c, c.operand(1).declared) }, anything, unread),

	// create.go
	"ConstantOfShape": one(constantOfShape, steering),
	"EyeLike":         one(eyeLike, unread),
	"OneHot":          one(oneHot, anything, steering, fixed),
	"Range":           one(rangeOf, steering, steering, steering),
	"Shape":           one(shapeVector, unread),
	"Size":            one(size, unread),

	// random.go
	"Bernoulli":         one(bernoulli),
	"Multinomial":       one(multinomial),
	"RandomNormal":      random(normal),
	"RandomNormalLike":  randomLike(normal),
	"RandomUniform":     random(uniform),
	"RandomUniformLike": randomLike(uniform),

	// shape.go
	"Concat":       one(concat),
	"DepthToSpace": one(depthToSpace),
	"Expand":       one(expand, anything, steering),
	"Flatten":      one(flatten),
	"Reshape":      one(reshapeTo, anything, steering),
	"SpaceToDepth": one(spaceToDepth),
	"Squeeze":      one(squeeze, anything, steering),
	"Tile":         one(tile, anything, steering),
	"Transpose":    one(transpose),
	"Unsqueeze":    one(unsqueeze, anything, steering),

	// slice.go
	"CenterCropPad": one(centerCropPad, anything, steering),
	"Pad":           one(pad, anything, steering, fixed, steering),
	"Slice":         one(slice, anything, steering, steering, steering, steering),
	"Split":         several(split, anything, steering),
	"Trilu":         one(trilu, anything, steering),

	// gather.go
	"Gather":          one(gather),
	"GatherElements":  one(gatherElements),
	"GatherND":        one(gatherND),
	"ReverseSequence": one(reverseSequence),
	"Scatter":         one(scatterElements),
	"ScatterElements": one(scatterElements),
	"ScatterND":       one(scatterND),
	"TensorScatter":   one(tensorScatter),

	// reduce.go
	"ArgMax":          position(ops.ArgMax),
	"ArgMin":          position(ops.ArgMin),
	"CumProd":         cumulative(ops.CumProd, 1),
	"CumSum":          cumulative(ops.CumSum, 0),
	"ReduceL1":        reduction(func(x *node, axes []int) *node { return sum(ops.Abs(x), axes) }),
	"ReduceL2":        floatReduction(func(x *node, axes []int) *node { return ops.Norm(x, 2, axes) }),
	"ReduceLogSum":    floatReduction(func(x *node, axes []int) *node { return apply(kernel.Log, sum(x, axes)) }),
	"ReduceLogSumExp": floatReduction(ops.LogSumExp),
	"ReduceMax":       reduction(extreme(ops.Max, -1)),
	"ReduceMean":      reduction(mean),
	"ReduceMin":       reduction(extreme(ops.Min, 1)),
	"ReduceProd":      reduction(ops.Prod),
	"ReduceSum":       reduction(sum),
	"ReduceSumSquare": reduction(func(x *node, axes []int) *node { return sum(mul(x, x), axes) }),
	"TopK":            several(topK, anything, steering),

	// product.go
	"Det":    one(determinant),
	"Einsum": one(einsum),
	"Gemm":   one(gemm, anything, trained, trained),
	"MatMul": one(matMul, anything, trained),

	// conv.go
	"CausalConvWithState": several(causalConv, anything, trained, trained),
	"Col2Im":              one(columnsToImage, anything, steering, steering),
	"Conv":                one(convolution, anything, trained, trained),
	"ConvTranspose":       one(convTranspose, anything, trained, trained),

	// pool.go
	"AveragePool":       one(averagePool),
	"GlobalAveragePool": globalPool(func(_ *call, x *node, axes []int) *node { return mean(x, axes) }),
	"GlobalLpPool":      globalPool(func(c *call, x *node, axes []int) *node { return ops.Norm(x, order(c), axes) }),
	"GlobalMaxPool":     globalPool(func(_ *call, x *node, axes []int) *node { return ops.Max(x, axes) }),
	"LpPool":            one(lpPool),
	"MaxPool":           several(maxPool),
	"MaxUnpool":         one(maxUnpool, anything, anything, steering),

	// norm.go
	"BatchNormalization":        several(batchNorm, anything, trained, trained, fixed, fixed),
	"GroupNormalization":        one(groupNorm, anything, trained, trained),
	"InstanceNormalization":     one(instanceNorm, anything, trained, trained),
	"LRN":                       one(localResponseNorm),
	"LayerNormalization":        several(layerNorm, anything, trained, trained),
	"LpNormalization":           one(lpNorm),
	"MeanVarianceNormalization": one(meanVarianceNorm),
	"RMSNormalization":          one(func(c *call) *node { return rowNorm(c, true) }, anything, trained),

	// resize.go and sample.go
	"AffineGrid": one(affineGrid, anything, steering),
	"DeformConv": one(deformConv, anything, trained, anything, trained),
	"GridSample": one(gridSample),
	"Resize":     one(resize, anything, steering, steering, steering),
	"Upsample":   one(resize, anything, steering),

	// recurrent.go
	"GRU":  recurrent(rnn.GRU),
	"LSTM": recurrent(rnn.LSTM),
	"RNN":  recurrent(rnn.Tanh),

	// attention.go
	"Attention":       several(attend, anything, anything, anything, fixed),
	"LinearAttention": several(linearAttention),
	"RotaryEmbedding": one(rotary, anything, fixed, fixed),

	// quantise.go
	"ConvInteger":           one(convInteger),
	"DequantizeLinear":      one(dequantise, anything, fixed),
	"DynamicQuantizeLinear": several(quantiseByRange),
	"MatMulInteger":         one(matMulInteger),
	"QLinearConv":           one(quantisedConv, anything, fixed, anything, anything, fixed, anything, fixed),
	"QLinearMatMul":         one(quantisedMatMul, anything, fixed, anything, anything, fixed, anything, fixed),
	"QuantizeLinear":        one(quantise, anything, fixed),

	// loss.go
	"NegativeLogLikelihoodLoss": one(func(c *call) *node { return likelihoodLoss(c, c.in(0)) }, anything, anything, fixed),
	"SoftmaxCrossEntropyLoss":   several(crossEntropy, anything, anything, fixed),
}

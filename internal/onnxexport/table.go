package onnxexport

import "slices"

// translation adds the nodes of a step, and returns its first results. Those that it cannot give are 0.
// It takes the same nodes at every size where it can, and puts lengths only in constants.
type translation func(*call) []value

func one[Op any](f func(*call, Op) value) translation {
	return func(c *call) []value { return []value{f(c, c.Op.(Op))} }
}

func several[Op any](f func(*call, Op) []value) translation {
	return func(c *call) []value { return f(c, c.Op.(Op)) }
}

func passOn(c *call) []value { return []value{c.arg(0)} }

// translations and refusals have every op between them, by the name of its struct.
var translations = map[string]translation{
	// These mark or check their operand.
	"CopyOp":          passOn,
	"SaltOp":          passOn,
	"StopGradientOp":  passOn,
	"classIndicesOp":  passOn,
	"classLossOp":     passOn,
	"lastOrderOp":     passOn,
	"lowRankOp":       passOn,
	"peaksOp":         passOn,
	"probabilitiesOp": passOn,
	"shareTiesOp":     passOn,

	// elementwise.go
	"AccumulateOp":    one(accumulate),
	"BinaryOp":        one(binary),
	"CompareOp":       one(compare),
	"ConvertOp":       one(convert),
	"GLUOp":           one(glu),
	"IntegerBinaryOp": one(integerBinary),
	"MapOp":           one(mapped),
	"WhereOp":         one(where),
	"ZerothPowerOp":   one(ones),

	// create.go
	"ConstantOp":    one(constant),
	"DropoutOp":     one(dropout),
	"FullOp":        one(full),
	"OneHotOp":      one(oneHot),
	"UniformOp":     one(uniform),
	"countingKeyOp": func(*call) []value { return []value{0} },

	// arrange.go
	"BandOp":      one(band),
	"BroadcastOp": one(broadcast),
	"ConcatOp":    one(concat),
	"EmbedOp":     one(embed),
	"FlipOp":      one(flip),
	"PermuteOp":   one(permute),
	"ReshapeOp":   one(reshape),
	"SliceOp":     one(slice),
	"SplitOp":     several(split),
	"StridedOp":   one(strided),

	// index.go
	"GatherOp":      one(gather),
	"IndexAddOp":    one(indexAdd),
	"IndexSelectOp": one(indexSelect),
	"ScatterOp":     one(scatter),
	"ravelOp":       one(ravel),

	// reduce.go
	"ArgMaxOp":       one(argMax),
	"ArgSortOp":      one(argSort),
	"CountOp":        reduction("ReduceSum"),
	"CrossEntropyOp": one(crossEntropy),
	"CumulateOp":     one(cumulate),
	"MaxOp":          reduction("ReduceMax"),
	"MinOp":          reduction("ReduceMin"),
	"SoftmaxOp":      one(softmax),
	"SumOp":          several(sum),
	"TopKOp":         one(topK),
	"prodOp":         reduction("ReduceProd"),
	"rowSquaresOp":   one(rowSquares),

	// product.go
	"BatchMatMulOp": one(batchMatMul),
	"LinearOp":      one(linear),
	"MatMulTOp":     one(matMulT),
	"MixRowsOp":     one(mixRows),
	"TMatMulOp":     one(tMatMul),

	// window.go and resample.go
	"AvgPoolOp":       one(avgPool),
	"ConvOp":          one(conv),
	"ConvTransposeOp": one(convTranspose),
	"MaxPoolOp":       several(maxPool),
	"ResampleOp":      one(resample),
	"gridSampleOp":    one(gridSample),

	// norm.go
	"MomentsOp":   several(moments),
	"PlaneNormOp": one(planeNorm),
	"RowNormOp":   one(rowNorm),

	// recurrent.go and attention.go
	"AttentionOp": one(attend),
	"RecurOp":     several(recur),
	"RotateOp":    one(rotate),
}

var refusals = map[string][]string{
	"it is part of a gradient": {
		"ConvNormOp", "ConvPoolOp", "attentionBiasGradOp", "attentionGradOp", "avgPoolGradOp", "convPoolGradOp",
		"convWeightGradOp", "crossEntropyGradOp", "ctcGradOp", "gridSampleGradOp", "mapGradOp", "maxPoolGradOp",
		"planeNormGradOp", "recurGradOp", "resampleGradOp", "rowNormGradOp", "scatterGradOp", "sliceGradOp",
		"softmaxGradOp", "spelledAttentionGradOp", "spelledAttentionOp", "sumSquaresOp",
	},
	"it writes to a stream's cache":                   {"AppendOp"},
	"ONNX has no CTC loss":                            {"CTCOp"},
	"ONNX's opset 20 cannot read bits as any type":    {"BitCastOp"},
	"it is one of Gorgonia's own ops; use package op": {"stockOp"},
}

// refusal says why an op has no translation.
func refusal(op string) string {
	for reason, ops := range refusals {
		if slices.Contains(ops, op) {
			return reason
		}
	}
	return "it is Go code; compose it from the functions of package op"
}

package stress

import (
	"github.com/nn/nn"
	"github.com/nn/nn/attention"
	"github.com/nn/nn/conv"
	"github.com/nn/nn/cuda"
	"github.com/nn/nn/data"
	"github.com/nn/nn/device"
	"github.com/nn/nn/dist"
	"github.com/nn/nn/element"
	"github.com/nn/nn/generate"
	"github.com/nn/nn/gradcheck"
	"github.com/nn/nn/inspect"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/lora"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/measure"
	"github.com/nn/nn/onehot"
	"github.com/nn/nn/onnx"
	"github.com/nn/nn/op"
	"github.com/nn/nn/plot"
	"github.com/nn/nn/rnn"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/table"
	"github.com/nn/nn/train"
)

// functions is what TestMisuse calls. It finds methods by itself.
var functions = []any{
	nn.LoadAttachment, nn.Constant, nn.GlorotNormal, nn.GlorotUniform, nn.HeNormal, nn.HeUniform, nn.Normal, nn.Orthogonal,
	nn.TruncatedNormal, nn.Uniform, nn.Partial, nn.Rename, nn.NewModel, nn.NewNetworkModel, nn.ParamsOf, nn.Prefixed, nn.Must,
	nn.Tensor, nn.Float32s, nn.Float64s, nn.Ints, op.Of, op.From, op.Square,
	op.Rand, op.RandLike, op.Randn, op.RandnLike, op.Bernoulli, op.Categorical,
	nn.Elements, nn.Float64, nn.Mixed, nn.BFloat16, nn.On, nn.Seed, nn.NewCounter, nn.NewParam, nn.NewStatistic, nn.NewWeight, nn.Chain,
	attention.Attend, attention.NewBlock, attention.GELU, attention.PreNorm, attention.NewDecoderBlock, attention.NewMultiHead,
	attention.Causal, attention.Dropout, attention.NoBias, attention.NewPositions, attention.Weights, attention.AttendCached,
	attention.Window, attention.Rotate, attention.Groups, attention.HeadWidth, attention.Scale, attention.Separate, attention.Gate,
	attention.Norms, attention.NewGated, generate.Tokens, generate.Temperature, generate.TopK, generate.TopP, generate.Seed,
	generate.Stop, generate.Each, generate.Window, generate.OneHot, generate.StepsFirst, generate.Given,
	conv.Apply, conv.ApplyTranspose, conv.Eval, conv.EvalTranspose, conv.ExcludePadding, conv.Depthwise, conv.Flip,
	conv.Groups, conv.NoBias, conv.New, conv.New1D, conv.New2D, conv.New3D, conv.NewTranspose, conv.NewTranspose1D,
	conv.NewTranspose2D, conv.NewTranspose3D, conv.PadWith, conv.Ceil, conv.AdaptiveAvgPool, conv.AdaptiveMaxPool,
	conv.AvgPool, conv.AvgPool1D, conv.AvgPool2D, conv.AvgPool3D, conv.GlobalAvgPool, conv.GlobalMaxPool, conv.MaxPool,
	conv.MaxPool1D, conv.MaxPool2D, conv.MaxPool3D, conv.Resize, conv.Upsample, conv.OutputPadding, conv.Causal, conv.Dilation,
	conv.Padding, conv.PaddingSides, conv.Same, conv.Stride,
	data.Convert, data.Lengths, data.LoadIDX, data.LoadImages, data.LoadNPY, data.LoadNPZ, data.ReadIDX, data.ReadNPY,
	data.Encoding, data.KeepRows, data.RowNames, data.SkipRows,
	data.Decimal, data.Float64, data.HeaderRow, data.Missing, data.NoHeader, data.Separator, data.Arrays, data.ArraysAlong,
	data.ImageFolder, data.Sequences, data.Split, data.Subset, data.Windows, data.Zip, data.FromDataset, data.NewLoader,
	data.Streams, data.BatchSize, data.Bucket, data.DropLast, data.Prefetch, data.Shuffle, data.LoadCSV, data.ReadCSV,
	data.Map, data.Generate, data.On, data.RandomCrop, data.CenterCrop, data.RandomResizedCrop, data.RandomFlip, data.Resize,
	data.RandomVerticalFlip, data.ResizeTo, data.ToFloat, data.Normalize, data.MeanStd, data.Weighted, data.Balance, data.Seed,
	data.Workers, data.SaveNPY, data.SaveNPZ, data.WriteNPY, layers.NewStandardizer,
	nn.NewNumber, nn.CopyWeights, nn.BlendWeights, train.Anneal, train.Ramp, train.EMA, train.ScheduledEMA, train.ValidateAverage,
	inspect.Prediction, inspect.Cost, inspect.Node, inspect.Compare, nn.Int8, nn.LoadFrozen, nn.LoadFrozenNetwork,
	device.FromSlice, device.CPU,
	dist.Across, cuda.Libraries, cuda.TensorCores, cuda.CuBLAS12,
	onnx.Load, onnx.LoadFS, onnx.Read, onnx.UpTo, onnx.LoadTensor, nn.NewParamFrom, nn.NewStatisticFrom,
	onnx.Save, onnx.SaveWith, onnx.InputNames, onnx.OutputNames, onnx.DynamicAxis, onnx.FixedAxes, onnx.Metadata, onnx.ExternalData,
	element.Slice[float32],
	gradcheck.Layer, gradcheck.Network, gradcheck.Op,
	layers.Dropout, layers.ELU, layers.Flatten, layers.Func, layers.GELU, layers.LeakyReLU, layers.LogSoftmax, layers.Permute,
	layers.ReLU, layers.Reshape, layers.SiLU, layers.Sigmoid, layers.Softmax, layers.Softplus, layers.Tanh, layers.BagMax,
	layers.BagPadding, layers.BagSum, layers.NewBatchNorm, layers.FixedStatistics, layers.Momentum, layers.NoStatistics,
	layers.NewDense, layers.NoBias, layers.NewEmbedding, layers.NewEmbeddingBag, layers.NewGroupNorm, layers.NewInstanceNorm,
	layers.NewLayerNorm, layers.NewLayerNormOver, layers.Affine, layers.Epsilon, layers.NewParallel, layers.NewRMSNorm,
	layers.NewRMSNormOver, layers.NewResidual,
	loss.ClassWeights, loss.Ignore, loss.Smoothing, loss.BCEWithLogits, loss.CrossEntropy, loss.Huber, loss.KL, loss.MAE,
	loss.MSE, loss.ClassAxis, loss.CTC, loss.DecodeCTC, loss.Lengths, loss.Blank, loss.BatchFirst, loss.ZeroInfinity, loss.Focal,
	loss.BinaryFocal, loss.Dice, loss.BinaryDice, loss.PositiveWeight, loss.Alpha, loss.Triplet, loss.Norm, loss.Swap,
	nn.Join, nn.Split, nn.SplitLengths, nn.Transpose, nn.Permute,
	lora.New, lora.Open, lora.Alpha, lora.Dropout, lora.On, lora.AlsoTrain,
	layers.Padding, layers.ChannelDropout, layers.StochasticDepth,
	train.Precision, train.Recall, train.F1, train.IoU, train.ROCAUC, train.R2, train.Macro, train.Micro, train.Weighted,
	train.OfClass, train.LogLosses, train.OneCycle, train.Rising, train.Divisors, train.ReduceOnPlateau, train.Threshold,
	train.Cooldown, train.MinRate,
	measure.Correlation, measure.Covariance, measure.Dtype, measure.Independent, measure.Abs, measure.Cos,
	measure.Exact, measure.Exp, measure.Log, measure.New, measure.Numbers, measure.Pow, measure.Sigmoid, measure.Sin,
	measure.Softmax, measure.Sqrt, measure.Sum, measure.Tanh,
	onehot.Cold, onehot.ColdInto, onehot.ColdLabels, onehot.Let, onehot.MatMul, onehot.MatMulT, onehot.NewInput,
	onehot.TMatMul, onehot.TopK, onehot.Concat, onehot.FromIndices, onehot.FromLabels, onehot.FromLabelsOr, onehot.FromScores,
	onehot.Stack, onehot.IntsOf, onehot.NewInts, onehot.IndexType, onehot.NewRunes, onehot.RunesOf, onehot.NewStrings,
	onehot.StringsOf,
	op.EvalGather, op.EvalIndexAdd, op.EvalIndexSelect, op.EvalScatter, op.EvalScatterScalar, op.Abs, op.Add, op.Backpropagate,
	op.BatchMatMul, op.BatchNorm, op.BatchNormWith, op.Clamp, op.Concat, op.Constant, op.Convert, op.Div, op.Dropout, op.ELU,
	op.Equal, op.Exp, op.GELU, op.Gather, op.Grad, op.Greater, op.GreaterOrEqual, op.GroupNorm, op.Identity, op.IndexAdd,
	op.IndexSelect, op.InstanceNorm, op.LayerNorm, op.LeakyReLU, op.Less, op.LessOrEqual, op.Linear, op.Log, op.LogSoftmax,
	op.MatMul, op.MatMulT, op.Max, op.Mean, op.Min, op.Mul, op.Neg, op.NewKey, op.NotEqual, op.Permute, op.Pow, op.RMSNorm,
	op.ReLU, op.Reshape, op.Scalar, op.Scale, op.Scatter, op.ScatterScalar, op.Select, op.SiLU, op.Sigmoid, op.Slice,
	op.Softmax, op.Softplus, op.Split, op.Sqrt, op.Stack, op.StopGradient, op.Sub, op.Sum, op.TMatMul, op.Tanh, op.Unstack,
	op.Where, op.Log1p,
	op.All, op.Any, op.ArgMax, op.ArgMin, op.BottomK, op.CosineSimilarity, op.CumProd, op.CumSum, op.LogSumExp, op.Norm,
	op.NormWith, op.Normalize, op.NormalizeWith, op.Prod, op.Sort, op.SortDescending, op.Std, op.StdWith, op.TopK, op.Var,
	op.VarWith, op.Expand, op.Flip, op.GatherND, op.Pad, op.PadConstant, op.PixelShuffle, op.PixelUnshuffle, op.Repeat,
	op.RepeatInterleave, op.Roll, op.ScatterND, op.SliceStep, op.Squeeze, op.Transpose, op.Tril, op.Triu, op.Unsqueeze,
	op.Einsum, op.Arange, op.Eye, op.Full, op.FullLike, op.Ones, op.Zeros, op.GridSample, op.ResizeBicubic,
	op.Sin, op.Cos, op.Tan, op.Asin, op.Acos, op.Atan, op.Atan2, op.Sinh, op.Cosh, op.Asinh, op.Acosh, op.Atanh, op.Expm1,
	op.Erf, op.Reciprocal, op.Rsqrt, op.Sign, op.Floor, op.Ceil, op.Round, op.IsNaN, op.IsInf, op.Maximum, op.Minimum,
	op.Mod, op.FMod, op.Power, op.LogicalAnd, op.LogicalOr, op.LogicalXor, op.LogicalNot, op.BitwiseAnd, op.BitwiseOr,
	op.BitwiseXor, op.BitwiseNot, op.BitwiseLeftShift, op.BitwiseRightShift,
	op.GELUTanh, op.SELU, op.Mish, op.HardSigmoid, op.HardSwish, op.LogSigmoid, op.GLU, op.PReLU,
	layers.GELUTanh, layers.SELU, layers.Mish, layers.HardSigmoid, layers.HardSwish, layers.LogSigmoid, layers.GLU,
	layers.NewPReLU,
	plot.Loss, plot.Metric, plot.Curve, plot.Confusion, plot.Images, plot.Points, plot.Of, plot.NewAxes, plot.Title, plot.Size,
	plot.LogScale, plot.Labels, plot.Columns, plot.Signed, plot.ScaleEach,
	rnn.Recur, rnn.NewCell, rnn.NewGRUCell, rnn.NewLSTMCell, rnn.NewRNNCell, rnn.New, rnn.NewGRU, rnn.NewLSTM,
	rnn.NewRNN, rnn.BatchFirst, rnn.Bidirectional, rnn.Dropout, rnn.LastStep, rnn.Layers, rnn.LearnedState, rnn.NoBias,
	rnn.NewScan, rnn.NewStateful,
	solver.Betas, solver.Epsilon, solver.WeightDecay, solver.Alpha, solver.Momentum, solver.Nesterov, solver.NewAdam,
	solver.NewAdamW, solver.NewLazyAdam, solver.NewRMSProp, solver.NewSGD, solver.RateFactor,
	table.New,
	train.AfterEpoch, train.AfterStep, train.Checkpoint, train.Epochs, train.JudgeBy, train.KeepBest, train.Progress,
	train.StopEarly, train.Validate, train.Accuracy, train.Average, train.Confusion, train.Perplexity, train.TopK,
	train.Accumulate, train.Also, train.Clip, train.Metrics, train.Only, train.Rates, train.Constant, train.Cosine,
	train.StepDecay, train.WarmUp, train.New, train.NewCustom,
}

// literals is the structs that users can write without a constructor. TestMisuse tries their zero values.
var literals = []any{
	nn.Stream{}, attention.Gated{}, attention.Rotary{}, attention.Sinusoidal{},
	nn.Number{}, inspect.Pass{}, layers.Standardizer{},
	nn.Model{}, nn.Frozen{}, nn.Program{}, nn.Objective{}, nn.Placement{}, nn.Param{}, nn.Sequential{}, nn.State{}, nn.Summary{},
	attention.Block{}, attention.DecoderBlock{}, attention.MultiHead{}, attention.Positions{}, conv.Layer{}, conv.Resampler{},
	data.Loader{}, data.Epoch{}, data.Table{}, device.Array{}, device.Device{}, dist.Group{}, layers.BatchNorm{}, layers.Dense{},
	layers.Embedding{}, layers.EmbeddingBag{}, layers.GroupNorm{}, layers.LayerNorm{}, layers.Parallel{}, layers.RMSNorm{},
	op.Expr{}, layers.Residual{}, lora.Adapters{}, measure.Number{}, onehot.Array{}, onehot.Strings{}, op.Custom{}, rnn.Cell{}, rnn.Layer{}, rnn.Scan{},
	rnn.Stateful{}, solver.Solver{}, train.History{}, train.Scores{}, train.ConfusionMatrix{}, plot.Figure{}, table.Table{},
}

// afterErrors is the nil pointers that a caller holds who has passed over an error, or a layer's missing bias.
var afterErrors = []any{
	(*nn.Model)(nil), (*nn.Frozen)(nil), (*nn.Stream)(nil), (*nn.Placement)(nil), (*nn.Param)(nil), (*data.Loader)(nil), (*data.Table)(nil),
	(*device.Device)(nil), (*device.Array)(nil), (*dist.Group)(nil), (*onehot.Array)(nil), (*onehot.Strings)(nil), (*nn.Objective)(nil),
	(*plot.Figure)(nil),
}

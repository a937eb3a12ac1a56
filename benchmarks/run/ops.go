package main

import (
	"fmt"
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/op"
)

func init() { kinds["op"] = oneOp }

// operands is what an op of the table may read.
type operands struct {
	*nn.Scope
	in []*nn.Node
	x  op.Expr // the first
}

type formula func(o operands) op.Expr

func unary(f func(op.Expr) op.Expr) formula { return func(o operands) op.Expr { return f(o.x) } }

func paired(f func(op.Expr, any) op.Expr) formula {
	return func(o operands) op.Expr { return f(o.x, o.in[1]) }
}

func over(f func(op.Expr, ...int) op.Expr, axes ...int) formula {
	return func(o operands) op.Expr { return f(o.x, axes...) }
}

func with(f func(op.Expr, int) op.Expr, n int) formula {
	return func(o operands) op.Expr { return f(o.x, n) }
}

func random(f func(op.Expr, any) op.Expr) formula {
	return func(o operands) op.Expr { return f(o.x, o.Key()) }
}

func padded(how op.Padding) formula {
	return func(o operands) op.Expr { return o.x.Pad(how, 2, 2, 2, 2) }
}

func sampled(how op.Interpolation) formula {
	return func(o operands) op.Expr { return o.x.GridSample(o.in[1], how, op.PadZeros, false) }
}

func withoutIndices(values, _ *nn.Node, err error) op.Expr { return op.From(values, err) }

// opTable has the rows of OPS in peer_ops.py.
var opTable = map[string]formula{
	"Sin": unary(op.Expr.Sin), "Cos": unary(op.Expr.Cos), "Tan": unary(op.Expr.Tan),
	"Asin": unary(op.Expr.Asin), "Acos": unary(op.Expr.Acos), "Atan": unary(op.Expr.Atan),
	"Sinh": unary(op.Expr.Sinh), "Cosh": unary(op.Expr.Cosh),
	"Asinh": unary(op.Expr.Asinh), "Acosh": unary(op.Expr.Acosh), "Atanh": unary(op.Expr.Atanh),
	"Expm1": unary(op.Expr.Expm1), "Log1p": unary(op.Expr.Log1p), "Erf": unary(op.Expr.Erf),
	"Reciprocal": unary(op.Expr.Reciprocal), "Rsqrt": unary(op.Expr.Rsqrt), "Sign": unary(op.Expr.Sign),
	"Floor": unary(op.Expr.Floor), "Ceil": unary(op.Expr.Ceil), "Round": unary(op.Expr.Round),
	"IsNaN": unary(op.Expr.IsNaN), "IsInf": unary(op.Expr.IsInf), "LogicalNot": unary(op.Expr.LogicalNot),
	"SELU": unary(op.Expr.SELU), "SELU-positive": unary(op.Expr.SELU), "Mish": unary(op.Expr.Mish),
	"HardSigmoid": unary(op.Expr.HardSigmoid), "HardSwish": unary(op.Expr.HardSwish),
	"LogSigmoid": unary(op.Expr.LogSigmoid), "GELUTanh": unary(op.Expr.GELUTanh),

	"Maximum": paired(op.Expr.Maximum), "Minimum": paired(op.Expr.Minimum), "Atan2": paired(op.Expr.Atan2),
	"Mod": paired(op.Expr.Mod), "FMod": paired(op.Expr.FMod), "Power": paired(op.Expr.Power),
	"LogicalAnd": paired(op.Expr.LogicalAnd), "BitwiseXor": paired(op.Expr.BitwiseXor),
	"BitwiseLeftShift": paired(op.Expr.BitwiseLeftShift), "PReLU": paired(op.Expr.PReLU),
	"MatMul": paired(op.Expr.MatMul), "GatherND": paired(op.Expr.GatherND),

	"Mean-keep": over(op.Expr.Mean, -1, op.KeepAxes), "LogSumExp": over(op.Expr.LogSumExp, -1),
	"ArgMax": over(op.Expr.ArgMax, -1), "ArgMin": over(op.Expr.ArgMin, -1),
	"Var": over(op.Expr.Var, -1), "Std": over(op.Expr.Std, -1), "Norm": over(op.Expr.Norm, -1),
	"Prod": over(op.Expr.Prod, -1), "Prod-first": over(op.Expr.Prod, 0),
	"Any": over(op.Expr.Any, -1), "All": over(op.Expr.All, -1),
	"Flip": over(op.Expr.Flip, -1), "Flip-first": over(op.Expr.Flip, 0),
	"Expand": over(op.Expr.Expand, 25, -1), "Repeat": over(op.Expr.Repeat, 1, 4),

	"GLU": with(op.Expr.GLU, -1), "Normalize": with(op.Expr.Normalize, -1),
	"CumSum": with(op.Expr.CumSum, -1), "CumProd": with(op.Expr.CumProd, -1),
	"Unsqueeze": with(op.Expr.Unsqueeze, 1), "Tril": with(op.Expr.Tril, 0),
	"PixelShuffle": with(op.Expr.PixelShuffle, 2), "PixelUnshuffle": with(op.Expr.PixelUnshuffle, 2),

	"Pad-constant": padded(op.PadZeros), "Pad-reflect": padded(op.PadReflect),
	"Pad-replicate": padded(op.PadReplicate), "Pad-circular": padded(op.PadCircular),
	"GridSample-bilinear": sampled(op.Bilinear), "GridSample-nearest": sampled(op.Nearest),
	"GridSample-bicubic": sampled(op.Bicubic),

	"Rand": random(op.Expr.RandLike), "Randn": random(op.Expr.RandnLike),
	"Bernoulli": random(op.Expr.Bernoulli), "Categorical": random(op.Expr.Categorical),

	"Add-number":       func(o operands) op.Expr { return o.x.Add(2) },
	"TopK":             func(o operands) op.Expr { return withoutIndices(op.TopK(o.in[0], -1, 5)) },
	"Sort":             func(o operands) op.Expr { return withoutIndices(op.Sort(o.in[0], -1)) },
	"CosineSimilarity": func(o operands) op.Expr { return o.x.CosineSimilarity(o.in[1], -1) },
	"Transpose":        func(o operands) op.Expr { return o.x.Transpose(0, 1) },
	"Roll":             func(o operands) op.Expr { return o.x.Roll(-1, 3) },
	"SliceStep":        func(o operands) op.Expr { return o.x.SliceStep(-1, 1, -1, 2) },
	"ScatterND":        func(o operands) op.Expr { return o.x.ScatterND(o.in[1], o.in[2], op.ReduceSum) },
	"Einsum":           func(o operands) op.Expr { return o.x.Einsum("bhqd,hkd->bhqk", o.in[1]) },
	"Full":             func(o operands) op.Expr { return o.x.FullLike(2) },
	"ResizeBicubic": func(o operands) op.Expr {
		return o.x.ResizeBicubic(2*o.in[0].Shape()[2], 2*o.in[0].Shape()[3], false)
	},
	"Arange": func(o operands) op.Expr {
		return op.From(op.Arange(o.Graph(), o.Dtype(), 0, float64(o.in[0].Shape().TotalSize()), 1))
	},
	"Eye": func(o operands) op.Expr {
		return op.From(op.Eye(o.Graph(), o.Dtype(), o.in[0].Shape()[0], o.in[0].Shape()[1]))
	},
}

// uniformInput has values from Low to below High, of the workload's type unless Elements is int64 or bool.
type uniformInput struct {
	Shape     []int
	Low, High float64
	Elements  string
}

func (w *workload) uniform(u uniformInput) (nn.Value, error) {
	draw := func() float64 { return u.Low + (u.High-u.Low)*w.random.Float64() }
	switch {
	case u.Elements == "int64":
		return drawn(w.device, u.Shape, func() int64 { return int64(draw()) })
	case u.Elements == "bool":
		return drawn(w.device, u.Shape, func() bool { return draw() >= 1 })
	case u.Elements != "":
		return nil, fmt.Errorf("unknown elements %q; want int64, bool or none", u.Elements)
	case w.Dtype == "float64":
		return drawn(w.device, u.Shape, draw)
	}
	return drawn(w.device, u.Shape, func() float32 { return float32(draw()) })
}

// oneOp times a program of one row of opTable. In mode grad it also gives the gradient of each float input.
func oneOp(w *workload) (step, error) {
	var s struct {
		Op     string
		Inputs []uniformInput
	}
	if err := w.read(&s, "infer", "grad"); err != nil {
		return nil, err
	}
	if opTable[s.Op] == nil {
		return nil, fmt.Errorf("unknown op %q", s.Op)
	}
	model, err := nn.NewModel(nn.Chain(), w.options()...)
	if err != nil {
		return nil, err
	}
	inputs := make([]nn.Value, len(s.Inputs))
	for i, u := range s.Inputs {
		if inputs[i], err = w.uniform(u); err != nil {
			return nil, err
		}
	}
	program := model.Program(nn.Training, func(scope *nn.Scope, all []*nn.Node) ([]*nn.Node, error) {
		in, dy := all[:len(inputs)], all[len(inputs):]
		y, err := opTable[s.Op](operands{scope, in, op.Of(in[0])}).Node()
		if err != nil || len(dy) == 0 {
			return []*nn.Node{y}, err
		}
		wrt := slices.DeleteFunc(slices.Clone(in), func(n *nn.Node) bool { return n.Dtype() == tensor.Int64 })
		grads, err := scope.Backpropagate([]*nn.Node{y}, dy, wrt)
		return append(grads, y), err
	})
	if w.Mode == "infer" {
		return reusing(program.Run, inputs...), nil
	}
	y, err := program.Run(nil, inputs...)
	return reusing(program.Run, slices.Concat(inputs, y)...), err // y stands in for its gradient
}

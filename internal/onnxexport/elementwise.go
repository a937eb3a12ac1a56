package onnxexport

import (
	"math"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/formula"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// functionNames has the rows of package formula that ONNX has too. The others are spelled out from their formulas.
var functionNames = map[string]string{
	"ReLU": "Relu", "Tanh": "Tanh", "Sigmoid": "Sigmoid", "Abs": "Abs", "Exp": "Exp", "Log": "Log", "Sqrt": "Sqrt",
	"Floor": "Floor", "Ceil": "Ceil", "Round": "Round", "Reciprocal": "Reciprocal", "Erf": "Erf",
	"Sin": "Sin", "Cos": "Cos", "Tan": "Tan", "Asin": "Asin", "Acos": "Acos", "Atan": "Atan",
	"Sinh": "Sinh", "Cosh": "Cosh", "Asinh": "Asinh", "Acosh": "Acosh", "Atanh": "Atanh",
	"GELU": "Gelu", "SELU": "Selu", "Mish": "Mish", "HardSwish": "HardSwish",
	"Maximum": "Max", "Minimum": "Min",
}

// primitiveNames is the same for the primitives of those formulas.
var primitiveNames = map[formula.Op]string{
	formula.Add: "Add", formula.Sub: "Sub", formula.Mul: "Mul", formula.Div: "Div", formula.Neg: "Neg", formula.Abs: "Abs",
	formula.AtLeast: "Max", formula.AtMost: "Min", formula.Floor: "Floor", formula.Round: "Round",
	formula.Equal: "Equal", formula.Less: "Less", formula.LessOrEqual: "LessOrEqual", formula.Choose: "Where",
	formula.Sqrt: "Sqrt", formula.Exp: "Exp", formula.ExpOfNegative: "Exp", formula.Log: "Log", formula.Tanh: "Tanh",
	formula.Erf: "Erf", formula.Sin: "Sin", formula.Cos: "Cos", formula.Tan: "Tan", formula.Power: "Pow",
}

func mapped(c *call, op ops.MapOp) value { return c.function(op.Formula, c.arg(0)) }

// activate applies a function without constants.
func (c *call) activate(fn kernel.Function, x value) value {
	return c.function(kernel.Formula{Fn: fn}, x)
}

func (c *call) function(f kernel.Formula, x value) value {
	row, single := f.Fn.Row(), c.dtype() == tensor.Float32 // attributes are float32
	switch name := functionNames[row.Name]; {
	case f.Fn == kernel.Cos && c.dtype() == tensor.Float64: // rotary positions need it, and ONNX Runtime has only the sine
		return c.op("Sin", c.op("Add", x, c.scalar(math.Pi/2)))
	case name != "":
		return c.op(name, x)
	case f.Fn == kernel.Clamp:
		return c.op("Clip", x, c.scalar(f.P), c.scalar(f.Q))
	case f.Fn == kernel.SiLU:
		return c.op("Mul", x, c.op("Sigmoid", x))
	case f.Fn == kernel.GELUTanh:
		return c.with(attributes{"approximate": "tanh"}, "Gelu", x)
	case f.Fn == kernel.LeakyReLU && single:
		return c.with(attributes{"alpha": f.P}, "LeakyRelu", x)
	case f.Fn == kernel.ELU && single:
		return c.with(attributes{"alpha": f.P}, "Elu", x)
	case f.Fn == kernel.HardSigmoid && single:
		return c.with(attributes{"alpha": 1.0 / 6, "beta": 0.5}, "HardSigmoid", x)
	}
	constants := map[*formula.Expr]*formula.Expr{formula.P: formula.Number(f.P), formula.Q: formula.Number(f.Q)}
	return c.spellOut(row.Value.With(constants), map[*formula.Expr]value{formula.X: x})
}

func (c *call) spellOut(e *formula.Expr, variables map[*formula.Expr]value) value {
	return formula.Evaluator(func(e *formula.Expr, valueOf func(*formula.Expr) value) value {
		switch e.Op {
		case formula.Variable:
			return variables[e]
		case formula.Constant:
			return c.scalar(e.Value)
		case formula.Call:
			var constants []float64
			for _, arg := range e.Args[1:] {
				constants = append(constants, arg.Value)
			}
			return c.function(kernel.NewFormula(kernel.Function(formula.Index(e.Name)), constants...), valueOf(e.Args[0]))
		}
		args := make([]value, len(e.Args))
		for i, arg := range e.Args {
			args[i] = valueOf(arg)
		}
		return c.primitive(e.Op, args...)
	})(e)
}

func (c *call) primitive(op formula.Op, x ...value) value {
	if name := primitiveNames[op]; name != "" {
		return c.op(name, x...)
	}
	switch op {
	case formula.MulAdd:
		return c.op("Add", c.op("Mul", x[0], x[1]), x[2])
	case formula.NegMulAdd:
		return c.op("Sub", x[2], c.op("Mul", x[0], x[1]))
	case formula.NotEqual:
		return c.op("Not", c.op("Equal", x...))
	case formula.FMod:
		return c.with(attributes{"fmod": 1}, "Mod", x...)
	case formula.Log1pOfFraction:
		return c.activate(kernel.Log1p, x[0])
	case formula.Normal:
		erf := c.op("Erf", c.op("Mul", x[0], c.scalar(1/math.Sqrt2)))
		return c.op("Mul", c.op("Add", erf, c.scalar(1)), c.scalar(0.5))
	case formula.Expm1, formula.Expm1OfNegative: // tanh(x/2)·(e^x + 1) does not cancel near 0
		return c.op("Mul", c.op("Tanh", c.op("Mul", x[0], c.scalar(0.5))), c.op("Add", c.op("Exp", x[0]), c.scalar(1)))
	case formula.CopySign:
		size := c.op("Abs", x[0])
		return c.op("Where", c.hasMinus(x[1]), c.op("Neg", size), size)
	case formula.Atan2:
		return c.atan2(x[0], x[1])
	}
	fail.With("it cannot be exported: ONNX has no %s", op)
	return 0
}

// hasMinus is true for -0 too.
func (c *call) hasMinus(x value) value {
	return c.op("Less", c.op("Add", x, c.op("Reciprocal", x)), c.scalar(0))
}

func (c *call) atan2(y, x value) value {
	rise, run := c.op("Abs", y), c.op("Abs", x)
	slope := c.op("Where", c.op("Equal", rise, run), c.op("Sign", rise), c.op("Div", rise, run)) // for 0/0 and ∞/∞
	angle := c.op("Atan", slope)
	return c.primitive(formula.CopySign, c.op("Where", c.hasMinus(x), c.op("Sub", c.scalar(math.Pi), angle), angle), y)
}

func binary(c *call, op ops.BinaryOp) value {
	row := op.Fn.Row()
	if isBool(c.dtype()) {
		fail.Type.With("arithmetic on bools cannot be exported")
	}
	if name := functionNames[row.Name]; name != "" {
		return c.op(name, c.arg(0), c.arg(1))
	}
	return c.spellOut(row.Value, map[*formula.Expr]value{formula.A: c.arg(0), formula.B: c.arg(1)})
}

func glu(c *call, op ops.GLUOp) value {
	half := c.result().Shape[op.Axis]
	halves := c.split(c.arg(0), op.Axis, half, half)
	return c.op("Mul", halves[0], c.activate(kernel.Sigmoid, halves[1]))
}

func accumulate(c *call, _ graph.AccumulateOp) value { return c.op("Add", c.arg(0), c.arg(1)) }

// integerNames has the ONNX op on integers, and that on bools.
var integerNames = map[kernel.IntegerOperator][2]string{
	kernel.IntMaximum: {"Max", "Or"}, kernel.IntMinimum: {"Min", "And"},
	kernel.IntAnd: {"BitwiseAnd", "And"}, kernel.IntOr: {"BitwiseOr", "Or"}, kernel.IntXor: {"BitwiseXor", "Xor"},
	kernel.IntPower: {"Pow"}, kernel.IntMod: {"Mod"},
}

func integerBinary(c *call, op ops.IntegerBinaryOp) value {
	a, b := c.arg(0), c.arg(1)
	switch op.Fn {
	case kernel.IntFMod: // runtimes take ONNX's own through floats
		return c.op("Sub", a, c.op("Mul", c.op("Div", a, b), b))
	case kernel.IntShiftLeft:
		return c.shift("LEFT")
	case kernel.IntShiftRight:
		return c.shift("RIGHT")
	}
	return c.op(integerNames[op.Fn][flag(isBool(c.dtype()))], a, b)
}

// shift works in uint64, since ONNX shifts no signed type, and leaves a count past the width undefined.
func (c *call) shift(direction string) value {
	x, count := c.as(tensor.Int64, 0), c.as(tensor.Int64, 1)
	var sign value // all ones where a right shift must keep the sign
	if direction == "RIGHT" && dtype.Is(c.dtype(), dtype.Signed) {
		sign = c.op("Neg", c.to(tensor.Int64, c.op("Less", x, c.whole(0))))
		x = c.op("BitwiseXor", x, sign)
	}
	limited := c.op("Clip", count, c.whole(0), c.whole(63))
	y := c.with(attributes{"direction": direction}, "BitShift", c.to(tensor.Uint64, x), c.to(tensor.Uint64, limited))
	if y = c.op("Where", c.op("Equal", limited, count), c.to(tensor.Int64, y), c.whole(0)); sign != 0 {
		y = c.op("BitwiseXor", y, sign)
	}
	return c.cast(y, tensor.Int64, c.dtype())
}

func compare(c *call, op ops.CompareOp) value {
	dt := ordered(c.In[0].Dtype())
	if c.In[0].Dtype() != c.In[1].Dtype() {
		dt = tensor.Float64
	}
	return c.cast(c.primitive(formula.Relations[op.Relation].Value.Op, c.as(dt, 0), c.as(dt, 1)), tensor.Bool, c.dtype())
}

func where(c *call, _ ops.WhereOp) value {
	return c.choose(c.as(tensor.Bool, 0), c.arg(1), c.arg(2))
}

// choose is Where for the result's type, which runtimes lack for bools.
func (c *call) choose(condition, yes, no value) value {
	if isBool(c.dtype()) {
		return c.op("Or", c.op("And", condition, yes), c.op("And", c.op("Not", condition), no))
	}
	return c.op("Where", condition, yes, no)
}

func convert(c *call, op ops.ConvertOp) value { return c.as(op.To, 0) }

func ones(c *call, _ ops.ZerothPowerOp) value {
	return c.op("Expand", c.scalar(1), c.op("Shape", c.arg(0)))
}

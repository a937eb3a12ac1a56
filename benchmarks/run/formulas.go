package main

import (
	"fmt"
	"slices"

	"github.com/nn/nn"
	"github.com/nn/nn/op"
)

func init() { kinds["formula"] = oneFormula }

// handWritten is an activation, a norm or a loss as a user would write it. Its first operand is a matrix.
type handWritten struct {
	matrices, vectors int // the operands; only the first matrix has a gradient
	of                func(x op.Expr, in []*nn.Node) op.Expr
}

// handWrittenTable has the rows of FORMULAS in peer_formulas.py.
var handWrittenTable = map[string]handWritten{
	"gelu": {1, 0, func(x op.Expr, _ []*nn.Node) op.Expr {
		return x.Mul(0.5).Mul(x.Add(x.Pow(3).Mul(0.044715)).Mul(0.7978845608028654).Tanh().Add(1))
	}},
	"layernorm": {1, 2, func(x op.Expr, in []*nn.Node) op.Expr {
		centred := x.Sub(x.Mean(-1, op.KeepAxes))
		return centred.Mul(centred.Square().Mean(-1, op.KeepAxes).Add(1e-5).Rsqrt()).Mul(in[1]).Add(in[2])
	}},
	"dice": {2, 0, func(x op.Expr, in []*nn.Node) op.Expr {
		p, target := x.Sigmoid(), op.Of(in[1])
		return p.Mul(target).Sum().Mul(2).Add(1).Div(p.Sum().Add(target.Sum()).Add(1)).Neg().Add(1)
	}},
}

// oneFormula times a row of handWrittenTable, forward and backward.
func oneFormula(w *workload) (step, error) {
	var s struct {
		Formula     string
		Rows, Width int
	}
	if err := w.read(&s, "grad"); err != nil {
		return nil, err
	}
	f, ok := handWrittenTable[s.Formula]
	if !ok {
		return nil, fmt.Errorf("unknown formula %q", s.Formula)
	}
	model, err := nn.NewModel(nn.Chain(), w.options()...)
	if err != nil {
		return nil, err
	}
	inputs := make([]nn.Value, f.matrices+f.vectors)
	for i := range inputs {
		shape := []int{s.Rows, s.Width}
		if i >= f.matrices {
			shape = shape[1:]
		}
		if inputs[i], err = w.uniform(uniformInput{Shape: shape, High: 1}); err != nil {
			return nil, err
		}
	}
	program := model.Program(nn.Training, func(scope *nn.Scope, all []*nn.Node) ([]*nn.Node, error) {
		in, dy := all[:len(inputs)], all[len(inputs):]
		y, err := f.of(op.Of(in[0]), in).Node()
		if err != nil || len(dy) == 0 {
			return []*nn.Node{y}, err
		}
		grads, err := scope.Backpropagate([]*nn.Node{y}, dy, append(in[:1:1], in[f.matrices:]...))
		return append(grads, y), err
	})
	y, err := program.Run(nil, inputs...)
	return reusing(program.Run, slices.Concat(inputs, y)...), err // y stands in for its gradient
}

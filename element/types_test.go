package element_test

import (
	"math"
	"math/big"
	"runtime"
	"testing"

	"gonum.org/v1/gonum/num/dual"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/device"
	"github.com/nn/nn/element"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/op"
)

// collectEvery, if not 0, makes fractions force a garbage collection once in so many products.
var collectEvery, products int

var fractions = element.Arithmetic[*big.Rat]{
	Zero: func() *big.Rat { return new(big.Rat) },
	One:  func() *big.Rat { return big.NewRat(1, 1) },
	Add:  func(a, b *big.Rat) *big.Rat { return new(big.Rat).Add(a, b) },
	Sub:  func(a, b *big.Rat) *big.Rat { return new(big.Rat).Sub(a, b) },
	Mul: func(a, b *big.Rat) *big.Rat {
		if products++; collectEvery > 0 && products%collectEvery == 0 {
			runtime.GC()
		}
		return new(big.Rat).Mul(a, b)
	},
	Div:       func(a, b *big.Rat) *big.Rat { return new(big.Rat).Quo(a, b) },
	FromFloat: func(x float64) *big.Rat { return new(big.Rat).SetFloat64(x) },
	FromInt:   func(n int64) *big.Rat { return big.NewRat(n, 1) },
	ToFloat:   func(x *big.Rat) float64 { f, _ := x.Float64(); return f },
	Less:      func(a, b *big.Rat) bool { return a.Cmp(b) < 0 },
}

var ratType = optest.Must(element.Register(fractions))

// cellRat is a fraction as a notebook cell would declare and register it.
type cellRat struct{ R *big.Rat }

func onCells(f func(a, b *big.Rat) *big.Rat) func(a, b any) any {
	return func(a, b any) any { return cellRat{f(a.(cellRat).R, b.(cellRat).R)} }
}

var cellRatType = optest.Must(element.RegisterFuncs(element.Funcs{
	Zero: func() any { return cellRat{fractions.Zero()} },
	One:  func() any { return cellRat{fractions.One()} },
	Add:  onCells(fractions.Add), Sub: onCells(fractions.Sub), Mul: onCells(fractions.Mul), Div: onCells(fractions.Div),
	FromFloat: func(x float64) any { return cellRat{fractions.FromFloat(x)} },
	ToFloat:   func(x any) float64 { return fractions.ToFloat(x.(cellRat).R) },
	Less:      func(a, b any) bool { return fractions.Less(a.(cellRat).R, b.(cellRat).R) },
}))

var dualType = optest.Must(element.Register(element.Arithmetic[dual.Number]{
	Zero: func() dual.Number { return dual.Number{} },
	One:  func() dual.Number { return dual.Number{Real: 1} },
	Add:  dual.Add, Sub: dual.Sub, Mul: dual.Mul, Tanh: dual.Tanh,
	Div:       func(a, b dual.Number) dual.Number { return dual.Mul(a, dual.Inv(b)) },
	FromFloat: func(x float64) dual.Number { return dual.Number{Real: x} },
	ToFloat:   func(x dual.Number) float64 { return x.Real },
	Less:      func(a, b dual.Number) bool { return a.Real < b.Real },
	Sigmoid: func(x dual.Number) dual.Number {
		return dual.Inv(dual.Add(dual.Number{Real: 1}, dual.Exp(dual.Scale(-1, x))))
	},
}))

// maxPlus adds by taking the larger and multiplies by adding, so its zero is -Inf and its one is 0.
type maxPlus float64

var never = maxPlus(math.Inf(-1))

var maxPlusType = optest.Must(element.Register(element.Arithmetic[maxPlus]{
	Zero:      func() maxPlus { return never },
	One:       func() maxPlus { return 0 },
	Add:       func(a, b maxPlus) maxPlus { return max(a, b) },
	Mul:       func(a, b maxPlus) maxPlus { return a + b },
	FromFloat: func(x float64) maxPlus { return maxPlus(x) },
}))

// parity has only the required funcs.
type parity bool

var parityType = optest.Must(element.Register(element.Arithmetic[parity]{
	Zero: func() parity { return false },
	Add:  func(a, b parity) parity { return a != b },
	Mul:  func(a, b parity) parity { return a && b },
}))

func of[T any](elems []T, shape ...int) nn.Value {
	return optest.Must(device.FromSlice(elems, shape...))
}

func elems[T any](v nn.Value) []T { return optest.Must(element.Slice[T](v)) }

func as(dt tensor.Dtype, v nn.Value) nn.Value {
	return graph.Value(optest.Must(optest.Must(array.Of(v)).Convert(dt)))
}

// whole returns small whole numbers, none negative, which every type holds exactly.
func whole(seed uint64, shape ...int) nn.Value {
	v := optest.Random(seed, shape...)
	for i, x := range v.Float64s() {
		v.Float64s()[i] = math.Mod(math.Round(math.Abs(x)*3), 3)
	}
	return v
}

// formula returns outputs, of which the first is a cost.
type formula func(in []*nn.Node) []*nn.Node

// runner returns a formula's outputs and then, if asked, the gradient of each input.
type runner func(f formula, gradients bool, inputs ...nn.Value) ([]nn.Value, error)

func onPlan(f formula, gradients bool, inputs ...nn.Value) ([]nn.Value, error) {
	return optest.Must(nn.NewModel(nn.Chain())).Program(nn.Evaluation, func(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) {
		outputs := f(in)
		if !gradients {
			return outputs, nil
		}
		grads, err := s.Grad(outputs[0], in...)
		return append(outputs, grads...), err
	}).Run(nil, inputs...)
}

func onTape(f formula, gradients bool, inputs ...nn.Value) (values []nn.Value, err error) {
	defer fail.Recover(&err)
	g, in := gorgonia.NewGraph(), make([]*nn.Node, len(inputs))
	for i, v := range inputs {
		in[i] = gorgonia.NewTensor(g, v.Dtype(), len(v.Shape()), gorgonia.WithShape(v.Shape()...), gorgonia.WithName(string(rune('a'+i))))
		fail.Check(gorgonia.Let(in[i], v))
	}
	outputs := f(in)
	if gradients {
		fail.Must(op.Grad(outputs[0], in...))
	}
	machine := gorgonia.NewTapeMachine(g)
	for range 2 { // the second run finds what the first left behind
		fail.Check(machine.RunAll())
		machine.Reset()
	}
	for _, n := range outputs {
		values = append(values, n.Value())
	}
	for _, n := range in {
		if gradients {
			values = append(values, fail.Must(n.Grad()))
		}
	}
	return values, machine.Close()
}

func bothWays(t *testing.T, test func(t *testing.T, run runner)) {
	t.Run("plan", func(t *testing.T) { test(t, onPlan) })
	t.Run("tape", func(t *testing.T) { test(t, onTape) })
}

package op_test

import (
	"math"
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/formula"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/op"
)

// gradientOf maps the operands of f, and then the gradient of its result, to the gradient of the first.
// The results of f and that last input follow, as gorgonia.Grad refuses an input that no result depends on.
func gradientOf(f optest.Func) optest.Func {
	return func(in nodes) (nodes, error) {
		operands, seed := in[:len(in)-1], in[len(in)-1:]
		out, err := f(operands)
		if err != nil {
			return nil, err
		}
		return slices.Concat(ops.Gradients(out[:1], seed, operands[:1]), out, seed), nil
	}
}

// inDomain returns points on both sides of every kink, less those where f is not finite.
func inDomain(t *testing.T, f optest.Func) *tensor.Dense {
	points := []float64{-3.4, -2.4, -0.6, -0.1, 0.1, 0.45, 0.9, 1.7, 3.2}
	out, err := optest.Must(nn.NewNetworkModel(f, nn.Float64())).Run(nil, vector(points...))
	optest.NoError(t, err)
	var kept []float64
	for i, y := range optest.Floats(out[0]) {
		if !math.IsNaN(y) && !math.IsInf(y, 0) {
			kept = append(kept, points[i])
		}
	}
	return vector(kept...)
}

func TestEveryFunctionHasThreeDerivatives(t *testing.T) {
	for fn := range kernel.Function(len(formula.Functions)) {
		t.Run(fn.String(), func(t *testing.T) {
			f := unary(func(x *nn.Node) (*nn.Node, error) { return ops.Map(kernel.NewFormula(fn, 0.25, 0.75), x), nil })
			x := inDomain(t, f)
			inputs := []nn.Value{x}
			for order := range uint64(3) {
				optest.Check(t, f, inputs...)
				f, inputs = gradientOf(f), append(inputs, optest.Random(order, x.Shape()...))
			}
		})
	}
}

func TestEveryOperatorHasTwoDerivatives(t *testing.T) {
	for fn := range kernel.Operator(len(formula.Operators)) {
		a, b := optest.Random(1, 2, 3), vector(0.7, -1.3, 2)
		if fn == kernel.Power {
			a = optest.Of([]float64{0.3, 0.9, 1, 1.6, 2, 3.1}, 2, 3)
		}
		f := binary(func(a, b *nn.Node) (*nn.Node, error) { return ops.Binary(fn, a, b), nil })
		optest.Check(t, f, a, b)
		optest.Check(t, gradientOf(f), a, b, optest.Random(2, 2, 3))
	}
}

// The product absorbs the activation, and the gradient reads its result.
func TestSecondDerivativeThroughAnEpilogue(t *testing.T) {
	layer := func(in nodes) (nodes, error) { return optest.One(op.Tanh(nn.Must(op.Linear(in[0], in[1], nil)))) }
	optest.Check(t, gradientOf(layer), optest.Random(1, 2, 3), optest.Random(2, 3, 4), optest.Random(3, 2, 4))
}

// Far from 0 an exponential overflows, in a branch that is not taken or under a division.
func TestSecondDerivativesVanishFarOut(t *testing.T) {
	ones, far := vector(1, 1), vector(-1000, 1000)
	for _, f := range []optest.Func{
		unary(op.Tanh), unary(op.Sigmoid), with(op.ELU, 1), unary(op.GELU), unary(op.SiLU), unary(op.Softplus),
	} {
		wantExactly(t, gradientOf(gradientOf(f)), vector(0, 0), nil, nil, far, ones, ones)
	}
}

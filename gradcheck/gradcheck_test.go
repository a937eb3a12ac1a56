package gradcheck_test

import (
	"fmt"
	"math"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/gradcheck"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/op"
)

func sine(slope func(i int, x float64) float64) op.Custom {
	return op.Custom{
		Dtype: tensor.Float64,
		Forward: func(out *tensor.Dense, in []*tensor.Dense) error {
			for i, x := range in[0].Float64s() {
				out.Float64s()[i] = math.Sin(x)
			}
			return nil
		},
		Backward: func(grads, in []*tensor.Dense, _, outGrad *tensor.Dense) error {
			for i, x := range in[0].Float64s() {
				grads[0].Float64s()[i] = outGrad.Float64s()[i] * slope(i, x)
			}
			return nil
		},
	}
}

func TestOneElementOffByAPercentIsFound(t *testing.T) {
	for wrong := range 30 {
		f := sine(func(i int, x float64) float64 {
			if i == wrong {
				return math.Cos(x) + 0.01
			}
			return math.Cos(x)
		})
		layer := func() nn.Layer {
			return nn.Chain(layers.NewDense(4, 6), layers.Func("Sine", func(x *nn.Node) (*nn.Node, error) { return f.Apply(x) }))
		}
		optest.WantError(t, gradcheck.Op(f.Apply, optest.Random(1, 5, 6)), "input 0", "finite differences")
		optest.WantError(t, gradcheck.Layer(layer, optest.Random(1, 5, 4)), "finite differences")
	}
}

func TestOpWrittenForFloat64ServesAFloat32Model(t *testing.T) {
	f := sine(func(_ int, x float64) float64 { return math.Cos(x) })
	model := optest.Must(nn.NewModel(nn.Chain()))
	got := optest.Must(model.Program(nn.Evaluation, func(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) {
		y := nn.Must(f.Apply(in[0]))
		grads, err := s.Grad(nn.Must(op.Sum(y)), in[0])
		return []*nn.Node{nn.Must(op.Concat(0, y, grads[0]))}, err
	}).Run(nil, tensor.New(tensor.WithBacking([]float32{1, 2}))))
	optest.Close(t, "sines and cosines", got[0], optest.Of([]float64{math.Sin(1), math.Sin(2), math.Cos(1), math.Cos(2)}, 4), 1e-6)
}

func ExampleOp() {
	x := tensor.New(tensor.WithShape(3), tensor.WithBacking([]float64{-1, 0.5, 2}))
	right := sine(func(_ int, x float64) float64 { return math.Cos(x) })
	wrong := sine(func(_ int, x float64) float64 { return -math.Cos(x) })
	fmt.Println(gradcheck.Op(right.Apply, x) == nil, gradcheck.Op(wrong.Apply, x) == nil)
	// Output: true false
}

package train_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"gorgonia.org/gorgonia"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/onehot"
	"github.com/nn/nn/op"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

// distance is finite where the output is the target, but its gradient is not.
func distance(output, target *nn.Node) (*nn.Node, error) {
	difference := nn.Must(op.Sub(output, target))
	return op.Sum(nn.Must(op.Sqrt(nn.Must(op.Mul(difference, difference)))))
}

func TestAGradientThatIsNotFiniteChangesNothing(t *testing.T) {
	x, y := optest.Must(onehot.FromIndices([]int{0, 2}, 3)), optest.Random32(1, 2, 2)
	for name, build := range map[string]func() gorgonia.Solver{
		"Adam":  func() gorgonia.Solver { return solver.NewAdam(0.1) },
		"lazy":  func() gorgonia.Solver { return solver.NewLazyAdam(0.1) },
		"stock": func() gorgonia.Solver { return gorgonia.NewMomentum(gorgonia.WithLearnRate(0.1)) },
	} {
		for _, d := range optest.Devices() {
			for _, option := range []train.Option{train.Accumulate(1), train.Accumulate(2), train.Clip(1)} {
				run := func(poison bool) []float64 {
					model := optest.Must(nn.NewModel(nn.Chain(layers.NewDense(3, 2), layers.NewDense(2, 2)), nn.Seed(1), nn.On(d)))
					model.Params()[0].Param.Frozen = name != "lazy"
					trainer := train.New(model, distance, build(), option)
					for step := 1; step <= 4; step++ {
						if poison {
							_, err := trainer.Step(x, optest.Must(model.Predict(x)))
							first := map[bool]string{true: "0.weight", false: "0.bias"}[name == "lazy"]
							if optest.WantError(t, err, fmt.Sprint("step ", step), "gradient of "+first); !errors.Is(err, nn.ErrNotFinite) {
								t.Fatalf("%v is not ErrNotFinite", err)
							}
						}
						optest.Must(trainer.Step(x, y))
					}
					return weightsOf(model)
				}
				if got, want := run(true), run(false); !slices.Equal(got, want) {
					t.Fatalf("%s on %v: after refused steps the weights are %v, want %v", name, d, got, want)
				}
			}
		}
	}
}

package solver_test

import (
	"fmt"
	"math"
	"testing"

	"gorgonia.org/gorgonia"

	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/solver"
)

// The conformance cases compare each rule with PyTorch. These tests cover plain Gorgonia programs.

// stockProgram minimises Σ(a+b)² + c with stock ops alone, which give a and b one gradient
// tensor and c the global constant 1.
func stockProgram(t *testing.T, s gorgonia.Solver, steps int, options ...gorgonia.VMOpt) (a, b, c float64) {
	g := gorgonia.NewGraph()
	vector := func(name string, v float64) *gorgonia.Node {
		return gorgonia.NewVector(g, gorgonia.Float64, gorgonia.WithName(name), gorgonia.WithShape(2), gorgonia.WithValue(optest.Of([]float64{v, v}, 2)))
	}
	params := gorgonia.Nodes{vector("a", 1), vector("b", 3), gorgonia.NewScalar(g, gorgonia.Float64, gorgonia.WithName("c"), gorgonia.WithValue(0.0))}
	squares := gorgonia.Must(gorgonia.Square(gorgonia.Must(gorgonia.Add(params[0], params[1]))))
	optest.Must(gorgonia.Grad(gorgonia.Must(gorgonia.Add(gorgonia.Must(gorgonia.Sum(squares)), params[2])), params...))
	if options != nil {
		options = append(options, gorgonia.BindDualValues(params...))
	}
	machine := gorgonia.NewTapeMachine(g, options...)
	for range steps {
		optest.NoError(t, machine.RunAll())
		optest.NoError(t, s.Step(gorgonia.NodesToValueGrads(params)))
		machine.Reset()
	}
	return optest.Floats(params[0].Value())[0], optest.Floats(params[1].Value())[0], optest.Floats(params[2].Value())[0]
}

func TestPlainGorgoniaProgram(t *testing.T) {
	for name, options := range map[string][]gorgonia.VMOpt{"plain": nil, "dual values": {}} {
		if a, b, c := stockProgram(t, solver.NewSGD(0.125), 2, options...); a != -0.5 || b != 1.5 || c != -0.25 {
			t.Errorf("%s: got %v, %v, %v; want -0.5, 1.5, -0.25", name, a, b, c)
		}
	}
	for _, s := range []*solver.Solver{
		solver.NewSGD(0.02, solver.Momentum(0.8), solver.Nesterov()), solver.NewAdam(0.05), solver.NewAdamW(0.05), solver.NewRMSProp(0.02),
	} {
		if a, b, c := stockProgram(t, s, 200); math.Abs(a+b) > 0.1 || c > -1 {
			t.Errorf("%v ended at %v, %v, %v", s, a, b, c)
		}
	}
}

type pair struct{ weight, grad gorgonia.Value }

func (p pair) Value() gorgonia.Value         { return p.weight }
func (p pair) Grad() (gorgonia.Value, error) { return p.grad, nil }

func pairs(sizes ...int) (all []gorgonia.ValueGrad) {
	for _, n := range sizes {
		all = append(all, pair{optest.Random32(1, n), optest.Random32(2, n)})
	}
	return all
}

func TestBadSettingsAndParameters(t *testing.T) {
	for cause, s := range map[string]*solver.Solver{
		"learning rate is -1":   solver.NewSGD(-1),
		"learning rate is NaN":  solver.NewAdam(math.NaN()),
		"needs solver.Momentum": solver.NewSGD(1, solver.Nesterov()),
		"beta2 is 1":            solver.NewAdam(1, solver.Betas(0.9, 1)),
		"weight decay is -2":    solver.NewRMSProp(1, solver.WeightDecay(-2)),
	} {
		optest.WantError(t, s.Step(pairs(3)), s.String(), cause)
	}
	adam := solver.NewAdam(1)
	optest.NoError(t, adam.Step(pairs(3, 4)))
	optest.WantError(t, adam.Step(pairs(3)), "got 1 parameters", "had 2")
	changed := pairs(3, 5)
	optest.WantError(t, adam.Step(changed), "parameter 1", "[5]", "[4]")
	optest.Close(t, "the first weight after a refused step", changed[0].Value(), optest.Random32(1, 3), 0)
	optest.WantError(t, solver.NewSGD(1).Step([]gorgonia.ValueGrad{pair{optest.Random32(1, 3), nil}}), "parameter 0", "nil")
}

func ExampleNewAdam() {
	g := gorgonia.NewGraph()
	w := gorgonia.NewScalar(g, gorgonia.Float64, gorgonia.WithName("w"), gorgonia.WithValue(1.0))
	_, _ = gorgonia.Grad(gorgonia.Must(gorgonia.Square(w)), w)
	_ = gorgonia.NewTapeMachine(g).RunAll()
	_ = solver.NewAdam(0.25).Step([]gorgonia.ValueGrad{w})
	fmt.Printf("%.2f\n", w.Value().Data())
	// Output: 0.75
}

package solver_test

import (
	"bytes"
	"log"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gorgonia.org/gorgonia"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/op"
	"github.com/nn/nn/solver"
)

// ramp is a weight that starts at 1, and whose gradient is always 1.
type ramp struct {
	W         *nn.Param
	objective *nn.Objective
}

func (r *ramp) Params() []nn.NamedParam { return []nn.NamedParam{{Name: "w", Param: r.W}} }

func (r *ramp) Forward(s *nn.Scope, x *nn.Node) (*nn.Node, error) {
	return op.Sum(nn.Must(op.Mul(s.Param(r.W), x)))
}

func newRamp() *ramp {
	r := &ramp{W: nn.NewParam(nn.Constant(1), 1)}
	model := optest.Must(nn.NewModel(r, nn.Float64()))
	r.objective = optest.Must(model.Objective(func(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) { return s.Forward(in...) }))
	return r
}

// step returns how far the weight fell.
func (r *ramp) step(s *solver.Solver) float64 {
	before := optest.Floats(optest.Must(r.W.Value()))[0]
	optest.Must(r.objective.Step(s, optest.Of([]float64{1}, 1)))
	return before - optest.Floats(optest.Must(r.W.Value()))[0]
}

func wantStep(t *testing.T, what string, got, want float64) {
	t.Helper()
	optest.Close(t, what, optest.Of([]float64{got}), optest.Of([]float64{want}), 1e-7)
}

func TestGroupsInheritWhatTheyDoNotSet(t *testing.T) {
	for _, c := range []struct {
		options []solver.GroupOption
		want    float64
	}{
		{nil, 0.5 * 3},
		{[]solver.GroupOption{solver.RateFactor(0.25)}, 0.125 * 3},
		{[]solver.GroupOption{solver.WeightDecay(0)}, 0.5},
		{[]solver.GroupOption{solver.WeightDecay(4), solver.RateFactor(2)}, 5},
		{[]solver.GroupOption{solver.RateFactor(0)}, 0},
	} {
		for _, s := range []*solver.Solver{solver.NewSGD(9, solver.WeightDecay(2)), solver.NewAdamW(9, solver.WeightDecay(2))} {
			r := newRamp()
			optest.NoError(t, s.AddGroup(r.Params(), c.options...))
			s.SetRate(0.5)
			wantStep(t, s.String(), r.step(s), c.want)
		}
	}
	optest.WantError(t, solver.NewSGD(1).AddGroup(newRamp().Params(), solver.RateFactor(-1)), "rate factor is -1")
	optest.WantError(t, solver.NewSGD(1).AddGroup(nil), "no parameters")
}

func TestNodeGroup(t *testing.T) {
	g, sgd := gorgonia.NewGraph(), solver.NewSGD(0.5, solver.WeightDecay(2))
	w := gorgonia.NewScalar(g, gorgonia.Float64, gorgonia.WithName("w"), gorgonia.WithValue(1.0))
	optest.Must(gorgonia.Grad(gorgonia.Must(gorgonia.Square(w)), w))
	optest.NoError(t, gorgonia.NewTapeMachine(g).RunAll())
	optest.NoError(t, sgd.AddNodeGroup(gorgonia.Nodes{w}, solver.RateFactor(0.25)))
	optest.NoError(t, sgd.Step([]gorgonia.ValueGrad{w}))
	wantStep(t, "the step", 1-optest.Floats(w.Value())[0], 0.5)
}

func withRate(s *solver.Solver, rate float64) *solver.Solver {
	s.SetRate(rate)
	return s
}

// saved returns a checkpoint after one step of s, and then a change of its rate to later.
func saved(t *testing.T, s *solver.Solver, later float64) string {
	path, r := filepath.Join(t.TempDir(), "checkpoint"), newRamp()
	r.step(s)
	optest.NoError(t, r.objective.SaveCheckpoint(path, withRate(s, later), nil))
	return path
}

func resumed(t *testing.T, path string, s *solver.Solver) *ramp {
	t.Helper()
	r := newRamp()
	optest.NoError(t, r.objective.LoadCheckpoint(path, s, nil))
	return r
}

func TestResumeHonoursTheProgram(t *testing.T) {
	sgd, momentum := solver.NewSGD, solver.Momentum
	for name, c := range map[string]struct {
		first, second *solver.Solver // the first ends with a rate of 2
		want          float64
	}{
		"the same rate":        {sgd(8), sgd(8), 2},
		"a lower rate":         {sgd(8), sgd(1), 1},
		"a higher rate":        {sgd(8), sgd(16), 16},
		"a new SetRate":        {sgd(8), withRate(sgd(8), 3), 3},
		"the same SetRate":     {withRate(sgd(8), 4), withRate(sgd(8), 4), 2},
		"constructed as set":   {withRate(sgd(8), 4), sgd(4), 4},
		"other momentum":       {sgd(8, momentum(0.9)), sgd(8, momentum(0.5)), 2 * 1.5},
		"momentum added":       {sgd(8), sgd(8, momentum(0.5)), 2},
		"momentum taken away":  {sgd(8, momentum(0.9)), sgd(8), 2},
		"weight decay added":   {sgd(8), sgd(8, solver.WeightDecay(1)), 2 * (1 - 7)},
		"other betas and rate": {solver.NewAdam(8), solver.NewAdam(3, solver.Betas(0.5, 0.999)), 3 * 0.55 / 0.75},
	} {
		wantStep(t, name, resumed(t, saved(t, c.first, 2), c.second).step(c.second), c.want)
	}
	path := saved(t, solver.NewAdam(1), 1)
	for _, other := range []*solver.Solver{solver.NewAdamW(1), solver.NewLazyAdam(1), solver.NewRMSProp(1), sgd(1)} {
		optest.WantError(t, newRamp().objective.LoadCheckpoint(path, other, nil), "state of Adam,", other.String())
	}
}

func TestRateOverSeveralResumes(t *testing.T) {
	path, second := saved(t, solver.NewSGD(8), 2), solver.NewSGD(1)
	r := resumed(t, path, second)
	r.step(second)
	optest.NoError(t, r.objective.SaveCheckpoint(path, withRate(second, 0.5), nil))

	third := solver.NewSGD(1)
	r = resumed(t, path, third)
	wantStep(t, "the changed program, run again", r.step(third), 0.5)
	r.step(withRate(third, 0.25))
	optest.NoError(t, r.objective.LoadCheckpoint(path, third, nil))
	wantStep(t, "after rolling back", r.step(third), 0.5)
	optest.NoError(t, r.objective.LoadCheckpoint(path, withRate(third, 1), nil))
	wantStep(t, "set between two fits", r.step(third), 1)
}

func TestRateOfAFileThatLacksTheGivenOne(t *testing.T) {
	var logged strings.Builder
	defer log.SetOutput(log.Writer())
	log.SetOutput(&logged)
	path := saved(t, solver.NewSGD(8), 2)
	optest.NoError(t, os.WriteFile(path, bytes.Replace(optest.Must(os.ReadFile(path)), []byte("Given"), []byte("Other"), 1), 0o600))
	for _, c := range []struct {
		rate, scheduled, want float64
		lines                 int
	}{{2, 0, 2, 0}, {8, 0, 2, 1}, {1, 0, 1, 1}, {8, 5, 5, 0}} {
		logged.Reset()
		s := solver.NewSGD(c.rate)
		r := resumed(t, path, s)
		if c.scheduled != 0 {
			s.SetRate(c.scheduled)
		}
		if got := r.step(s) + r.step(s); got != 2*c.want || strings.Count(logged.String(), "learning rate") != c.lines {
			t.Errorf("%+v: two steps went %v, and logged %q", c, got, logged.String())
		}
	}
}

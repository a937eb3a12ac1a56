package op_test

import (
	"math"
	"path/filepath"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/op"
	"github.com/nn/nn/solver"
)

type sampler func(x, key *nn.Node) (*nn.Node, error)

// drawer returns a function that gives the next run's numbers, from two keys.
func drawer(draw sampler, x nn.Value, options ...nn.Option) func() (first, second []float64) {
	model := optest.Must(nn.NewModel(nn.Chain(), append([]nn.Option{nn.Seed(1)}, options...)...))
	program := model.Program(nn.Training, func(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) {
		return []*nn.Node{nn.Must(draw(in[0], s.Key())), nn.Must(draw(in[0], s.Key()))}, nil
	})
	return func() (_, _ []float64) {
		out := optest.Must(program.Run(nil, x))
		return optest.Must(nn.Float64s(out[0])), optest.Must(nn.Float64s(out[1]))
	}
}

func TestDrawsFollowTheirDistributions(t *testing.T) {
	const n = 20_001
	for _, x := range []nn.Value{optest.Random32(1, n), optest.Random(1, n)} {
		for name, c := range map[string]struct {
			draw sampler
			cdf  func(float64) float64
		}{"uniform": {op.RandLike, distuv.UnitUniform.CDF}, "normal": {op.RandnLike, distuv.UnitNormal.CDF}} {
			next := drawer(c.draw, x)
			first, second := next()
			later, _ := next()
			for _, r := range []float64{stat.Correlation(first, second, nil), stat.Correlation(first, later, nil),
				stat.Correlation(first[1:], first[:n-1], nil), stat.Correlation(first[:n/2], first[n/2+1:], nil)} {
				if !(math.Abs(r) < 4/math.Sqrt(n/2)) {
					t.Errorf("%s %v: draws that should be independent have correlation %v", name, x.Dtype(), r)
				}
			}
			for i, v := range slices.Sorted(slices.Values(first)) { // Kolmogorov and Smirnov's test, at a level of 0.001
				if gap := math.Abs(c.cdf(v) - float64(i)/n); !(gap < 1.95/math.Sqrt(n)) {
					t.Fatalf("%s %v: the share below %v is off by %v", name, x.Dtype(), v, gap)
				}
			}
		}
	}
}

func TestAKeyStaysItselfUnderAnotherName(t *testing.T) {
	x := optest.Random(1, 8)
	first, second := drawer(op.RandLike, x)()
	a, b := drawer(func(x, key *nn.Node) (*nn.Node, error) {
		return op.Of(x).RandLike(op.Of(key).Identity().StopGradient()).Node()
	}, x)()
	if !slices.Equal(a, first) || !slices.Equal(b, second) {
		t.Errorf("the keys draw %v and %v, want %v and %v", a, b, first, second)
	}
}

func TestAKeyComputedFromAnotherIsRefused(t *testing.T) {
	program := optest.Must(nn.NewModel(nn.Chain())).Program(nn.Training, func(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) {
		y, err := op.Of(in[0]).RandLike(op.Of(s.Key()).Stack(0, s.Key()).Select(0, 1)).Node()
		return []*nn.Node{y}, err
	})
	_, err := program.Run(nil, optest.Random32(1, 8))
	optest.WantError(t, err, "rand", "key is computed", "Scope.Key")
}

func TestDiscreteDrawsHaveTheirProbabilities(t *testing.T) {
	const n = 20_000
	want := []float64{0, 0.1, 0.3, 0.6}
	var logits []float32
	for _, p := range want {
		logits = append(logits, 100+float32(math.Log(p)))
	}
	classes, _ := drawer(op.Categorical, optest.Of(slices.Repeat(logits, n), n, 4))()
	flips, _ := drawer(op.Bernoulli, optest.Of(slices.Repeat(want, n), n, 4))()
	drawn, heads := make([]float64, 4), make([]float64, 4)
	for i, flip := range flips {
		drawn[int(classes[i/4])] += 0.25 / n
		heads[i%4] += flip / n
	}
	for i, p := range want {
		if bound := 4 * math.Sqrt(p*(1-p)/n); math.Abs(drawn[i]-p) > bound || math.Abs(heads[i]-p) > bound {
			t.Errorf("probability %v came up %v of the time as a class, and %v as a flip", p, drawn[i], heads[i])
		}
	}
}

func TestDiscreteDrawsRefuseWhatIsNoDistribution(t *testing.T) {
	for _, c := range []struct {
		draw sampler
		from []float64
		text string
	}{
		{op.Bernoulli, []float64{0.5, 1.5}, "1.5"},
		{op.Categorical, []float64{0, math.NaN()}, "row 0 of the logits holds NaN"},
		{op.Categorical, []float64{0, math.Inf(1)}, "row 0 of the logits holds +Inf"},
		{op.Categorical, []float64{math.Inf(-1), math.Inf(-1)}, "row 0 of the logits is all -Inf"},
	} {
		for _, d := range optest.Devices() {
			model := optest.Must(nn.NewModel(nn.Chain(), nn.On(d)))
			_, err := model.Program(nn.Training, func(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) {
				return []*nn.Node{nn.Must(c.draw(in[0], s.Key()))}, nil
			}).Run(nil, optest.Of(c.from, 2))
			optest.WantError(t, err, c.text)
		}
	}
}

func TestTheSeedFixesDrawsOnEveryDevice(t *testing.T) {
	for _, x := range []*tensor.Dense{optest.Of(slices.Repeat([]float32{0.25, 0.5}, 150), 100, 3), optest.Of([]float64{0.5}, 1, 1)} {
		for name, c := range map[string]struct {
			draw      sampler
			tolerance float64
		}{"uniform": {op.RandLike, 0}, "normal": {op.RandnLike, 1e-5}, "bernoulli": {op.Bernoulli, 0}, "categorical": {op.Categorical, 0}} {
			want, _ := drawer(c.draw, x)()
			for _, d := range optest.Devices() {
				got, _ := drawer(c.draw, x, nn.On(d))()
				optest.Close(t, name, optest.Of(got, len(got)), optest.Of(want, len(want)), c.tolerance)
			}
			if other, _ := drawer(c.draw, x, nn.Seed(2))(); len(want) > 1 && slices.Equal(other, want) {
				t.Errorf("%s: another seed gives the same numbers", name)
			}
		}
	}
}

func TestDrawsResumeFromACheckpoint(t *testing.T) {
	x, path := optest.Random32(1, 3, 2), filepath.Join(t.TempDir(), "checkpoint")
	build := func(seed int64) (*nn.Objective, *solver.Solver) {
		model := optest.Must(nn.NewModel(layers.NewDense(2, 2), nn.Seed(seed)))
		return optest.Must(model.Objective(func(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) {
			y := op.Of(optest.Must(s.Forward(in...))[0])
			return []*nn.Node{nn.Must(y.Mul(y.RandnLike(s.Key())).Sum().Node())}, nil
		})), solver.NewSGD(0.1)
	}
	first, sgd := build(1)
	optest.Must(first.Step(sgd, x))
	optest.NoError(t, first.SaveCheckpoint(path, sgd, nil))
	resumed, other := build(2)
	optest.NoError(t, resumed.LoadCheckpoint(path, other, nil))
	if got, want := optest.Must(resumed.Step(other, x)).Cost, optest.Must(first.Step(sgd, x)).Cost; got != want {
		t.Fatalf("the resumed step costs %v, want %v", got, want)
	}
}

func BenchmarkRandom(b *testing.B) {
	x := optest.Of(slices.Repeat([]float32{0.5}, 100_000), 1000, 100)
	for name, draw := range map[string]sampler{"uniform": op.RandLike, "normal": op.RandnLike, "bernoulli": op.Bernoulli, "categorical": op.Categorical} {
		program := optest.Must(nn.NewModel(nn.Chain())).Program(nn.Training, func(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) {
			return []*nn.Node{nn.Must(draw(in[0], s.Key()))}, nil
		})
		dst := optest.Must(program.Run(nil, x))
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				optest.Must(program.Run(dst, x))
			}
		})
	}
}

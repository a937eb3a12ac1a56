package nn_test

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/optest"
)

func initialised(init nn.Init, shape ...int) ([]float64, error) {
	p := nn.NewParam(init, shape...)
	if _, err := nn.NewModel(&block{Gains: []*nn.Param{p}}, nn.Seed(1), nn.Float64()); err != nil {
		return nil, err
	}
	return optest.Floats(optest.Must(p.Value())), nil
}

func TestInitialisersHaveTheirSpread(t *testing.T) {
	const in, out = 40 * 9, 100 * 9
	for name, c := range map[string]struct {
		init            nn.Init
		variance, bound float64
	}{
		"Glorot uniform": {nn.GlorotUniform(), 2.0 / (in + out), math.Sqrt(6.0 / (in + out))},
		"Glorot normal":  {nn.GlorotNormal(), 2.0 / (in + out), 1},
		"He uniform":     {nn.HeUniform(), 2.0 / in, math.Sqrt(6.0 / in)},
		"He normal":      {nn.HeNormal(), 2.0 / in, 1},
		"truncated":      {nn.TruncatedNormal(3), 9 * 0.7737, 6},
	} {
		values := optest.Must(initialised(c.init, 100, 40, 3, 3))
		if got := stat.Variance(values, nil); math.Abs(got/c.variance-1) > 0.03 || slices.Max(values) > c.bound {
			t.Errorf("%s: variance %v and maximum %v, want %v and at most %v", name, got, slices.Max(values), c.variance, c.bound)
		}
	}
	_, err := initialised(nn.HeNormal(), 5)
	optest.WantError(t, err, "gains.0", "[5]")
}

func TestOrthogonal(t *testing.T) {
	wide := mat.NewDense(2, 6, optest.Must(initialised(nn.Orthogonal(3), 2, 3, 2)))
	tall := mat.NewDense(5, 2, optest.Must(initialised(nn.Orthogonal(3), 5, 2)))
	for _, rows := range []mat.Matrix{wide, tall.T()} {
		var gram mat.Dense
		gram.Mul(rows, rows.T())
		optest.Close(t, "the Gram matrix", optest.Of(gram.RawMatrix().Data, 2, 2), optest.Of([]float64{9, 0, 0, 9}, 2, 2), 1e-14)
	}
}

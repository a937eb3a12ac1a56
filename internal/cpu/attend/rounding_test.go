package attend

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/kernel"
)

// distance is the norm of got - want, over that of want plus a little for each element.
func distance(got, want kernel.Buffer) float64 {
	difference, size := 0.0, 1e-30+0.01*float64(want.Len)
	for i, x := range kernel.Elems[float32](want) {
		d := float64(kernel.Elems[float32](got)[i] - x)
		difference, size = difference+d*d, size+float64(x*x)
	}
	return math.Sqrt(difference / size)
}

func TestRoundedPassesStayNearTheDefinition(t *testing.T) {
	r := rand.New(rand.NewPCG(7, 8))
	for trials := 0; trials < 30; {
		c := randomTrial(r)
		c.Depth, c.Scale = c.Depth+31, 1/math.Sqrt(float64(c.Depth+31))
		if c.Queries < 32 || c.Keys < 64 || testing.Short() && c.Batch*c.Heads > 2 {
			continue
		}
		trials++
		want, wantBias := randomPasses[float32](c, func() float64 { return 0 })
		byDefinition[float32](want, wantBias, c.extent)
		for path := range isa.MixedPaths {
			got, gotBias := randomPasses[float32](c, math.NaN)
			got.MayRound = true
			Forward[float32](kernel.Attend{Attention: got.Attention}, c.extent)
			Backward[float32](got, c.extent)
			if c.BiasStrides[3] != 0 {
				BiasGrad[float32](kernel.AttendBiasGrad{Attention: got.Attention, DY: got.DY, DBias: gotBias}, c.extent)
			}
			for name, d := range map[string]float64{"y": distance(got.Y, want.Y), "dbias": distance(gotBias, wantBias),
				"dq": distance(got.DIn.Q, want.DIn.Q), "dk": distance(got.DIn.K, want.DIn.K), "dv": distance(got.DIn.V, want.DIn.V)} {
				if !(d < 0.02) {
					t.Errorf("%s, %+v: %s is %g from the definition", path, c, name, d)
				}
			}
		}
	}
}

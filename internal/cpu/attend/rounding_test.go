package attend

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/kernel"
)

// distance is the norm of got - want, over that of want plus slack for each element.
func distance(got, want kernel.Buffer, slack float64) float64 {
	difference, size := 0.0, 1e-30+slack*float64(want.Len)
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
			for name, d := range map[string]float64{"y": distance(got.Y, want.Y, 0.01), "dbias": distance(gotBias, wantBias, 0.01),
				"dq": distance(got.DIn.Q, want.DIn.Q, 0.01), "dk": distance(got.DIn.K, want.DIn.K, 0.01),
				"dv": distance(got.DIn.V, want.DIn.V, 0.01)} {
				if !(d < 0.02) {
					t.Errorf("%s, %+v: %s is %g from the definition", path, c, name, d)
				}
			}
		}
	}
}

// Where one key has nearly all the weight, the gradients of the scores are small differences of large sums.
func TestRoundedGradientsSurviveADominantKey(t *testing.T) {
	for _, s := range []struct {
		queries, keys, depth, valueDepth, dominant int
		rate                                       float64
	}{{256, 256, 64, 64, 0, 0}, {64, 64, 32, 32, 5, 0}, {70, 140, 33, 65, 139, 0}, {128, 128, 64, 24, 0, 0}, {128, 256, 64, 64, 200, 0.1}} {
		c := trial{extents: []Extent{{Length: s.keys}}, AttentionGeometry: kernel.AttentionGeometry{Batch: 1, Heads: 1, Groups: 1,
			Queries: s.queries, Keys: s.keys, Depth: s.depth, ValueDepth: s.valueDepth, Scale: 0.125, Rate: s.rate}}
		passes := func() kernel.AttendGrad {
			k, _ := randomPasses[float32](c, func() float64 { return 0 })
			for i := range s.queries {
				kernel.Elems[float32](k.In.Q)[i*s.depth] = 4
			}
			kernel.Elems[float32](k.In.K)[s.dominant*s.depth] = 28
			return k
		}
		want := passes()
		byDefinition[float32](want, kernel.Buffer{}, c.extent)
		for path := range isa.MixedPaths {
			got := passes()
			got.MayRound = true
			Forward[float32](kernel.Attend{Attention: got.Attention}, c.extent)
			Backward[float32](got, c.extent)
			for name, d := range map[string]float64{"y": distance(got.Y, want.Y, 0),
				"dq": distance(got.DIn.Q, want.DIn.Q, 0), "dk": distance(got.DIn.K, want.DIn.K, 0)} {
				if !(d < 0.02) {
					t.Errorf("%s, %+v: %s is %g from the definition", path, s, name, d)
				}
			}
		}
	}
}

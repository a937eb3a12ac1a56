package nn

import (
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/mat"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
)

// Init fills in the first values of a parameter, in the row-major order of its shape.
type Init func(values []float64, shape []int, r *rand.Rand)

// Constant sets every value to v.
func Constant(v float64) Init { return each(func(*rand.Rand) float64 { return v }) }

// Uniform draws each value from [-bound, bound).
func Uniform(bound float64) Init {
	return each(func(r *rand.Rand) float64 { return (2*r.Float64() - 1) * bound })
}

// Normal draws each value from a normal distribution with mean 0.
func Normal(std float64) Init {
	return each(func(r *rand.Rand) float64 { return r.NormFloat64() * std })
}

// TruncatedNormal is [Normal], drawing again where a value lies past two standard deviations.
func TruncatedNormal(std float64) Init {
	return each(func(r *rand.Rand) float64 {
		for {
			if v := r.NormFloat64(); math.Abs(v) <= 2 {
				return v * std
			}
		}
	})
}

// GlorotUniform is uniform with variance 2/(fan-in + fan-out), for a weight [out, in, ...].
func GlorotUniform() Init {
	return byFans(func(in, out float64) Init { return Uniform(math.Sqrt(6 / (in + out))) })
}

// GlorotNormal is normal with the variance of [GlorotUniform].
func GlorotNormal() Init {
	return byFans(func(in, out float64) Init { return Normal(math.Sqrt(2 / (in + out))) })
}

// HeUniform is uniform with variance 2/fan-in, which suits a weight [out, in, ...] before a ReLU.
func HeUniform() Init { return byFans(func(in, _ float64) Init { return Uniform(math.Sqrt(6 / in)) }) }

// HeNormal is normal with the variance of [HeUniform].
func HeNormal() Init { return byFans(func(in, _ float64) Init { return Normal(math.Sqrt(2 / in)) }) }

// Orthogonal makes the rows of a weight [out, in, ...] orthogonal with length gain,
// or the columns if they are fewer.
func Orthogonal(gain float64) Init {
	return func(values []float64, shape []int, r *rand.Rand) {
		requireWeight(shape)
		if len(values) == 0 {
			return
		}
		Normal(1)(values, shape, r)
		weight := mat.NewDense(shape[0], len(values)/shape[0], values)
		var svd mat.SVD
		if !svd.Factorize(weight, mat.SVDThin) {
			fail.With("found no orthogonal matrix of shape %v", shape)
		}
		var u, v mat.Dense
		svd.UTo(&u)
		svd.VTo(&v)
		weight.Mul(&u, v.T())
		weight.Scale(gain, weight)
	}
}

func requireWeight(shape []int) {
	if len(shape) < 2 {
		fail.With("this initialiser needs a weight [out, in, ...], not shape %v", shape)
	}
}

func byFans(choose func(in, out float64) Init) Init {
	return func(values []float64, shape []int, r *rand.Rand) {
		requireWeight(shape)
		field := array.Product(shape[2:])
		choose(float64(shape[1]*field), float64(shape[0]*field))(values, shape, r)
	}
}

func each(draw func(*rand.Rand) float64) Init {
	return func(values []float64, _ []int, r *rand.Rand) {
		for i := range values {
			values[i] = draw(r)
		}
	}
}

package pointwise

import (
	"math"

	"github.com/nn/nn/internal/kernel"
)

func choose[T kernel.Float](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

func normalDistribution(x float64) float64 { return math.Erfc(-x/math.Sqrt2) / 2 }

func value(f kernel.Formula, x float64) float64 {
	switch f.Fn {
	case kernel.Abs:
		return math.Abs(x)
	case kernel.Clamp:
		return min(max(x, f.P), f.Q)
	case kernel.Huber:
		slope := min(math.Abs(x), f.P)
		return slope * (math.Abs(x) - slope/2)
	case kernel.LeakyReLU:
		return choose(x > 0, x, f.P*x)
	case kernel.ELU:
		return choose(x > 0, x, f.P*math.Expm1(x))
	case kernel.GELU:
		return x * normalDistribution(x)
	case kernel.SiLU:
		return x * sigmoid(x)
	case kernel.Softplus:
		return choose(x > f.P, x, max(x, 0)+math.Log1p(math.Exp(-math.Abs(x))))
	case kernel.Exp:
		return math.Exp(x)
	case kernel.Log:
		return logarithm(x)
	case kernel.Sqrt:
		return math.Sqrt(x)
	default:
		return math.Exp(f.P * logarithm(x))
	}
}

// logarithm is math.Log, which on amd64 is wrong for denormal numbers.
func logarithm(x float64) float64 {
	if x < 0x1p-1022 {
		return math.Log(x*0x1p52) - 52*math.Ln2
	}
	return math.Log(x)
}

func gradient(f kernel.Formula, dy, x float64) float64 {
	switch f.Fn {
	case kernel.Abs:
		return dy * (choose(x > 0, 1.0, 0) - choose(x < 0, 1.0, 0))
	case kernel.Clamp:
		return choose(x >= f.P && x <= f.Q, dy, 0)
	case kernel.Huber:
		return dy * min(max(x, -f.P), f.P)
	case kernel.LeakyReLU:
		return choose(x > 0, dy, dy*f.P)
	case kernel.ELU:
		return choose(x > 0, dy, dy*f.P*math.Exp(x))
	case kernel.GELU:
		return dy * (normalDistribution(x) + x*math.Exp(-x*x/2)/(math.Sqrt2*math.SqrtPi))
	case kernel.SiLU:
		s := sigmoid(x)
		return dy * s * (1 + x*(1-s))
	default:
		return choose(x > f.P, dy, dy*sigmoid(x))
	}
}

package vec

import (
	"math"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/kernel"
)

// Dropout is kernel.Dropout on the elements from first onwards, which y and x begin with.
// It multiplies those that it keeps by scale.
func Dropout[T Float](y, x []T, seed uint64, first int, rate float64, scale T) {
	x = x[:len(y)]
	if isa.Vector {
		for len(y) > 0 {
			n := int(min(uint64(len(y)), 1<<32-uint64(uint32(first))))
			stream := kernel.DropoutStream(seed, first)
			dropoutVector(y[:n], x, uint32(first)+uint32(stream), uint32(stream>>32), uint32(rate*(1<<32)), scale)
			y, x, first = y[n:], x[n:], first+n
		}
		return
	}
	for i, v := range x {
		if kernel.Keeps(seed, first+i, rate) {
			y[i] = v * scale
		} else {
			y[i] = v * 0
		}
	}
}

// Step is kernel.SolverStep on one run of weights. State that the rule lacks may be nil.
func Step[T Float](rule kernel.Rule, c *kernel.Coefficients, w, g, m, v []T) {
	g = g[:len(w)]
	if rule != kernel.SGD && rule != kernel.RMSProp {
		m = m[:len(w)]
	}
	if rule == kernel.Adam || rule == kernel.RMSProp {
		v = v[:len(w)]
	}
	rate, decay, shrink, correction, epsilon := T(c.Rate), T(c.Decay), T(c.Shrink), T(c.Correction), T(c.Epsilon)
	beta1, rest1, beta2, rest2 := T(c.Beta1), T(1-c.Beta1), T(c.Beta2), T(1-c.Beta2)
	if isa.Vector {
		stepVector(int(rule), w, g, m, v, rate, decay, shrink, beta1, rest1, beta2, rest2, correction, epsilon)
		return
	}
	for i, weight := range w {
		d := g[i] + decay*weight
		switch rule {
		case kernel.SGD:
		case kernel.Momentum:
			m[i] = flush(beta1*m[i] + d)
			d = m[i]
		case kernel.Nesterov:
			m[i] = flush(beta1*m[i] + d)
			d += beta1 * m[i]
		case kernel.Adam:
			m[i] = flush(beta1*m[i] + rest1*d)
			v[i] = flush(beta2*v[i] + rest2*d*d)
			d = m[i] / (T(math.Sqrt(float64(v[i])))*correction + epsilon)
		case kernel.RMSProp:
			v[i] = flush(beta2*v[i] + rest2*d*d)
			d /= T(math.Sqrt(float64(v[i]))) + epsilon
		}
		w[i] = weight*shrink - rate*d
	}
}

// flush zeroes a denormal, on which many processors are a hundred times slower.
func flush[T Float](x T) T {
	smallest := 0x1p-1022
	if isa.Lanes[T]() == isa.Lanes[float32]() {
		smallest = 0x1p-126
	}
	if math.Abs(float64(x)) < smallest {
		return 0
	}
	return x
}

package ops

import (
	"math"

	"github.com/nn/nn/internal/kernel"
)

// gatedActivations finds the functions that are x times a gate of x: GELU in both forms, SiLU, Mish and hard swish.
func gatedActivations() (all []rule) {
	x := anyNode()
	add := func(fn kernel.Function, roots ...*pattern) {
		for _, root := range roots {
			all = append(all, rule{root, func(m *match) *Node {
				if !m.keepsShape(x) {
					return nil
				}
				return Activate(fn, m.node(x))
			}})
		}
	}
	// withFactor has each order of x·gate·factor.
	withFactor := func(gate *pattern, factor float64) []*pattern {
		return []*pattern{
			productOf(productOf(x, gate), numberNear(factor)), quotientOf(productOf(x, gate), numberNear(1/factor)),
			productOf(scaledBy(x, factor), gate), productOf(x, scaledBy(gate, factor)),
		}
	}
	const cubic = 0.044715
	cube := either(
		scaledBy(productOf(productOf(x, x), x), cubic),
		productOf(x, productOf(x, scaledBy(x, cubic))),
		scaledBy(binaryOf(kernel.Power, x, numberNear(3)), cubic))
	erf := mapOf(scaledBy(x, 1/math.Sqrt2), kernel.Erf)
	tanh := mapOf(scaledBy(sumOf(x, cube), math.Sqrt(2/math.Pi)), kernel.Tanh)
	add(kernel.GELU, withFactor(sumOf(erf, numberNear(1)), 0.5)...)
	add(kernel.GELUTanh, withFactor(sumOf(tanh, numberNear(1)), 0.5)...)
	add(kernel.HardSwish, withFactor(mapOf(sumOf(x, numberNear(3)), kernel.Clamp, 0, 6), 1.0/6)...)
	add(kernel.HardSwish, productOf(x, mapOf(x, kernel.HardSigmoid)))
	add(kernel.SiLU, productOf(x, mapOf(x, kernel.Sigmoid)))
	add(kernel.Mish, productOf(x, mapOf(mapOf(x, kernel.Softplus, 20), kernel.Tanh)))
	return all
}

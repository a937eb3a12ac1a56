package train

import (
	"math"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/option"
)

// CycleOption is a setting of [OneCycle].
type CycleOption func(*cycle)

type cycle struct{ rising, first, last float64 }

// Rising sets the share of the updates in which the rate rises. The default is 0.3.
func Rising(share float64) CycleOption { return func(c *cycle) { c.rising = share } }

// Divisors sets the first rate to peak/first, and the last to that over last. The defaults are 25 and 10000.
func Divisors(first, last float64) CycleOption {
	return func(c *cycle) { c.first, c.last = first, last }
}

// OneCycle rises to a peak and falls far below its start, each along half a cosine, and stays there
// after so many updates. It is PyTorch's OneCycleLR with cycle_momentum=False.
func OneCycle(peak float64, updates int, options ...CycleOption) Schedule {
	c := cycle{rising: 0.3, first: 25, last: 1e4}
	for set := range option.Given(options) {
		set(&c)
	}
	return func(update int) float64 {
		if !(c.rising >= 0 && c.rising < 1 && c.first > 0 && c.last > 0) {
			fail.With("it rises for a share of %v with divisors %v and %v, want a share from 0 to below 1 and divisors above 0",
				c.rising, c.first, c.last)
		}
		at, top, end := float64(update), c.rising*float64(updates)-1, float64(length(updates)-1)
		if at < top {
			return alongCosine(peak/c.first, peak, at, top)
		}
		return alongCosine(peak, peak/c.first/c.last, at-top, end-top)
	}
}

// alongCosine goes from one value to another as at goes from 0 to span, and then stays there.
func alongCosine(from, to, at, span float64) float64 {
	return to + (from-to)*(1+math.Cos(math.Pi*min(at, span)/span))/2
}

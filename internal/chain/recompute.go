package chain

import (
	"cmp"
	"slices"

	"github.com/nn/nn/internal/kernel"
)

// The costs that decide between storing an array and computing it again, in cheap instructions.
const (
	costOfCostly = 8
	costOfRead   = 6
	costOfStore  = 10
	// Smaller arrays stay in the cache, where reading one costs no more than an instruction.
	minRecomputedLen = 1 << 15
	// Below this an array stays in the shared cache, where storing it is cheaper than one costly function.
	minUncachedLen = 1 << 22
)

// pass is the links that one step runs: the live ones of its group, and those of earlier groups that it repeats.
type pass struct {
	*group
	live []*link
}

func (p *pass) computes(v *value) bool { return v.maker != nil && slices.Contains(p.live, v.maker) }

// repeatable reports whether v, an array of another group, would reach memory only for the sake of p.
func (p *pass) repeatable(v *value) bool {
	l := v.maker
	return l != nil && !v.stored && l.group != p.group && l.len == p.len && !l.PerRow && !l.Action.IsSum() && !p.computes(v)
}

// recompute repeats the links of earlier groups where that saves memory traffic. A backward
// pass then reads the input of an activation, and not each of its terms.
func (p *pass) recompute() {
	if p.len < minRecomputedLen {
		return
	}
	var sources []*group
	for _, l := range p.live {
		for _, o := range l.operands {
			if p.repeatable(o.value) && !slices.Contains(sources, o.source()) {
				sources = append(sources, o.source())
			}
		}
	}
	for _, from := range sources {
		if p.width == 0 || from.width == 0 || p.width == from.width {
			p.repeat(from)
		}
	}
}

// repeat adds the links of from that lead to operands of p, if they are worth it and fit.
func (p *pass) repeat(from *group) {
	wider := pass{p.group, slices.Clone(p.live)}
	cost := 0
	for _, l := range slices.Backward(from.links) {
		if !wider.repeatable(l.result) || !wider.reads(l.result) {
			continue
		}
		wider.live = slices.Insert(wider.live, 0, l)
		cost++
		if l.Costly() {
			cost += costOfCostly - 1
		}
	}
	if p.len < minUncachedLen {
		cost += cost / 2
	}
	if cost+wider.traffic() < p.traffic() && wider.instructions() <= kernel.MaxInstructions {
		p.live, p.width = wider.live, cmp.Or(p.width, from.width)
	}
}

func (p *pass) reads(v *value) bool {
	return slices.ContainsFunc(p.live, func(l *link) bool {
		return slices.ContainsFunc(l.operands, func(o operand) bool { return o.value == v })
	})
}

// inputs returns the operands that p does not compute, each once.
func (p *pass) inputs() (inputs []operand) {
	for _, l := range p.live {
		for _, o := range l.operands {
			if !p.computes(o.value) && !slices.Contains(inputs, o) {
				inputs = append(inputs, o)
			}
		}
	}
	return inputs
}

// traffic is the cost of the whole arrays that p takes from memory.
func (p *pass) traffic() (cost int) {
	for _, o := range p.inputs() {
		if o.inner == p.len {
			cost += costOfRead
		}
		if p.repeatable(o.value) {
			cost += costOfStore
		}
	}
	return cost
}

// instructions bounds the length of the program.
func (p *pass) instructions() (n int) {
	for _, l := range p.live {
		n += l.size(p.computes)
	}
	return n
}

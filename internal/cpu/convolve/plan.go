package convolve

import (
	"sync"

	"github.com/nn/nn/internal/cpu/lines"
	"github.com/nn/nn/internal/kernel"
)

type pass int

const (
	forward pass = iota
	inputGrad
	weightGrad
	pooledForward // of kernel.ConvPool
	pooledWeightGrad
)

func (p pass) ofWeights() bool { return p == weightGrad || p == pooledWeightGrad }
func (p pass) pooled() bool    { return p >= pooledForward }

// plan is a method, prepared for the boxes of its schedule. It does not change once it is in use.
type plan[T kernel.Float] struct {
	method[T]
	schedule
	backward bool     // whether src is DY
	squares  *squares // if dst is pooled
}

// finish makes the tables.
func (p *plan[T]) finish(which pass) {
	p.base().ofWeights, p.base().streamsPanels = which.ofWeights(), p.packedOnce
	p.prepare(p.size)
	if p.base().needs.outs = p.base().teamSize; which.pooled() {
		p.squares = newSquares(p.base())
	}
}

// isPlain reports whether each weight's gradient is the sum of its own terms and no others.
func (p *plan[T]) isPlain() bool {
	_, isImplicit := p.method.(*implicit[T])
	return isImplicit && !p.backward && !p.base().rounds
}

// candidates returns a plan, not yet prepared, for each method that can compute a pass.
// Either direction gives the weight gradient, as the sums of the products of src and dst.
func candidates[T kernel.Float](r *lines.Routines[T], key planKey) (all []*plan[T]) {
	g, which := &key.ConvGeometry, key.pass
	for _, backward := range []bool{false, true} {
		if which != weightGrad && backward != (which == inputGrad) {
			continue
		}
		p := newProblem(g, backward)
		var methods []method[T]
		if g.MayMix() {
			methods = newWinograds(p, r)
		}
		methods = append(methods, newImplicit(p, r, false))
		if p.groups > 1 {
			methods = append(methods, newImplicit(p, r, true))
		}
		if m := newPlanar(p, r); m != nil && !which.pooled() {
			methods = append(methods, m)
		}
		if key.mayRound {
			methods = append(methods, roundingMethods(p, r, &key)...)
		}
		for _, m := range methods {
			candidate := &plan[T]{method: m, backward: backward}
			if !key.plain || candidate.isPlain() {
				candidate.schedule = bestSchedule(m, &key)
				all = append(all, candidate)
			}
		}
	}
	return all
}

// handicapped is the predicted time with a margin against what is less exact, or leaves the
// bias gradient to a pass of its own.
func (p *plan[T]) handicapped(which pass) int {
	percent := 100
	if m, ok := p.method.(*winograd[T]); ok {
		percent += 4 + m.points/6
	}
	if p.backward && which == weightGrad {
		percent += 15
	}
	return p.cycles * percent
}

type planKey struct {
	kernel.ConvGeometry
	pass     pass
	workers  int
	fixed    bool // whether the weights never change
	mayRound bool
	plain    bool // whether the plan must be plain
}

// maxPlans bounds the cache, for programs whose shapes never repeat.
const maxPlans = 1024

type planCache[T kernel.Float] struct {
	mu    sync.RWMutex
	plans map[planKey]*plan[T]
	exact bool // whether Winograd's method, with its fractions, is ruled out
}

func (c *planCache[T]) get(r *lines.Routines[T], key planKey) *plan[T] {
	c.mu.RLock()
	p := c.plans[key]
	c.mu.RUnlock()
	if p == nil {
		p = c.add(r, key)
	}
	return p
}

func (c *planCache[T]) add(r *lines.Routines[T], key planKey) (best *plan[T]) {
	var rounded *plan[T]
	for _, p := range candidates(r, key) {
		if _, ok := p.method.(*winograd[T]); ok && c.exact {
			continue
		}
		leader := &best
		if p.base().rounds {
			leader = &rounded
		}
		if *leader == nil || p.handicapped(key.pass) < (*leader).handicapped(key.pass) {
			*leader = p
		}
	}
	if rounded != nil && rounded.repays(best.cycles) {
		best = rounded
	}
	best.finish(key.pass)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.plans == nil || len(c.plans) == maxPlans {
		c.plans = map[planKey]*plan[T]{}
	}
	c.plans[key] = best
	return best
}

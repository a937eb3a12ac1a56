package onnxexport

import (
	"hash/maphash"
	"math/rand/v2"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
)

// probe is the draft for one size.
type probe struct {
	*draft
	fingerprint uint64
	varied      int  // the one dimension whose length is not the usual one, or -1
	short       bool // ops take special ways at short lengths
}

func (e *exporter) probe(o *engine.Outline, in []array.Spec, varied int) *probe {
	d := translate(o, in)
	d.guard(e.pinned)
	for _, w := range o.Weights {
		e.fetches[w.Name] = w.Fetch
	}
	for _, it := range d.items {
		if it.constant.Len() > 1<<10 {
			it.constant = e.shared(it.constant)
		}
	}
	p := &probe{draft: d, fingerprint: d.fingerprint(), varied: varied}
	e.probes = append(e.probes, p)
	return p
}

func (e *exporter) shared(a array.Array) array.Array {
	key := maphash.Bytes(hashSeed, a.Buffer.Bytes())
	if !sameArray(e.constants[key], a) {
		e.constants[key] = a
	}
	return e.constants[key]
}

// try returns nil if the model does not take such inputs.
func (e *exporter) try(in []array.Spec, varied int) *probe {
	var o *engine.Outline
	if fail.Try(func() { o = e.outline(in) }) != nil {
		return nil
	}
	return e.probe(o, in, varied)
}

// mixtures is how many probes change all dimensions at once.
const mixtures = 8

// climb adds the probes along a dimension.
func (e *exporter) climb(i int, usual *probe) (taken []*probe) {
	d := e.dimensions[i]
	for _, length := range d.ladder() {
		p := e.try(resized(e.usual, d.axes, length), i)
		if p == nil {
			continue
		}
		if p.fingerprint != usual.fingerprint && p.largest > maxVerified {
			e.shrink(p)
		}
		if taken = append(taken, p); len(p.items) > 4*len(usual.items)+100 { // a loop is written out
			break
		}
	}
	for _, p := range taken[:min(len(taken)/2, 8)] {
		p.short = true
	}
	return taken
}

// climbAll returns the probes along each dimension. If a usual length has ops of its own, as one that fills
// a table of positions has, it starts again from another.
func (e *exporter) climbAll(restarts int) (taken [][]*probe) {
	e.probes = e.probes[:1]
	usual := e.try(e.usual, -1)
	for i, d := range e.dimensions {
		taken = append(taken, e.climb(i, usual))
		if common := commonest(taken[i]); restarts > 0 && len(common) > 2 && common[0].fingerprint != usual.fingerprint {
			if in := resized(e.usual, d.axes, lengthOf(common[len(common)/2].in, d.axes[0])); e.accepts(in) {
				e.usual = in
				return e.climbAll(restarts - 1)
			}
		}
	}
	return taken
}

// tryLengths adds probes along each dimension, and then along all.
func (e *exporter) tryLengths() {
	taken := e.climbAll(len(e.dimensions))
	r := rand.New(rand.NewPCG(1, 1))
	for round := range mixtures * flag(len(e.dimensions) > 1) {
		in, short := e.usual, false
		for i, d := range e.dimensions {
			if among := taken[i]; len(among) > 0 {
				p := among[r.IntN(max(len(among)*3/4, 1))*min(round, 1)] // all the shortest first, and never the longest
				in, short = resized(in, d.axes, lengthOf(p.in, d.axes[0])), short || p.short
			}
		}
		if p := e.try(in, -1); p != nil {
			p.short = short
		}
	}
}

// shrink makes the other dimensions of the latest probe short, so that it can be run.
func (e *exporter) shrink(p *probe) {
	in := p.in
	for i, d := range e.dimensions {
		for _, length := range []int{2, d.sample} {
			if shorter := resized(in, d.axes, length); i != p.varied && length < lengthOf(in, d.axes[0]) && e.accepts(shorter) {
				in = shorter
			}
		}
	}
	*p = *e.try(in, p.varied)
	e.probes = e.probes[:len(e.probes)-1]
}

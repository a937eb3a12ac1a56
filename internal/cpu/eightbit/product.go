package eightbit

import (
	"math/bits"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

// method is a way to compute sums.
type method int

const (
	portably method = iota
	byPairs         // AVX2
	byDots          // VNNI or NEON
	byChannels
	byChannelDots // AVX-512 with VNNI
)

// avoidDots has tests run AVX2's product where there is a faster one.
var avoidDots bool

func methodFor(layout kernel.Panels) method {
	switch {
	case layout.Depthwise && isa.Wide && isa.Dots() && !avoidDots:
		return byChannelDots
	case layout.Depthwise && isa.Vector:
		return byChannels
	case isa.Dots() && !avoidDots:
		return byDots
	case isa.AVX2:
		return byPairs
	}
	return portably
}

const (
	quadBytes  = panel * kernel.QuadTerms
	blockBytes = panel * kernel.BlockTerms
	cacheLine  = 64
)

// multiply sets the sums of whole panels of a patch.
func (j *job) multiply(p *patch) {
	if j.layout.Depthwise {
		j.multiplyChannels(p)
		return
	}
	panels, size := ints.CeilDiv(p.columns, panel), panel*j.layout.Terms()
	x := j.x.data[p.group*j.GroupIn():]
	w := kernel.Elems[int8](j.W)[(p.group*j.layout.Width()+p.first)/panel*size:]
	// The tiles of some panels share out the prefetching of the next. One tile alone streams its weights.
	stepFor := func(panels int) int {
		if p.rows <= 4 {
			return 0
		}
		return min(min(panels, 2)*cacheLine, ints.CeilDiv(panels*blockBytes, ints.CeilDiv(p.rows, tileRows)))
	}
	if j.method == byDots && isa.Wide {
		dotsVector(&p.sums[0], &x[0], &p.starts[0], p.rows, &j.terms[0], &w[0], size, stepFor(panels), panels)
		return
	}
	step := stepFor(1)
	for i := range panels {
		sums, w := p.sums[i*panel:], w[i*size:][:size]
		switch j.method {
		case byDots:
			dotsVector(&sums[0], &x[0], &p.starts[0], p.rows, &j.terms[0], &w[0], size, step, 1)
		case byPairs:
			variant := bits.Len(kernel.MaxSpan) - bits.Len(uint(j.Span))
			pairsVector(&sums[0], &x[0], &p.starts[0], p.rows, &j.terms[0], &w[0], size, step, variant)
		default:
			for row, start := range p.starts[:p.rows] {
				multiplyRow((*[panel]int32)(sums[row*patchColumns:]), x[start:], j.terms[:len(j.terms)-1], w)
			}
		}
	}
}

func multiplyRow(sums *[panel]int32, x []uint8, blocks []int, w []int8) {
	*sums = [panel]int32{}
	for _, at := range blocks {
		for block := x[at:][:kernel.BlockTerms]; len(block) > 0; block, w = block[kernel.QuadTerms:], w[quadBytes:] {
			a, b, c, d, quads := int32(block[0]), int32(block[1]), int32(block[2]), int32(block[3]), (*[quadBytes]int8)(w)
			for i := range sums {
				sums[i] += a*int32(quads[4*i]) + b*int32(quads[4*i+1]) + c*int32(quads[4*i+2]) + d*int32(quads[4*i+3])
			}
		}
	}
}

func (j *job) multiplyChannels(p *patch) {
	x, w, width := j.x.data[p.first:], kernel.Elems[int32](j.W)[p.first:], j.layout.Width()
	if j.method != portably {
		variant := (p.columns - 1) / panel
		if j.method == byChannelDots {
			variant += patchColumns / panel
		}
		depthwiseVector(&p.sums[0], &x[0], &p.starts[0], p.rows, &j.terms[0], &w[0], width, variant)
		return
	}
	for row, start := range p.starts[:p.rows] {
		sums := p.sums[row*patchColumns:][:p.columns]
		clear(sums)
		for tap, at := range j.terms[:len(j.terms)-1] {
			for i, value := range x[start+at:][:p.columns] {
				sums[i] += int32(value) * w[tap*width+i]
			}
		}
	}
}

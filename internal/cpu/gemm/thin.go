package gemm

import (
	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/ints"
)

// Few rows times packed weights, as in serving, may take as long to fetch the weights as to multiply them.
// The two overlap if the next panels are fetched evenly meanwhile, and several at once, since the processor
// runs only so far ahead in each stream.
const (
	aheadStreams = 4 // as in the generator
	panelBytes   = 64
	// Fewer rows take several panels at once anyway, and more leave time enough to fetch.
	fewestThinRows, mostThinRows = 4, 384
	thinDepth                    = 512 // two blocks fill half the second cache
)

func (p *Product[T]) isThin() bool {
	packed := p.B.Layout == Panels || p.B.Layout == Pairs && p.K%2 == 0
	return p.Cold && isa.Vector && packed && !p.MayRound && p.A.Layout == RowMajor &&
		p.M >= fewestThinRows && p.M <= mostThinRows && p.K*p.N*sizeOf[T]() >= blockBytes
}

// thin goes through blocks of aheadStreams panels, and prefetches the next during each.
func (p *Product[T]) thin() {
	w := PanelWidth[T]()
	whole, depth := p.N/w*w, evenly(p.K, thinDepth, packedRows)
	for col := 0; col < whole; col += aheadStreams * w {
		columns := p.part(0, col, p.M, min(aheadStreams*w, whole-col))
		for first := 0; first < p.K; first += depth {
			block, next := columns, p.B.offset(first+depth, col)
			if first+depth >= p.K {
				next = p.B.offset(0, col+aheadStreams*w)
			}
			block.narrow(first, min(depth, p.K-first))
			block.thinStrips(p.B.Data, next)
		}
	}
	if whole < p.N {
		if rest := p.part(0, whole, p.M, p.N-whole); p.B.Layout == Pairs {
			rest.pairedStrips(nil)
		} else {
			rest.strips()
		}
	}
}

// thinStrips is strips, of which each prefetches its share of the block at weights[next].
func (p *Product[T]) thinStrips(weights []T, next int) {
	w, strips := PanelWidth[T](), ints.CeilDiv(p.M, stripRows)
	for strip := range strips {
		row, end := pool.Span(p.M, strips, strip)
		bias, rowBias, flags := p.epilogue(row)
		ahead, step := &weights[min(next+p.B.offset(strip*p.K/strips, 0), len(weights)-1)], ints.CeilDiv(panelBytes, strips)
		a, b, c := &p.A.Data[row*p.A.Stride], &p.B.Data[0], &p.C[row*p.CStride]
		if p.B.Layout == Pairs {
			thinWideningStripVector(end-row, p.N/w, p.K/2, a, p.A.Stride, b, p.B.Stride, c, p.CStride, bias, rowBias, flags, ahead, step)
		} else {
			thinStripVector(end-row, p.N/w, p.K, a, p.A.Stride, b, p.B.Stride, c, p.CStride, bias, rowBias, flags, ahead, step)
		}
		p.activate(row, end-row)
	}
}

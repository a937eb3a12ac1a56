package gemm

import (
	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/cpu/vec"
)

// A product of Pairs runs the micro-kernel over half as many steps. If it is mixed, A is paired too, some rows at
// a time, and one instruction takes both terms. Otherwise the micro-kernel widens B as it reads it.
const (
	pairedDepth      = 2 * blockDepth
	thinPairedDepth  = 4096      // for one strip, which streams B from memory
	mixedBlockBytes  = 512 << 10 // processors that mix have a second cache of 1 MiB
	pairedRowsAtOnce = 96        // of A: whole strips and cache lines

	// Pairing a line of an operand takes about 3 cycles, and each use of it saves half a cycle.
	// These leave a margin of two, and room for the calls.
	fewestMixedUses    = 12
	fewestMixedTerms   = 32
	fewestMixedColumns = 32 // fewer make too few sums to hide the instruction's latency
	leastMixedWork     = 1 << 17
)

// PairingRoom is the elements in which a product of Pairs lays out A, and a small one B too.
const PairingRoom = 36 << 10

// mixes reports whether the product rounds its operands.
func (p *Product[T]) mixes() bool {
	if p.B.Layout == Pairs {
		return p.MayRound && RepaysPairing[T](p.K, p.N)
	}
	return p.MayRound && RepaysRounding[T](p.M, p.N, p.K)
}

// RepaysRounding reports whether a product that may round does so, where B is not yet Pairs.
func RepaysRounding[T Float](m, n, k int) bool {
	results := int64(m) * int64(n)
	return RepaysPairing[T](k, n) && results >= fewestMixedUses*int64(m+n) && results*int64(k) >= leastMixedWork
}

// isPaired is for a prepared product.
func (p *Product[T]) isPaired() bool { return p.MayRound || p.B.Layout == Pairs }

func (p *Product[T]) pairedBlocking() blocking {
	b, depth, bytes := blocking{packB: p.B.Layout != Pairs}, pairedDepth, blockBytes
	if p.M <= stripRows && !b.packB {
		depth = thinPairedDepth
	}
	if p.MayRound {
		bytes = mixedBlockBytes
	}
	b.depth = evenly(p.K, depth, 2*PanelWidth[T]())
	b.width = evenly(p.N, max(bytes/2/b.depth, widePanels*PanelWidth[T]()), tileWidth[T]())
	switch {
	case p.MayRound:
		b.spare = oddLines(min(p.M, pairedRowsAtOnce)) * oddLines(pairs(b.depth))
	case !isa.Vector:
		b.spare = 2 * pairs(b.depth) * PanelWidth[T]()
	default: // any part of the product may be odd in depth
		b.spare = min(p.M, pairedRowsAtOnce) * oddLines(b.depth+1)
	}
	return b
}

// pairedStrips is strips for a B of Pairs.
func (p *Product[T]) pairedStrips(spare []T) {
	switch {
	case !isa.Vector:
		p.unpairedStrips(spare)
	case !p.MayRound && p.K%2 == 0 && p.A.Layout == RowMajor:
		p.stripsOfPairs(p.A.Data, p.A.Stride, 2)
	case p.M <= pairedRowsAtOnce:
		aRow, aStep := p.layOutA(spare)
		p.stripsOfPairs(spare, aRow, aStep)
	default:
		for row := 0; row < p.M; row += pairedRowsAtOnce {
			q := p.part(row, 0, min(pairedRowsAtOnce, p.M-row), p.N)
			q.pairedStrips(spare)
		}
	}
}

// layOutA copies A to dst as the micro-kernel takes it, and returns the distances between its rows and its steps.
func (p *Product[T]) layOutA(dst []T) (aRow, aStep int) {
	a := p.A
	switch {
	case p.MayRound && a.Layout == RowMajor:
		aRow = oddLines(pairs(p.K))
		PairAlong(Rows(dst, aRow), a, p.M, p.K)
		return aRow, 1
	case p.MayRound:
		aStep = oddLines(p.M)
		PairAcross(Rows(dst, aStep), Rows(a.Data, a.Stride), p.K, p.M)
		return 1, aStep
	}
	aRow = oddLines(p.K + 1)
	if a.Layout == RowMajor {
		vec.CopyRows(dst, aRow, a.Data, a.Stride, p.M, p.K)
	} else {
		vec.Transpose(dst, aRow, a.Data, a.Stride, p.K, p.M)
	}
	for i := range p.M {
		dst[i*aRow+p.K] = 0
	}
	return aRow, 2
}

func (p *Product[T]) stripsOfPairs(a []T, aRow, aStep int) {
	steps, w := pairs(p.K), PanelWidth[T]()
	for row, rows := 0, 0; row < p.M; row += rows {
		rows = p.stripAt(row)
		bias, rowBias, flags := p.epilogue(row)
		a, b, c := &a[row*aRow], &p.B.Data[0], &p.C[row*p.CStride]
		if p.MayRound {
			mixedStripVector(rows, p.N, steps, a, aRow, aStep, b, w, p.B.Stride, c, p.CStride, bias, rowBias, flags)
		} else {
			wideningStripVector(rows, p.N, steps, a, aRow, aStep, b, w, p.B.Stride, c, p.CStride, bias, rowBias, flags)
		}
		p.activate(row, rows)
	}
}

// unpairedStrips is the portable form, which widens a panel at a time.
func (p *Product[T]) unpairedStrips(panel []T) {
	for col, w := 0, PanelWidth[T](); col < p.N; col += w {
		q := p.part(0, col, p.M, min(w, p.N-col))
		unpair(panel, q.B.Data[:min(pairs(p.K)*w, len(q.B.Data))])
		q.B = Matrix[T]{panel, 0, Panels}
		q.strips()
	}
}

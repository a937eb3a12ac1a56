package gemm

import (
	"unsafe"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/ints"
)

const (
	firstCacheBytes = 32 << 10
	blockBytes      = 256 << 10 // of B: half the second cache of the smaller current cores
	blockDepth      = 256       // keeps a strip of A in the first cache
	turnedRows      = 192       // of a transposed A at a time: whole strips and cache lines
	keptBytes       = 4 << 20   // of a transposed A that is turned once for all: a part of the shared cache
	// An unpacked B is read some rows at a time: as many as fill the first cache, but
	// no more streams than the hardware follows.
	fewestStreams, mostStreams = 8, 32
)

// blocking is how one core goes through a product.
type blocking struct {
	depth, width int // of a block of B
	packB, turnA bool
	dots         bool
	spare        int // scratch for a product of Pairs
}

func sizeOf[T Float]() int { return int(unsafe.Sizeof(T(0))) }

func (p *Product[T]) blocking() blocking {
	if p.isPaired() {
		return p.pairedBlocking()
	}
	if p.suitsDots() {
		return blocking{dots: true}
	}
	b := blocking{packB: p.packsB(), turnA: p.turnsA()}
	b.depth = evenly(p.K, blockDepth, packedRows)
	if p.B.Layout == RowMajor && !b.packB && !p.bIsCompact() {
		b.depth = evenly(p.K, min(max(firstCacheBytes/sizeOf[T]()/p.B.Stride, fewestStreams), mostStreams), 1)
	}
	b.width = evenly(p.N, blockBytes/sizeOf[T]()/b.depth, tileWidth[T]())
	return b
}

// evenly returns the size that cuts n into the fewest near-equal parts of about limit at
// most. It is n or a multiple of unit.
func evenly(n, limit, unit int) int {
	if n <= limit {
		return n
	}
	return ints.RoundUp(ints.CeilDiv(n, ints.CeilDiv(n, limit)), unit)
}

// suitsDots reports whether A has too few rows to repay transposing B.
func (p *Product[T]) suitsDots() bool {
	return p.B.Layout == Transposed && p.A.Layout == RowMajor && p.M <= 4 && p.K >= 32*p.M
}

// bIsCompact reports whether a row-major B reads about as well as a packed one.
func (p *Product[T]) bIsCompact() bool {
	row := p.B.Stride * sizeOf[T]()
	// A wide tile takes four cache lines of each row, so a few strips do not repay packing, unless the rows crowd into some sets.
	readsSeldom := isa.Wide && p.M > 2*stripRows && p.M <= 8*stripRows && p.K <= blockDepth && p.K*row <= 2*blockBytes && row%1024 != 0
	return p.B.Stride <= 2*PanelWidth[T]() || p.K*row <= firstCacheBytes || readsSeldom
}

func (p *Product[T]) packsB() bool {
	return p.B.Layout == Transposed || p.B.Layout == RowMajor && p.M > 2*stripRows && !p.bIsCompact()
}

// turnsA reports whether a transposed A, whose strips use little of each cache line, is
// read often enough to repay copying.
func (p *Product[T]) turnsA() bool {
	return p.A.Layout == Transposed && p.N > 2*PanelWidth[T]() && p.K*p.A.Stride*sizeOf[T]() > firstCacheBytes
}

// packedLen leaves room to round the width up to panels of either type.
func (b blocking) packedLen() int {
	if !b.packB {
		return 0
	}
	return PackedLen[float32](b.depth, b.width)
}

// turnsAOften reports whether each of many blocks of B would turn the same A, which is small enough to keep turned.
func (p *Product[T]) turnsAOften() bool {
	return !p.isPaired() && p.turnsA() && p.M*p.K*sizeOf[T]() <= keptBytes && p.N > 3*p.blocking().width
}

// turn copies a transposed a [m, k] into the row-major dst, in parallel.
func turn[T Float](dst, a Matrix[T], m, k int) Matrix[T] {
	const terms, rows = 64, 256
	across := ints.CeilDiv(m, rows)
	pool.Run(ints.CeilDiv(k, terms)*across, func(task int) {
		row, first := task%across*rows, task/across*terms
		vec.Transpose(dst.From(row, first).Data, dst.Stride, a.From(row, first).Data, a.Stride, min(terms, k-first), min(rows, m-row))
	})
	return dst
}

// oddLines rounds a row up to an odd number of cache lines, so that rows fall in different cache sets.
func oddLines(n int) int { return (ints.CeilDiv(n, 16) | 1) * 16 }

func (b blocking) turnedStride() int { return oddLines(b.depth) }

func (b blocking) scratch() int {
	if !b.turnA {
		return b.packedLen() + b.spare
	}
	return b.packedLen() + turnedRows*b.turnedStride()
}

func (p *Product[T]) run(b blocking, scratch []T) {
	switch {
	case b.dots:
		p.dots()
		return
	case p.suitsOneStream():
		p.oneStream()
		return
	case p.isThin():
		p.thin()
		return
	case p.N <= b.width && p.K <= b.depth && !b.packB && !b.turnA:
		if p.isPaired() {
			p.pairedStrips(scratch)
		} else {
			p.strips()
		}
		return
	}
	for col := 0; col < p.N; col += b.width {
		columns := p.part(0, col, p.M, min(b.width, p.N-col))
		for first := 0; first < p.K; first += b.depth {
			block := columns
			block.narrow(first, min(b.depth, p.K-first))
			if p.isPaired() {
				if b.packB {
					block.B = PairSerial(scratch, block.B, block.K, block.N)
				}
				block.pairedStrips(scratch[b.packedLen():])
				continue
			}
			if b.packB {
				block.B = PackSerial(scratch, block.B, block.K, block.N)
			}
			if b.turnA {
				block.turnedStrips(Rows(scratch[b.packedLen():], b.turnedStride()))
			} else {
				block.strips()
			}
		}
	}
}

// turnedStrips is strips with A transposed into turned, some rows at a time.
func (p *Product[T]) turnedStrips(turned Matrix[T]) {
	for row := 0; row < p.M; row += turnedRows {
		q := p.part(row, 0, min(turnedRows, p.M-row), p.N)
		vec.Transpose(turned.Data, turned.Stride, q.A.Data, q.A.Stride, q.K, q.M)
		q.A = turned
		q.strips()
	}
}

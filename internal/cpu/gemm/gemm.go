// Package gemm multiplies matrices.
//
// A block of B is packed to lie in one core's second cache. Strips of a few rows of A, read
// where they are, pass over it, and each fills a strip of C. Cores share no packed data,
// so they never wait for each other.
package gemm

import (
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/kernel"
)

// Product is C = Fn(A·B + Bias + RowBias), plus the old C inside Fn with Accumulate.
// Any size may be 0. C must not overlap the operands. Denormals may count as zero.
type Product[T Float] struct {
	M, N, K    int
	A          Matrix[T] // [M, K]
	B          Matrix[T] // [K, N]
	C          []T       // [M, N], with rows CStride apart
	CStride    int
	Accumulate bool
	Bias       []T // [N], optional
	RowBias    []T // [M], optional
	Fn         kernel.Activation
	Cold       bool // B is unlikely to be in the core's caches, as one of a model's many weights is
	MayRound   bool // as kernel.Rounder has it
}

// RunSerial computes the product on the calling goroutine, and does not allocate.
// With B as Panels and A as RowMajor it goes straight to the micro-kernel.
func (p Product[T]) RunSerial() {
	if p.prepare() {
		p.runAlone(nil)
	}
}

// RunSerialIn is RunSerial that borrows no memory if spare is enough. Small products on several cores would
// spend their time queueing for it. PairingRoom is enough for those that round.
func (p Product[T]) RunSerialIn(spare []T) {
	if p.prepare() {
		p.runAlone(spare)
	}
}

// Run computes the product, on several cores where that pays.
func (p Product[T]) Run() {
	if !p.prepare() {
		return
	}
	if p.turnsAOften() {
		stride := oddLines(p.K)
		turned := pool.Borrow[T](p.M * stride)
		defer turned.Return()
		p.A = turn(Rows(turned.Data, stride), p.A, p.M, p.K)
	}
	if g := p.grid(); g.tasks() > 1 {
		runShared(p, g)
		return
	}
	p.runAlone(nil)
}

// prepare checks the bounds that the assembly does not, and reports whether there is
// anything left to multiply.
func (p *Product[T]) prepare() bool {
	if p.M == 0 || p.N == 0 {
		return false
	}
	_ = p.C[(p.M-1)*p.CStride+p.N-1]
	if p.K == 0 {
		for i := range p.M {
			if !p.Accumulate {
				clear(p.row(i))
			}
			p.finishRow(i)
		}
		return false
	}
	if p.A.Layout >= Panels {
		panic("gemm: only B may be packed")
	}
	_, _ = p.A.Data[p.A.offset(p.M-1, p.K-1)], p.B.Data[p.B.offset(p.K-1, p.N-1)]
	if p.N == 1 && p.M > 1 && p.CStride == 1 && p.B.Layout < Panels {
		// A single column would fill one lane; as a row it fills them all.
		p.M, p.N, p.CStride = 1, p.M, p.M
		p.A, p.B = p.B.transposed(), p.A.transposed()
		p.Bias, p.RowBias = p.RowBias, p.Bias
	}
	if p.M == 1 && p.A.Layout == Transposed && p.A.Stride == 1 {
		p.A = Rows(p.A.Data, p.K)
	}
	p.MayRound = p.mixes() // so that all parts do alike
	return true
}

func (p *Product[T]) runAlone(spare []T) {
	plan := p.blocking()
	if len(spare) >= plan.scratch() {
		p.run(plan, spare)
		return
	}
	scratch := pool.Borrow[T](plan.scratch())
	p.run(plan, scratch.Data)
	scratch.Return()
}

// part returns the product that fills m rows and n columns of C from (row, col).
func (p *Product[T]) part(row, col, m, n int) Product[T] {
	q := *p
	q.M, q.N = m, n
	q.A, q.B, q.C = p.A.From(row, 0), p.B.From(0, col), p.C[row*p.CStride+col:]
	if len(p.Bias) > 0 {
		q.Bias = p.Bias[col:][:n]
	}
	if len(p.RowBias) > 0 {
		q.RowBias = p.RowBias[row:][:m]
	}
	return q
}

// narrow cuts the product down to k terms of each sum, starting with term first.
// It accumulates unless they are the first, and has the epilogue if they are the last.
func (p *Product[T]) narrow(first, k int) {
	p.A.Data, p.B.Data = p.A.Data[p.A.offset(0, first):], p.B.Data[p.B.offset(first, 0):]
	p.Accumulate = p.Accumulate || first > 0
	if first+k < p.K {
		p.Bias, p.RowBias, p.Fn = nil, nil, kernel.Identity
	}
	p.K = k
}

func (p *Product[T]) row(i int) []T { return p.C[i*p.CStride:][:p.N] }

// finishRow applies the epilogue to a row of sums.
func (p *Product[T]) finishRow(i int) {
	row := p.row(i)
	if len(p.Bias) > 0 {
		vec.Add(row, row, p.Bias)
	}
	if len(p.RowBias) > 0 {
		vec.BinaryScalar(kernel.Add, row, row, p.RowBias[i])
	}
	vec.Activate(p.Fn, row, row)
}

//go:build gpu

package cuda

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

func init() { implement(floats, (*queue).matMul) }

// matrix is Matrix in matmul.cu: element (i, j) of the n-th is at n·batch + i·row + j·column.
// Either row or column is 1.
type matrix struct {
	data               kernel.Buffer
	batch, row, column int
}

// dense describes [rows, columns] matrices that lie one after another.
func dense(data kernel.Buffer, rows, columns int) matrix {
	return matrix{data, rows * columns, columns, 1}
}

func (m matrix) transposed() matrix { return matrix{m.data, m.batch, m.column, m.row} }

// product sets c = fn(a·b + bias) for each of `batches` products, where a is [m, k], b is [k, n]
// and the column stride of c is 1.
type product struct {
	c, a, b          matrix
	batches, m, n, k int
	bias             kernel.Buffer // [n], optional
	fn               kernel.Activation
	accumulate       bool // adds the old c to a·b
	tf32             bool // lets cuBLAS round float32 operands to 10 bits, as PyTorch does in convolutions and recurrences
	mayRound         bool // to bfloat16, which b may be already
}

// output is Output in matmul.cu.
type output struct {
	c             matrix
	bias          kernel.Buffer
	accumulate    bool
	fn            kernel.Activation
	batches, m, n int
}

func (p *product) output() output {
	return output{p.c, p.bias, p.accumulate, p.fn, p.batches, p.m, p.n}
}

func (q *queue) matMul(k kernel.MatMul) { q.multiply(productOf(k)) }

func productOf(k kernel.MatMul) product {
	a, b := dense(k.A, k.M, k.K), dense(k.B, k.K, k.N)
	if k.TransA {
		a = dense(k.A, k.K, k.M).transposed()
	}
	if k.TransB {
		b = dense(k.B, k.N, k.K).transposed()
	}
	return product{c: dense(k.C, k.M, k.N), a: a, b: b, batches: k.Batch, m: k.M, n: k.N, k: k.K, bias: k.Bias, fn: k.Fn,
		mayRound: k.MayRound}
}

// Up to these, our kernel with its fused epilogue is ahead of cuBLAS.
const (
	maxOwnProduct = 1 << 24 // multiplications
	maxOwnDepth   = 512     // length of the inner axis
)

// multiply runs a product in the fastest way there is.
func (q *queue) multiply(p product) {
	defer q.releaseScratch(q.scratchUsed)
	small := p.batches*p.m*p.n*p.k <= maxOwnProduct && p.k <= maxOwnDepth
	if (!small && p.repaysRounding() || p.b.data.IsBFloat16()) && q.rounds(p.mayRound) && q.multiplyRounded(p) {
		return
	}
	p.b.data = q.inType(p.c.data.Dtype, p.b.data)
	if small || !q.multiplyWithCuBLAS(&p) {
		q.multiplyTiled(&p, q.tileFor(&p))
	}
}

// tile is a variant of the kernel in matmul.cu.
type tile struct {
	kernel      string
	side, depth int // for float32
}

// tiles is in order of size. The last has no float64 variant, which would not fit in registers.
var tiles = []tile{{"matmul.matmul16", 16, 128}, {"matmul.matmul32", 32, 64}, {"matmul.matmul64", 64, 16}, {"matmul.matmul128", 128, 8}}

func tilesFor(dt kernel.Dtype) []tile {
	if dt == tensor.Float64 {
		return tiles[:len(tiles)-1]
	}
	return tiles
}

func (t tile) count(p *product) int {
	return p.batches * ints.CeilDiv(p.m, t.side) * ints.CeilDiv(p.n, t.side)
}

// minSpan is the least of the inner axis that is worth a second pass, to add up the parts.
const minSpan = 1024

// tileFor returns the largest tile that is mostly inside the product and gives most processors a block.
func (q *queue) tileFor(p *product) tile {
	choices := tilesFor(p.c.data.Dtype)
	best := choices[0]
	for _, t := range choices[1:] {
		if 2*min(p.m, p.n) > t.side && 4*t.count(p)*max(p.k/minSpan, 1) >= 3*q.processors {
			best = t
		}
	}
	return best
}

// multiplyTiled also splits a long inner axis, if there are too few tiles to fill the device.
func (q *queue) multiplyTiled(p *product, t tile) {
	dt, size := p.c.data.Dtype, q.blocks(t.count(p))
	splits := max(min(2*q.processors/t.count(p), p.k/minSpan), 1)
	span := ints.CeilDiv(ints.CeilDiv(p.k, splits), t.depth) * t.depth
	var parts kernel.Buffer
	if splits = ints.CeilDiv(p.k, span); splits > 1 {
		size.blocks[1], parts = splits, q.scratch(dt, splits*p.batches*p.m*p.n)
	}
	q.launch(t.kernel, dt, size, p.output(), p.a, p.b, p.k, span, parts)
	if splits > 1 {
		q.finishProduct(p.output(), parts, splits)
	}
}

func (q *queue) finishProduct(out output, parts kernel.Buffer, count int) {
	q.launch("matmul.matmul_finish", out.c.data.Dtype, q.flat(out.batches*out.m*out.n), out, parts, count)
}

//go:build gpu

package cuda

import (
	"fmt"

	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
)

var bfloat16 = dtype.Of[dtype.BFloat16]()

// WhyNotRound implements kernel.Rounder.
func (g *gpu) WhyNotRound() (why string) {
	if err := g.do(func() error { why = g.whyNotRound(); return nil }); err != nil {
		return err.Error()
	}
	return why
}

func (g *gpu) whyNotRound() string {
	switch {
	case !g.hasBFloat16:
		return "bfloat16 needs a GPU of compute capability 8.0"
	case !g.has(cuBLAS):
		return fmt.Sprint("bfloat16 needs cuBLAS: ", g.library(cuBLAS).unused)
	}
	return ""
}

// rounds reports whether a kernel with the given MayRound can use the tensor cores.
func (q *queue) rounds(mayRound bool) bool { return mayRound && q.hasBFloat16 && q.has(cuBLAS) }

// repaysRounding is false for a product whose pace is set by memory, as converting its operands moves more bytes.
func (p *product) repaysRounding() bool {
	const fewestUses, fewestTerms = 16, 16
	return p.m*p.n >= fewestUses*(p.m+p.n) && p.k >= fewestTerms
}

// inType returns b if its elements have that type, and otherwise a converted copy in scratch.
func (q *queue) inType(dt kernel.Dtype, b kernel.Buffer) kernel.Buffer {
	if b.Dtype == dt {
		return b
	}
	converted := q.scratch(dt, b.Len)
	q.convert(kernel.Convert{Dst: converted, Src: b})
	return converted
}

// multiplyRounded runs a product on bfloat16 operands, and reports whether cuBLAS could take it.
func (q *queue) multiplyRounded(p product) bool {
	p.a.data, p.b.data = q.inType(bfloat16, p.a.data), q.inType(bfloat16, p.b.data)
	return q.multiplyWithCuBLAS(&p)
}

// widenRows is takeRows from bfloat16 to float32.
func (q *queue) widenRows(k kernel.TakeRows) {
	rows := q.scratch(bfloat16, k.Dst.Len)
	q.takeRows(kernel.TakeRows{Dst: rows, Src: k.Src, Index: k.Index, Outer: k.Outer, Rows: k.Rows, Width: k.Width})
	q.convert(kernel.Convert{Dst: k.Dst, Src: rows})
	if count := k.Dst.Len / k.Width; !k.Bias.IsZero() || k.Fn != kernel.Identity {
		out := output{c: dense(k.Dst, count, k.Width), bias: k.Bias, fn: k.Fn, batches: 1, m: count, n: k.Width}
		q.finishProduct(out, kernel.Buffer{}, 0)
	}
}

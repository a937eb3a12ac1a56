//go:build gpu

package cuda

import (
	"math/bits"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/kernel"
)

// sums is Sums in sums.cuh.
type sums struct {
	dst, exponents, words kernel.Buffer
	bits, pass            int
}

// These are SumsPass in sums.cuh.
const (
	sumAsFloats = iota
	sumExponents
	sumAsIntegers
)

// addUp adds to dst what a kernel gives to Sums.add, which is at most `terms` times for any cell.
// It may launch the kernel twice.
func (q *queue) addUp(dst kernel.Buffer, terms int, launch func(sums)) {
	if q.unordered || terms == 1 {
		launch(sums{dst: dst, pass: sumAsFloats})
		return
	}
	defer q.releaseScratch(q.scratchUsed)
	wordBytes := 2 * dst.Size()
	memory := q.scratch(tensor.Uint8, wordBytes+aligned(4*dst.Len))
	q.fill(kernel.Fill{Dst: memory})
	s := sums{dst: dst, words: memory.Slice(0, wordBytes), exponents: memory.Slice(wordBytes, memory.Len)}
	s.bits = 62 - bits.Len(uint(terms))
	for _, s.pass = range [...]int{sumExponents, sumAsIntegers} {
		launch(s)
	}
	q.launch("sums.finish_sums", dst.Dtype, q.flat(dst.Len), s, dst.Len)
}

// maxSummedCells bounds the scratch memory of addUpParts, unless one part has more. Tests lower it.
var maxSummedCells = 1 << 22

// addUpParts is addUp from zero, for a dst of equal parts that launch can take a few at a time.
func (q *queue) addUpParts(dst kernel.Buffer, parts, terms int, launch func(s sums, from, to int)) {
	q.fill(kernel.Fill{Dst: dst})
	cells, step := dst.Len/parts, parts
	if !q.unordered {
		step = max(maxSummedCells/cells, 1)
	}
	for from := 0; from < parts; from += step {
		to := min(from+step, parts)
		q.addUp(dst.Slice(from*cells, to*cells), terms, func(s sums) { launch(s, from, to) })
	}
}

// partsOf returns some of the equal parts of a buffer.
func partsOf(b kernel.Buffer, parts, from, to int) kernel.Buffer {
	return b.Slice(b.Len/parts*from, b.Len/parts*to)
}

package gemm

import (
	"math"
	"unsafe"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/ints"
)

// pairs returns how many hold k terms.
func pairs(k int) int { return (k + 1) / 2 }

// PairedLen returns the number of elements that a [k, n] matrix takes as Pairs.
func PairedLen(k, n int) int { return PackedLen[float32](pairs(k), n) }

// RepaysPairing reports whether products that may round are faster with a [k, n] matrix that is already Pairs.
func RepaysPairing[T Float](k, n int) bool {
	return isa.Mixed && sizeOf[T]() == 4 && k >= fewestMixedTerms && n >= fewestMixedColumns
}

// Pair is Pack to Pairs, for a dst of PairedLen elements. It needs isa.Mixed.
func Pair[T Float](dst []T, b Matrix[T], k, n int) Matrix[T] {
	return eachPanel(dst, k, n, func(dst []T, col, n int) { PairSerial(dst, b.From(0, col), k, n) })
}

// eachPanel returns dst as the Pairs of a [k, n] matrix, whose columns fill writes, some panels at a time.
func eachPanel[T Float](dst []T, k, n int, fill func(dst []T, col, n int)) Matrix[T] {
	const grain = 1 << 15
	w := PanelWidth[T]()
	pool.For(ints.CeilDiv(n, w), grain/max(k*w, 1), func(from, to int) {
		fill(dst[from*w*pairs(k):], from*w, min(to*w, n)-from*w)
	})
	return Matrix[T]{dst, pairs(k) * w, Pairs}
}

// pairHalves returns the Pairs of a part of bfloat16 weights, in new memory.
func pairHalves[T Float](weights []dtype.BFloat16, b Part) Matrix[T] {
	w, down, across := PanelWidth[T](), b.Stride, 1
	if b.Layout == Transposed {
		down, across = across, down
	}
	return eachPanel(pool.New[T](PairedLen(b.K, b.N)), b.K, b.N, func(dst []T, col, n int) {
		for panel := 0; panel < n; panel += w {
			for r := range b.K {
				row := wordsOf(dst)[panel*pairs(b.K)+r/2*w:][:min(w, n-panel)]
				src := weights[b.First+r*down+(col+panel)*across:]
				for c := range row {
					row[c] |= uint32(src[c*across]) << (r % 2 * 16)
				}
			}
		}
	})
}

func wordsOf[T Float](paired []T) []uint32 {
	return unsafe.Slice((*uint32)(unsafe.Pointer(unsafe.SliceData(paired))), len(paired))
}

// PairSerial is Pair on the calling goroutine.
func PairSerial[T Float](dst []T, b Matrix[T], k, n int) Matrix[T] {
	paired := Matrix[T]{dst, pairs(k) * PanelWidth[T](), Pairs}
	if b.Layout == Transposed {
		_ = dst[PairedLen(k, n)-1]
		pairColumns(paired, b, k, n)
	} else {
		PairAcross(Matrix[T]{dst, paired.Stride, Panels}, b, k, n)
	}
	return paired
}

// PairAlong rounds each two neighbours in a row of src [rows, n] into one element of dst. Both are RowMajor.
// It may write zeros to the end of a row's last panel, and needs isa.Mixed.
func PairAlong[T Float](dst, src Matrix[T], rows, n int) {
	_, _ = dst.Data[dst.offset(rows-1, ints.RoundUp(pairs(n), PanelWidth[T]())-1)], src.Data[src.offset(rows-1, n-1)]
	pairAlongVector(&dst.Data[0], dst.Stride, &src.Data[0], src.Stride, rows, n)
}

// PairAcross is PairAlong for neighbours in a column, between matrices that are RowMajor or Panels. dst may be src.
func PairAcross[T Float](dst, src Matrix[T], rows, n int) {
	_, _ = dst.Data[dst.offset(pairs(rows)-1, ints.RoundUp(n, PanelWidth[T]())-1)], src.Data[src.offset(rows-1, n-1)]
	dstStep, dstPanel := dst.steps()
	srcStep, srcPanel := src.steps()
	pairAcrossVector(&dst.Data[0], dstStep, dstPanel, &src.Data[0], srcStep, srcPanel, rows, n)
}

// RoundedLen returns the number of elements that Round needs for a [rows, n] matrix.
func RoundedLen(rows, n int) int { return 3 * rows * ints.RoundUp(pairs(n), PanelWidth[float32]()) }

// Round returns a copy in dst of the RowMajor src [rows, n], rounded as products round it. It needs isa.Mixed.
func Round[T Float](dst []T, src Matrix[T], rows, n int) Matrix[T] {
	size := RoundedLen(rows, n) / 3
	paired := dst[2*size:][:size]
	PairAlong(Rows(paired, size/rows), src, rows, n)
	rounded := dst[:2*size]
	vec.Widen(rounded, unsafe.Slice((*dtype.BFloat16)(unsafe.Pointer(&paired[0])), len(rounded)))
	return Rows(rounded, 2*size/rows)
}

// steps returns the distances to the next row and to the next panel of a matrix that is RowMajor or Panels.
func (m Matrix[T]) steps() (row, panel int) {
	if m.Layout == Panels {
		return PanelWidth[T](), m.Stride
	}
	return m.Stride, PanelWidth[T]()
}

// pairColumns pairs a transposed b first, which leaves half as much to transpose.
func pairColumns[T Float](paired, b Matrix[T], k, n int) {
	const terms = 256
	var columns [16 * terms / 2]T
	for col, w := 0, PanelWidth[T](); col < n; col += w {
		for first := 0; first < k; first += terms {
			width, depth := min(w, n-col), min(terms, k-first)
			PairAlong(Rows(columns[:], terms/2), b.From(first, col).transposed(), width, depth)
			vec.Transpose(paired.From(first, col).Data, w, columns[:], terms/2, width, pairs(depth))
		}
	}
}

// unpair widens a panel of pairs into a panel of twice the length.
func unpair[T Float](dst, panel []T) {
	w := PanelWidth[T]()
	for i, pair := range wordsOf(panel) {
		at := 2*i - i%w
		dst[at], dst[at+w] = T(math.Float32frombits(pair<<16)), T(math.Float32frombits(pair&0xffff0000))
	}
}

package vec

import (
	"unsafe"

	"github.com/nn/nn/internal/cpu/isa"
)

// Transpose sets dst[c·dstStride + r] = src[r·srcStride + c] for r < rows and c < cols,
// bit for bit. The two must not overlap.
func Transpose[T Float](dst []T, dstStride int, src []T, srcStride, rows, cols int) {
	if rows == 0 || cols == 0 {
		return
	}
	_, _ = dst[(cols-1)*dstStride+rows-1], src[(rows-1)*srcStride+cols-1]
	if isa.Vector && min(rows, cols) >= isa.Lanes[T]() {
		transposeVector(&dst[0], dstStride, &src[0], srcStride, rows, cols)
		return
	}
	if rows < cols {
		for r := range rows {
			for c, v := range src[r*srcStride:][:cols] {
				dst[c*dstStride+r] = v
			}
		}
		return
	}
	for c := range cols {
		out := dst[c*dstStride:][:rows]
		for r := range out {
			out[r] = src[r*srcStride+c]
		}
	}
}

// CopyRows sets dst[r·dstStride + c] = src[r·srcStride + c] for r < rows and c < width,
// bit for bit. The two must not overlap.
func CopyRows[T Float](dst []T, dstStride int, src []T, srcStride, rows, width int) {
	if rows == 0 || width == 0 {
		return
	}
	_, _ = dst[(rows-1)*dstStride+width-1], src[(rows-1)*srcStride+width-1]
	if isa.Vector {
		copyRowsVector(&dst[0], dstStride, &src[0], srcStride, rows, width)
		return
	}
	for r := range rows {
		copy(dst[r*dstStride:][:width], src[r*srcStride:])
	}
}

// RowsAhead is the most rows that TakeRows draws into the cache before it copies them.
const RowsAhead = 16

// Long rows of a table too large for the cache are copied several at once, as memory serves
// several streams faster than one.
const farTableBytes, farRowBytes = 8 << 20, 512

// TakeRows fills dst with the rows of src that start at starts, which the caller has checked.
// The last RowsAhead of starts are only drawn into the cache. dst must not overlap src.
func TakeRows[T Float](dst, src []T, starts []int, width int) {
	rows, size := len(starts)-RowsAhead, int(unsafe.Sizeof(T(0)))
	switch dst = dst[:rows*width]; {
	case !isa.Vector || len(dst) == 0:
		for i, start := range starts[:rows] {
			copy(dst[i*width:][:width], src[start:])
		}
	case len(src)*size >= farTableBytes && width*size >= farRowBytes:
		const streams = 8
		for i := 0; i < rows; i += streams {
			takeFarRowsVector(&dst[i*width], &src[0], &starts[i], &starts[i+streams], min(streams, rows-i), width)
		}
	default:
		const aheadBytes = 2048 // covers the latency of memory
		takeRowsVector(&dst[0], &src[0], &starts[0], &starts[min(1+aheadBytes/(width*size), RowsAhead)], rows, width)
	}
}

//go:build gpu

package cuda

import (
	"math/bits"
	"runtime"
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

func init() {
	implement(plainTypes, (*queue).fill)
	implement(plainTypes, (*queue).copy)
	implement(plainTypes, (*queue).copyStrided)
}

// wordTypes are the variants of WORD_KERNELS, by the logarithm of their size.
var wordTypes = [...]kernel.Dtype{tensor.Uint8, tensor.Uint16, tensor.Uint32, tensor.Uint64, tensor.Complex128}

// wordFor returns the variant of WORD_KERNELS that moves one element of dt at a time.
func wordFor(dt kernel.Dtype) kernel.Dtype { return wordTypes[bits.TrailingZeros(uint(dt.Size()))] }

// widestWord returns the variant that moves most at a time between two buffers, in runs whose
// lengths and distances are `elements` or'ed together, and how many elements make one of its words.
func widestWord(a, b kernel.Buffer, elements int) (word kernel.Dtype, each int) {
	size := int(a.Dtype.Size())
	log := bits.TrailingZeros(uint(a.Offset | b.Offset | elements*size | 16))
	return wordTypes[log], 1 << log / size
}

func (q *queue) fill(k kernel.Fill) {
	word, each, value := wordFor(k.Dst.Dtype), 1, patternOf(k.Dst.Dtype, k.Value)
	if value == (pattern{}) {
		word, each = widestWord(k.Dst, k.Dst, k.Dst.Len)
	}
	n := k.Dst.Len / each
	q.launch("move.fill", word, q.flat(n), k.Dst, n, value)
}

func (q *queue) copy(k kernel.Copy) {
	word, each := widestWord(k.Dst, k.Src, k.Dst.Len)
	n := k.Dst.Len / each
	q.launch("move.copy", word, q.flat(n), k.Dst, k.Src, n)
}

// maxCopies is MAX_COPIES in move.cu.
const maxCopies = 128

type byteCopy struct {
	dst, src uintptr
	bytes    int
}

// CopyEach makes copies that do not depend on each other, many to a launch. The gate is optional.
func (g *gpu) CopyEach(copies []kernel.Copy, gate kernel.Buffer) error {
	defer runtime.KeepAlive(copies)
	return g.do(func() error {
		q := g.main
		q.err = nil
		for some := range slices.Chunk(copies, maxCopies) {
			var packed [maxCopies]byteCopy
			longest := 1
			for i, c := range some {
				packed[i], longest = byteCopy{q.pointer(c.Dst), q.pointer(c.Src), c.Dst.Size()}, max(longest, c.Dst.Size())
			}
			size := q.flat(ints.CeilDiv(longest, 16))
			size.blocks[1] = len(some)
			q.launch("move.copy_each", untyped, size, gate, packed)
		}
		return q.err
	})
}

func (q *queue) copyStrided(k kernel.CopyStrided) {
	space, last := stridedOf(k.Shape, k.DstStrides, k.SrcStrides), len(k.Shape)-1
	word := wordFor(k.Dst.Dtype)
	if k.DstStrides[last] == 1 && k.SrcStrides[last] == 1 {
		runs, each := k.Shape[last], 0
		for axis := range last {
			runs |= k.DstStrides[axis] | k.SrcStrides[axis]
		}
		word, each = widestWord(k.Dst, k.Src, runs)
		space.shape[last] /= each
		for axis := range last {
			space.first[axis] /= each
			space.second[axis] /= each
		}
	} else if rows, columns := slices.Index(k.SrcStrides, 1), slices.Index(k.DstStrides, 1); rows >= 0 && columns >= 0 &&
		rows != columns && min(k.Shape[rows], k.Shape[columns]) >= warp/2 {
		space.shape[rows], space.shape[columns] = 1, 1
		tiles := space.size() * ints.CeilDiv(k.Shape[rows], warp) * ints.CeilDiv(k.Shape[columns], warp)
		size := q.blocks(tiles)
		size.threads = [3]int{warp, block / warp}
		q.launch("move.transpose", word, size, k.Dst, k.Src, tiles, k.Shape[rows], k.Shape[columns], k.DstStrides[rows], k.SrcStrides[columns], space)
		return
	}
	q.launch("move.copy_strided", word, q.flat(space.size()), k.Dst, k.Src, space.size(), space)
}

package vec

import (
	"math"

	"github.com/nn/nn/internal/formula"
	"github.com/nn/nn/internal/kernel"
)

// partialBlock is how many results of a Partial row are held back, as they may overwrite its operands.
const partialBlock = 512

// mapExtra is Map for an Extra row, in vector code.
func mapExtra[T Float](f kernel.Formula, y, x []T) {
	fn, p, q := int(f.Fn)-formula.CommonFunctions, T(f.P), T(f.Q)
	if !f.Fn.Row().Partial {
		mapExtraVector(fn, y, x, p, q)
		return
	}
	var held [partialBlock]T
	for at := 0; at < len(y); at += partialBlock {
		block := held[:min(partialBlock, len(y)-at)]
		mapExtraVector(fn, block, x[at:], p, q)
		forEachNaN(block, func(i int) { mapPortable(f.Fn, block[i:i+1], x[at+i:], float64(p), float64(q)) })
		copy(y[at:], block)
	}
}

// binaryExtra is BinaryRows for an Extra row, in vector code.
func binaryExtra[T Float](fn kernel.Operator, dst []T, rows, width int, a, b Operand[T]) {
	variant := (int(fn)-formula.CommonOperators)<<2 | a.Step<<1 | b.Step
	if !fn.Row().Partial {
		binaryExtraVector(variant, &dst[0], &a.Data[0], &b.Data[0], rows, width, a.Stride, b.Stride)
		return
	}
	var held [partialBlock]T
	together := max(1, partialBlock/width)
	for r := 0; r < rows; r += together {
		for c := 0; c < width; c += partialBlock {
			height, length := min(together, rows-r), min(partialBlock, width-c)
			block := held[:height*length]
			binaryExtraVector(variant, &block[0], &a.from(r, c)[0], &b.from(r, c)[0], height, length, a.Stride, b.Stride)
			forEachNaN(block, func(i int) {
				row, column := r+i/length, c+i%length
				binaryPortable(fn, block[i:i+1], a.from(row, column), b.from(row, column), 0, 0)
			})
			copy(dst[r*width+c:], block)
		}
	}
}

func (o Operand[T]) from(row, column int) []T { return o.Data[row*o.Stride+column*o.Step:] }

func forEachNaN[T Float](x []T, visit func(i int)) {
	if !math.IsNaN(float64(Sum(x))) {
		return
	}
	for i, v := range x {
		if math.IsNaN(float64(v)) {
			visit(i)
		}
	}
}

package gemm

import (
	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

// These match the constants of the generator.
const (
	stripRows      = 6
	flagAccumulate = 1
	flagReLU       = 2
	flagOneStream  = 4
	packedRows     = 8
	dotColumns     = 4
	widePanels     = 4
)

// tileWidth returns the number of columns that the micro-kernel takes at once at full speed.
func tileWidth[T Float]() int {
	if isa.Wide {
		return widePanels * PanelWidth[T]()
	}
	return PanelWidth[T]()
}

// steps is the distances between neighbouring elements of the operands.
type steps struct{ aRow, aTerm, bTerm, bPanel int }

// strips runs the micro-kernel down C. B is not Transposed.
func (p *Product[T]) strips() {
	w := PanelWidth[T]()
	s := steps{p.A.Stride, 1, p.B.Stride, w}
	if p.A.Layout == Transposed {
		s.aRow, s.aTerm = 1, p.A.Stride
	}
	if p.B.Layout == Panels {
		s.bTerm, s.bPanel = w, p.B.Stride
	}
	for row, rows := 0, 0; row < p.M; row += rows {
		rows = p.stripAt(row)
		if isa.Vector {
			p.vectorStrip(row, rows, s)
			continue
		}
		for i := row; i < row+rows; i++ {
			p.portableRow(i, s)
		}
	}
}

// suitsOneStream reports whether one row meets packed weights that may lie in the second cache. With AVX-512,
// that serves one stream of lines up to twice as fast as several.
func (p *Product[T]) suitsOneStream() bool {
	return isa.Wide && p.M == 1 && p.A.Layout == RowMajor && p.B.Layout == Panels && p.K*p.N*sizeOf[T]() <= 4*blockBytes
}

func (p *Product[T]) oneStream() {
	bias, rowBias, flags := p.epilogue(0)
	stripVector(1, p.N, p.K, &p.A.Data[0], p.A.Stride, 1, &p.B.Data[0], PanelWidth[T](), p.B.Stride,
		&p.C[0], p.CStride, bias, rowBias, flags|flagOneStream)
	p.activate(0, 1)
}

// stripAt returns the rows of a strip. Those of under 4 run below peak, so the last three share their rows evenly.
func (p *Product[T]) stripAt(row int) int {
	if left := p.M - row; left < 3*stripRows {
		return ints.CeilDiv(left, ints.CeilDiv(left, stripRows))
	}
	return stripRows
}

// epilogue returns the arguments by which a micro-kernel finishes the strip from a row on.
func (p *Product[T]) epilogue(row int) (bias, rowBias *T, flags int) {
	if len(p.Bias) > 0 {
		bias = &p.Bias[:p.N][0]
	}
	if len(p.RowBias) > 0 {
		rowBias = &p.RowBias[:p.M][row]
	}
	if p.Accumulate {
		flags |= flagAccumulate
	}
	if p.Fn == kernel.ReLU {
		flags |= flagReLU
	}
	return bias, rowBias, flags
}

func (p *Product[T]) vectorStrip(row, rows int, s steps) {
	bias, rowBias, flags := p.epilogue(row)
	stripVector(rows, p.N, p.K, &p.A.Data[row*s.aRow], s.aRow, s.aTerm, &p.B.Data[0], s.bTerm, s.bPanel,
		&p.C[row*p.CStride], p.CStride, bias, rowBias, flags)
	p.activate(row, rows)
}

// activate applies the activations that the micro-kernels lack.
func (p *Product[T]) activate(row, rows int) {
	if p.Fn != kernel.Identity && p.Fn != kernel.ReLU {
		for i := row; i < row+rows; i++ {
			vec.Activate(p.Fn, p.row(i), p.row(i))
		}
	}
}

func (p *Product[T]) portableRow(i int, s steps) {
	const span = 8 // sums held in registers; it divides PanelWidth
	w, a, c := PanelWidth[T](), p.A.Data[i*s.aRow:], p.row(i)
	if !p.Accumulate {
		clear(c)
	}
	for col := 0; col < p.N; col += span {
		b, out := p.B.Data[col/w*s.bPanel+col%w:], c[col:min(col+span, p.N)]
		var sums [span]T
		if len(out) == span {
			sums = portableSpan(a, b, p.K, s.aTerm, s.bTerm)
		} else {
			for k := range p.K {
				for j := range out {
					sums[j] += a[k*s.aTerm] * b[k*s.bTerm+j]
				}
			}
		}
		for j := range out {
			out[j] += sums[j]
		}
	}
	p.finishRow(i)
}

func portableSpan[T Float](a, b []T, terms, aTerm, bTerm int) [8]T {
	var s0, s1, s2, s3, s4, s5, s6, s7 T
	for k := range terms {
		x, y := a[k*aTerm], (*[8]T)(b[k*bTerm:])
		s0, s1, s2, s3 = s0+x*y[0], s1+x*y[1], s2+x*y[2], s3+x*y[3]
		s4, s5, s6, s7 = s4+x*y[4], s5+x*y[5], s6+x*y[6], s7+x*y[7]
	}
	return [8]T{s0, s1, s2, s3, s4, s5, s6, s7}
}

// dots takes each element as a dot product. A is RowMajor and B is Transposed.
func (p *Product[T]) dots() {
	for col := 0; col < p.N; col += dotColumns {
		b, n := p.B.Data[col*p.B.Stride:], min(dotColumns, p.N-col)
		for i := range p.M {
			a, out := p.A.Data[i*p.A.Stride:][:p.K], p.row(i)[col:][:n]
			var sums [dotColumns]T
			if isa.Vector && n == dotColumns {
				dotsVector(&sums[0], a, &b[0], p.B.Stride)
			} else {
				for j := range n {
					sums[j] = vec.Dot(a, b[j*p.B.Stride:])
				}
			}
			for j := range out {
				if p.Accumulate {
					sums[j] += out[j]
				}
				out[j] = sums[j]
			}
		}
	}
	for i := range p.M {
		p.finishRow(i)
	}
}

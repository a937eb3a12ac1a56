package eightbit

import (
	"math"
	"unsafe"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

// settings is the numbers of the epilogue, in the order that its assembly reads them.
type settings struct{ residualGain, gain, shift, low, high float32 }

// ending is how sums become outputs. A function that only limits its argument takes no pass of its own.
type ending struct {
	before, after settings // around the function, if it is apart
	apart         bool
}

func endingOf(k *kernel.ByteConv) ending {
	infinity := float32(math.Inf(1))
	e := ending{before: settings{k.ResidualGain, 1, 0, -infinity, infinity}}
	e.after = settings{k.ResidualGain, k.Gain, k.Shift, -infinity, infinity}
	low, high, limits := k.Fn.Bounds()
	if e.apart = !limits; limits {
		a, b := mulAdd(float32(low), k.Gain, k.Shift), mulAdd(float32(high), k.Gain, k.Shift)
		e.after.low, e.after.high = min(a, b), max(a, b)
	}
	if k.Y.Dtype == tensor.Uint8 {
		e.after.low, e.after.high = min(max(e.after.low, 0), math.MaxUint8), min(max(e.after.high, 0), math.MaxUint8)
	}
	return e
}

// mulAdd rounds as a fused multiply-add nearly always does.
func mulAdd(a, b, c float32) float32 { return float32(float64(a)*float64(b) + float64(c)) }

// grid is rows of elements of 1 or 4 bytes. The zero grid is absent.
type grid struct {
	data         []byte
	stride, size int // in bytes
}

func gridOf(b kernel.Buffer, columns int) grid {
	if b.IsZero() {
		return grid{}
	}
	size := int(b.Dtype.Size())
	return grid{b.Bytes(), columns * size, size}
}

func (g grid) from(row, column int) grid {
	g.data = g.data[row*g.stride+column*g.size:]
	return g
}

func scratchGrid(room *[patchRows * patchColumns]int32, columns, size int) grid {
	return grid{unsafe.Slice((*byte)(unsafe.Pointer(room)), unsafe.Sizeof(*room)), columns * size, size}
}

func (g grid) at(row, column int) unsafe.Pointer {
	return unsafe.Pointer(&g.data[row*g.stride+column*g.size])
}

func (g grid) copyFrom(src grid, rows, columns int) {
	for row := range rows {
		copy(g.data[row*g.stride:], src.data[row*src.stride:][:columns*src.size])
	}
}

// channel returns the output channel of the patch's first column.
func (j *job) channel(p *patch) int { return p.group*j.layout.Columns + p.first }

// finish writes the outputs of a patch. One that ends within a panel goes by way of scratch memory.
func (j *job) finish(p *patch) {
	y, residual := j.y.from(p.row, j.channel(p)), j.residual.from(p.row, j.channel(p))
	if j.toIntegers {
		j.finishIntegers(p, y)
		return
	}
	width, out := ints.RoundUp(p.columns, panel), y
	if width != p.columns {
		out = scratchGrid(&p.staged, width, y.size)
		if residual.size > 0 {
			staged := scratchGrid(&p.values, width, residual.size)
			if j.ending.apart { // which needs values, but writes out only after it has read the residual
				staged = scratchGrid(&p.staged, width, residual.size)
			}
			staged.copyFrom(residual, p.rows, p.columns)
			residual = staged
		}
	}
	sums, source := scratchGrid(&p.sums, patchColumns, 4), fromSums
	switch residual.size {
	case 4:
		source = fromSumsAndFloats
	case 1:
		source = fromSumsAndBytes
	}
	if j.ending.apart {
		values := scratchGrid(&p.values, width, 4)
		j.rescale(p, values, sums, residual, source, &j.ending.before)
		floats := unsafe.Slice((*float32)(values.at(0, 0)), p.rows*width)
		vec.Map(j.Fn, floats, floats)
		sums, source = values, fromFloats
	}
	j.rescale(p, out, sums, residual, source, &j.ending.after)
	if width != p.columns {
		y.copyFrom(out, p.rows, p.columns)
	}
}

// What rescale starts from, as in the generator.
const (
	fromSums = iota
	fromSumsAndFloats
	fromSumsAndBytes
	fromFloats
)

func (j *job) rescale(p *patch, y, from, residual grid, source int, s *settings) {
	first := j.channel(p)
	totals, scale, bias := kernel.Elems[int32](j.Totals)[first:], kernel.Elems[float32](j.Scale)[first:], kernel.Elems[float32](j.Bias)[first:]
	if isa.Vector {
		variant := 2 * source
		if y.size == 1 {
			variant++
		}
		finishVector(&y.data[0], &from.data[0], unsafe.SliceData(residual.data), y.stride, from.stride, residual.stride,
			p.rows, p.columns, (*int32)(unsafe.Pointer(&p.ranges)), &totals[0], &scale[0], &bias[0], &s.residualGain, variant)
		return
	}
	for row, r := range p.ranges[:p.rows] {
		for i := range p.columns {
			v := *(*float32)(from.at(row, i))
			if source != fromFloats {
				v = mulAdd(float32(*(*int32)(from.at(row, i))+r.minusZero*totals[i])*scale[i], r.scale, bias[i])
			}
			switch source {
			case fromSumsAndFloats:
				v = mulAdd(*(*float32)(residual.at(row, i)), s.residualGain, v)
			case fromSumsAndBytes:
				v = mulAdd(float32(*(*uint8)(residual.at(row, i))), s.residualGain, v)
			}
			if v = min(max(mulAdd(v, s.gain, s.shift), s.low), s.high); y.size == 1 {
				*(*uint8)(y.at(row, i)) = toByte(v)
			} else {
				*(*float32)(y.at(row, i)) = v
			}
		}
	}
}

func (j *job) finishIntegers(p *patch, y grid) {
	totals := kernel.Elems[int32](j.Totals)[j.channel(p):][:p.columns]
	for row, r := range p.ranges[:p.rows] {
		out, sums := unsafe.Slice((*int32)(y.at(row, 0)), p.columns), p.sums[row*patchColumns:]
		for i, total := range totals {
			out[i] = sums[i] + r.minusZero*total
		}
	}
}

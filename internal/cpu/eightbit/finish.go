package eightbit

import (
	"math"
	"slices"
	"unsafe"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/cpu/eightbit/epilogue"
	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

// settings is the numbers of the epilogue that all channels share, in the order that its assembly reads them.
type settings struct{ residualGain, low, high float32 }

// ending is how sums become outputs. A function that only limits its argument takes no pass of its own.
type ending struct {
	settings
	apart                    bool
	target                   int
	totals                   []int32
	scale, bias, gain, shift []float32
}

func endingOf(k *kernel.ByteConv) ending {
	low, high, limits := k.Fn.Bounds()
	if !limits {
		low, high = math.Inf(-1), math.Inf(1)
	}
	e := ending{settings{k.ResidualGain, float32(low), float32(high)}, !limits, epilogue.ToFloats, kernel.Elems[int32](k.Totals),
		kernel.Elems[float32](k.Scale), kernel.Elems[float32](k.Bias), kernel.Elems[float32](k.Gain), kernel.Elems[float32](k.Shift)}
	switch {
	case k.Y.Dtype == tensor.Uint8:
		e.target = epilogue.ToBytes
	case k.Y.Dtype == tensor.Int32:
		e.target = toIntegers
	case e.gain == nil && k.Residual.IsZero() && isa.Vector && (k.Fn.Fn == kernel.GELU || k.Fn.Fn == kernel.GELUTanh):
		if e.apart, e.target = false, epilogue.ToGELU; k.Fn.Fn == kernel.GELUTanh {
			e.target = epilogue.ToGELUTanh
		}
	case e.gain == nil && (e.apart || k.Fn.Fn == kernel.Identity):
		e.target = epilogue.ToPlainFloats
	}
	return e
}

// ones and zeros stand for a gain and a shift that are left out.
var ones, zeros = slices.Repeat([]float32{1}, patchColumns), make([]float32, patchColumns)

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

// finish writes the outputs of a patch. Without AVX-512, one that ends within a panel goes by way of scratch memory.
func (j *job) finish(p *patch) {
	y, residual := j.y.from(p.row, j.channel(p)), j.residual.from(p.row, j.channel(p))
	if j.ending.target == toIntegers {
		j.finishIntegers(p, y)
		return
	}
	width, out := ints.RoundUp(p.columns, panel), y
	overruns := width != p.columns && !isa.Wide
	if overruns {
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
	sums, source := scratchGrid(&p.sums, patchColumns, 4), epilogue.FromSums
	switch residual.size {
	case 4:
		source = epilogue.FromSumsAndFloats
	case 1:
		source = epilogue.FromSumsAndBytes
	}
	if j.ending.apart {
		if isa.Wide {
			width = p.columns
		}
		values := scratchGrid(&p.values, width, 4)
		j.rescale(p, values, sums, residual, source, epilogue.ToPlainFloats)
		floats := unsafe.Slice((*float32)(values.at(0, 0)), p.rows*width)
		vec.Map(j.Fn, floats, floats)
		sums, source = values, epilogue.FromFloats
	}
	j.rescale(p, out, sums, residual, source, j.ending.target)
	if overruns {
		y.copyFrom(out, p.rows, p.columns)
	}
}

// toIntegers is the target that finishIntegers serves.
const toIntegers = epilogue.Targets

func (j *job) rescale(p *patch, y, from, residual grid, source, target int) {
	e, first := &j.ending, j.channel(p)
	totals, scale, bias, gain, shift := e.totals[first:], e.scale[first:], e.bias[first:], ones, zeros
	if e.gain != nil {
		gain, shift = e.gain[first:], e.shift[first:]
	}
	if isa.Vector {
		finishVector(&y.data[0], &from.data[0], unsafe.SliceData(residual.data), y.stride, from.stride, residual.stride, p.rows, p.columns,
			(*int32)(unsafe.Pointer(&p.ranges)), &totals[0], &scale[0], &bias[0], &gain[0], &shift[0], &e.residualGain, source*epilogue.Targets+target)
		return
	}
	for row, r := range p.ranges[:p.rows] {
		for i := range p.columns {
			v := *(*float32)(from.at(row, i))
			if source != epilogue.FromFloats {
				v = mulAdd(float32(*(*int32)(from.at(row, i))+r.minusZero*totals[i])*scale[i], r.scale, bias[i])
			}
			switch source {
			case epilogue.FromSumsAndFloats:
				v = mulAdd(*(*float32)(residual.at(row, i)), e.residualGain, v)
			case epilogue.FromSumsAndBytes:
				v = mulAdd(float32(*(*uint8)(residual.at(row, i))), e.residualGain, v)
			}
			if target != epilogue.ToPlainFloats {
				v = mulAdd(min(max(v, e.low), e.high), gain[i], shift[i])
			}
			if target == epilogue.ToBytes {
				*(*uint8)(y.at(row, i)) = toByte(v)
			} else {
				*(*float32)(y.at(row, i)) = v
			}
		}
	}
}

func (j *job) finishIntegers(p *patch, y grid) {
	totals := j.ending.totals[j.channel(p):][:p.columns]
	for row, r := range p.ranges[:p.rows] {
		out, sums := unsafe.Slice((*int32)(y.at(row, 0)), p.columns), p.sums[row*patchColumns:]
		for i, total := range totals {
			out[i] = sums[i] + r.minusZero*total
		}
	}
}

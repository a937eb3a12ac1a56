package eightbit

import (
	"encoding/binary"

	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/kernel"
)

// slack is how far past its last byte a kernel may read.
const slack = 64

// image is a batch of bytes with channels last, in which every tap of a window has a place.
type image struct {
	kernel.Window
	batch, channels int
	size            kernel.Spatial // with the padding
	data            []uint8
	loan            pool.Loan[uint8]
}

func newImage(w kernel.Window, batch, channels int, x []uint8) image {
	m := image{Window: w, batch: batch, channels: channels, data: x}
	for a := range m.size {
		m.size[a] = w.PadBegin[a] + max(w.In[a], w.Position(a, w.Out[a]-1, w.Kernel[a]-1)+1)
	}
	return m
}

func (m *image) hasPadding() bool { return m.size != m.In }

// pad moves the image to a copy that has its padding and slack. filler gives the padding of each image.
// With signed, 128 is taken from each byte.
func (m *image) pad(filler func(image int) uint8, signed bool) {
	x, width := m.data, m.size[2]*m.channels
	lines, before, inside := m.batch*m.size[0]*m.size[1], m.PadBegin[2]*m.channels, m.In[2]*m.channels
	m.loan = pool.Borrow[uint8](lines*width + slack)
	m.data = m.loan.Data
	pool.For(lines, byteGrain/width, func(from, to int) {
		for i := from; i < to; i++ {
			line, b := m.data[i*width:][:width], i/m.size[1]/m.size[0]
			d, h := i/m.size[1]%m.size[0]-m.PadBegin[0], i%m.size[1]-m.PadBegin[1]
			if d < 0 || d >= m.In[0] || h < 0 || h >= m.In[1] {
				fill(line, filler(b))
				continue
			}
			copy(line[before:], x[((b*m.In[0]+d)*m.In[1]+h)*inside:][:inside])
			if inside < width {
				fill(line[:before], filler(b))
				fill(line[before+inside:], filler(b))
			}
		}
		if signed {
			flipSigns(m.data[from*width : to*width])
		}
	})
}

func fill(x []uint8, value uint8) {
	if value == 0 || len(x) == 0 {
		clear(x)
		return
	}
	x[0] = value
	for n := 1; n < len(x); n *= 2 {
		copy(x[n:], x[:n])
	}
}

func flipSigns(x []uint8) {
	for ; len(x) >= 8; x = x[8:] {
		binary.LittleEndian.PutUint64(x, binary.LittleEndian.Uint64(x)^0x8080808080808080)
	}
	for i := range x {
		x[i] ^= 0x80
	}
}

// offset returns the distance of a position from the start of the data.
func (m *image) offset(d, h, w int) int { return ((d*m.size[1]+h)*m.size[2] + w) * m.channels }

// windows sets starts to where the windows of the outputs from first on begin.
func (m *image) windows(starts []int, first int) {
	if m.size.Volume() == 1 {
		for i := range starts {
			starts[i] = (first + i) * m.channels
		}
		return
	}
	step := m.Stride[2] * m.channels
	for line, w := first/m.Out[2], first%m.Out[2]; len(starts) > 0; line, w = line+1, 0 {
		plane := line / m.Out[1]
		at := m.offset(plane/m.Out[0]*m.size[0]+plane%m.Out[0]*m.Stride[0], line%m.Out[1]*m.Stride[1], w*m.Stride[2])
		n := min(m.Out[2]-w, len(starts))
		for i := range starts[:n] {
			starts[i] = at + i*step
		}
		starts = starts[n:]
	}
}

// terms lends the offsets within a window of each block of its runs, and then -1. A run is one or more taps.
func (m *image) terms(runs, blocks int) pool.Loan[int] {
	table, taps := pool.Borrow[int](runs*blocks+1), m.Kernel.Volume()/runs
	for run := range runs {
		tap := run * taps
		line := tap / m.Kernel[2]
		at := m.offset(line/m.Kernel[1]*m.Dilation[0], line%m.Kernel[1]*m.Dilation[1], tap%m.Kernel[2]*m.Dilation[2])
		for block := range blocks {
			table.Data[run*blocks+block] = at + block*kernel.BlockTerms
		}
	}
	table.Data[runs*blocks] = -1
	return table
}

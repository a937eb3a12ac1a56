package convolve

import (
	"slices"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

// A depthwise 3x3 filter has so little to multiply that copying a window would cost as much again.
// These passes read the planes where they lie, a band of rows at a time.

const (
	side      = 3
	slideTaps = side * side
	bandBytes = 8 << 10 // of the larger of a band's two arrays
	bandRows  = 12      // at least, since neighbouring bands read two rows twice
)

// slide works on a band y [rows, columns], whose first filter has its corner at (top, -left) of the
// plane x [height, width]. Meanwhile it brings as much memory into the cache, from aheadY and aheadX on.
//
// slide1 and slide2 have those strides, and set y. Their Grad forms read y, and set w to the gradients of
// the taps and the bias. slideBack is the transpose of slide2: it sets y [2·rows, 2·columns], where columns
// is whole vectors, and leaves the first two rows unfinished.
type slide[T kernel.Float] func(y, x, w []T, bias T, top, left, height, width, rows, columns int, aheadY, aheadX *T)

func suitsSliding[T kernel.Float](g *kernel.ConvGeometry) bool {
	const mostPadding, mostColumns = side - 1, 1 << 14
	return isa.Vector && g.Groups == g.InChannels && g.Groups == g.OutChannels && g.Kernel == kernel.Spatial{1, side, side} &&
		g.In[0] == 1 && g.Out[0] == 1 && g.PadBegin[0] == 0 && max(g.PadBegin[1], g.PadBegin[2]) <= mostPadding &&
		g.Dilation[1] == 1 && g.Dilation[2] == 1 && g.Stride[1] == g.Stride[2] && g.Stride[1] <= 2 &&
		min(g.In[2], g.Out[2]) >= isa.Lanes[T]() && max(g.In[2], g.Out[2]) <= mostColumns
}

// banding cuts the planes of y into bands.
type banding[T kernel.Float] struct {
	y, x             []T
	ySize, xSize     kernel.Spatial
	channels, planes int
	rows, bands      int // in a band, and in a plane
}

func newBanding[T kernel.Float](g *kernel.ConvGeometry, y, x kernel.Buffer, ySize, xSize kernel.Spatial,
	fewestRows int,
) *banding[T] {
	bytes := max(ySize.Volume(), xSize.Volume()) * int(y.Dtype.Size())
	rows := ints.RoundUp(ints.CeilDiv(ySize[1], max(min(bytes/bandBytes, ySize[1]/fewestRows), 1)), 2)
	return &banding[T]{kernel.Elems[T](y), kernel.Elems[T](x), ySize, xSize, g.Groups, g.Batch * g.Groups, rows, ints.CeilDiv(ySize[1], rows)}
}

// band is rows of one plane of y, from first on.
type band[T kernel.Float] struct {
	index, channel, first, rows int
	y, x                        []T // the band, and the whole plane
	aheadY, aheadX              *T
}

// each runs do on every band, with room elements of scratch.
func (p *banding[T]) each(room int, do func(b *band[T], scratch []T)) {
	const grain = 1 << 13
	count, yPlane, xPlane := p.planes*p.bands, p.ySize.Volume(), p.xSize.Volume()
	pool.For(count, grain*p.bands/max(yPlane, xPlane), func(from, to int) {
		defer flushDenormals().restore()
		scratch := pool.Borrow[T](room)
		defer scratch.Return()
		plane, xBand := from/p.bands, p.rows*p.xSize[1]/p.ySize[1]*p.xSize[2]
		b := &band[T]{channel: plane % p.channels}
		for part := from % p.bands; from < to; from++ {
			b.index, b.first = from, part*p.rows
			b.rows = min(p.rows, p.ySize[1]-b.first)
			start, size := plane*yPlane+b.first*p.ySize[2], b.rows*p.ySize[2]
			b.y, b.x = p.y[start:][:size], p.x[plane*xPlane:][:xPlane]
			b.aheadY, b.aheadX = &p.y[min(start+size, len(p.y)-1)], &p.x[min(plane*xPlane+min((part+1)*xBand, xPlane), len(p.x)-1)]
			do(b, scratch.Data)
			if part++; part == p.bands {
				part, plane = 0, plane+1
				if b.channel++; b.channel == p.channels {
					b.channel = 0
				}
			}
		}
	})
}

func (p *banding[T]) slide(run slide[T], b *band[T], w []T, bias T, stride, above, left int) {
	run(b.y, b.x, w, bias, b.first*stride-above, left, p.xSize[1], p.xSize[2], b.rows, p.ySize[2], b.aheadY, b.aheadX)
}

func biasOf[T kernel.Float](bias []T, channel int) T {
	if bias == nil {
		return 0
	}
	return bias[channel]
}

func slideForward[T kernel.Float](c *kernel.Conv) {
	p := newBanding[T](&c.ConvGeometry, c.Y, c.X, c.Out, c.In, bandRows)
	w, bias, fn := kernel.Elems[T](c.W), kernel.Elems[T](c.Bias), c.Fn
	stride, pad := c.Stride[1], c.PadBegin
	run := [...]slide[T]{1: slide1Vector[T], 2: slide2Vector[T]}[stride]
	p.each(0, func(b *band[T], _ []T) {
		p.slide(run, b, w[b.channel*slideTaps:], biasOf(bias, b.channel), stride, pad[1], pad[2])
		vec.Activate(fn, b.y, b.y)
	})
}

func slideInputGrad[T kernel.Float](c *kernel.ConvInputGrad) {
	p := newBanding[T](&c.ConvGeometry, c.DX, c.DY, c.In, c.Out, bandRows)
	w, bias, fn := kernel.Elems[T](c.W), kernel.Elems[T](c.Bias), c.Fn
	pad := c.PadBegin
	if c.Stride[1] == 1 {
		flipped := pool.Borrow[T](len(w))
		defer flipped.Return()
		copy(flipped.Data, w)
		slices.Reverse(flipped.Data)
		p.each(0, func(b *band[T], _ []T) {
			p.slide(slide1Vector[T], b, flipped.Data[len(w)-(b.channel+1)*slideTaps:], biasOf(bias, b.channel), 1, side-1-pad[1], side-1-pad[2])
			vec.Activate(fn, b.y, b.y)
		})
		return
	}
	width := p.ySize[2]
	columns := ints.RoundUp(ints.CeilDiv(width+pad[2], 2), isa.Lanes[T]())
	p.each((p.rows+4)*2*columns, func(b *band[T], padded []T) {
		first := b.first + pad[1]
		skipped := 2 + first%2
		slideBackVector(padded, b.x, w[b.channel*slideTaps:], biasOf(bias, b.channel), first/2-1, 1, p.xSize[1], p.xSize[2],
			ints.CeilDiv(skipped+b.rows, 2), columns, &b.y[0], b.aheadX)
		vec.CopyRows(b.y, width, padded[skipped*2*columns+pad[2]:], 2*columns, b.rows, width)
		vec.Activate(fn, b.y, b.y)
	})
}

func slideWeightGrad[T kernel.Float](c *kernel.ConvWeightGrad) {
	const longestSum = 1 << 13 // short sums round less
	p := newBanding[T](&c.ConvGeometry, c.DY, c.X, c.Out, c.In, min(bandRows, max(longestSum/c.Out[2], 1)))
	dw, dbias := kernel.Elems[T](c.DW), kernel.Elems[T](c.DBias)
	stride, pad := c.Stride[1], c.PadBegin
	run := [...]slide[T]{1: slideGrad1Vector[T], 2: slideGrad2Vector[T]}[stride]
	shares := pool.Borrow[[slideTaps + 1]T](p.planes * p.bands)
	defer shares.Return()
	p.each(0, func(b *band[T], _ []T) { p.slide(run, b, shares.Data[b.index][:], 0, stride, pad[1], pad[2]) })
	pool.For(p.channels, sumGrain/slideTaps*p.channels/len(shares.Data), func(from, to int) {
		for channel := from; channel < to; channel++ {
			var totals [slideTaps + 1]float64
			for plane := channel; plane < p.planes; plane += p.channels {
				for i := range p.bands {
					for tap, share := range &shares.Data[plane*p.bands+i] {
						totals[tap] += float64(share)
					}
				}
			}
			for tap, total := range totals[:slideTaps] {
				dw[channel*slideTaps+tap] = T(total)
			}
			if dbias != nil {
				dbias[channel] = T(totals[slideTaps])
			}
		}
	})
}

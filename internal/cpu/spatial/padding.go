package spatial

import (
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/kernel"
)

// isPadding reports whether g pads or rolls images, which comes to moving rectangles.
func isPadding(g *kernel.ResampleGeometry) bool {
	return g.Sampling < kernel.Reverse && g.In[0] == 1 && g.Out[0] == 1
}

// stretch is n neighbouring positions along an axis, and where they start in what is written and in what is read.
type stretch struct{ to, from, n int }

// stretches returns those that cover an axis of Y. With back, X is what is written.
func stretches(room []stretch, g *kernel.ResampleGeometry, axis int, back bool) []stretch {
	for o := 0; o < g.Out[axis]; {
		at, _ := g.Source(axis, o)
		s := stretch{o, at, 1}
		if g.Sampling == kernel.Circular || at == o-g.Shift[axis] {
			s.n = min(g.In[axis]-at, g.Out[axis]-o)
		}
		if back {
			s.to, s.from = at, o
		}
		room, o = append(room, s), o+s.n
	}
	return room
}

// padding sets Y from X or, with back, the gradient of X from that of Y.
type padding[T kernel.Float] struct {
	dst, src         []T
	dstSize, srcSize kernel.Spatial
	rows, columns    []stretch
	back             bool
}

func pad[T kernel.Float](g kernel.ResampleGeometry, dst, src kernel.Buffer, back bool) error {
	if g.In[1] == g.Out[1] && g.Shift[1] == 0 { // the planes are just more rows
		g.In[1], g.Out[1] = g.In[1]*g.Planes, g.Out[1]*g.Planes
	}
	p := &padding[T]{dst: kernel.Elems[T](dst), src: kernel.Elems[T](src), dstSize: g.Out, srcSize: g.In, back: back}
	if back {
		p.dstSize, p.srcSize = g.In, g.Out
	}
	all := stretches(make([]stretch, 0, 10), &g, 1, back)
	p.rows, p.columns = all, stretches(all[len(all):], &g, 2, back)
	pool.For(dst.Len/p.dstSize[2], 2*grain/p.dstSize[2], p.run)
	return nil
}

// run writes a range of rows, in bands that stay in the first cache.
func (p *padding[T]) run(from, to int) {
	height, width := p.dstSize[1], p.dstSize[2]
	for from < to {
		plane, top := from/height, from%height
		bottom := min(height, top+to-from, top+max(1, 4096/width))
		dst, src := p.dst[plane*height*width:], p.src[plane*p.srcSize.Volume():]
		if p.back {
			clear(dst[top*width : bottom*width])
		}
		for _, r := range p.rows {
			if first, end := max(r.to, top), min(r.to+r.n, bottom); first < end {
				p.moveRows(dst[first*width:], src[(r.from+first-r.to)*p.srcSize[2]:], end-first)
			}
		}
		from += bottom - top
	}
}

func (p *padding[T]) moveRows(dst, src []T, rows int) {
	const narrow = 4
	dstStride, srcStride := p.dstSize[2], p.srcSize[2]
	for _, c := range p.columns {
		out, in := dst[c.to:], src[c.from:]
		switch {
		case c.n < narrow:
			for i := range c.n {
				moveColumn(out[i:], dstStride, in[i:], srcStride, rows, p.back)
			}
		case p.back:
			for r := range rows {
				vec.Axpy(out[r*dstStride:][:c.n], 1, in[r*srcStride:])
			}
		default:
			vec.CopyRows(out, dstStride, in, srcStride, rows, c.n)
		}
	}
}

func moveColumn[T kernel.Float](dst []T, dstStride int, src []T, srcStride, rows int, add bool) {
	if add {
		for r := range rows {
			dst[r*dstStride] += src[r*srcStride]
		}
		return
	}
	for r := range rows {
		dst[r*dstStride] = src[r*srcStride]
	}
}

package convolve

import (
	"iter"

	"github.com/nn/nn/internal/cpu/lines"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

// extent counts images, and then cells along each spatial axis.
type extent [4]int

func (e extent) volume() int             { return e[0] * e[1] * e[2] * e[3] }
func (e extent) spatial() kernel.Spatial { return kernel.Spatial(e[1:]) }

// box is the part of dst that is computed at once.
type box struct{ first, size extent }

// tiling covers all cells with boxes of one size, but for shorter ones at the end of an axis.
// That size is 1 up to some axis and whole after it, so the cells of a shorter box, in row-major
// order, are the first of a full one's, and one table of offsets serves every box.
type tiling struct{ cells, size extent }

func (t *tiling) count() int {
	n := 1
	for a, cells := range t.cells {
		n *= ints.CeilDiv(cells, t.size[a])
	}
	return n
}

func (t *tiling) box(i int) (b box) {
	for a := len(t.cells) - 1; a >= 0; a-- {
		along := ints.CeilDiv(t.cells[a], t.size[a])
		b.first[a] = i % along * t.size[a]
		b.size[a] = min(t.size[a], t.cells[a]-b.first[a])
		i /= along
	}
	return b
}

// advance makes b the next box. The first follows the last.
func (t *tiling) advance(b *box) {
	for a, carry := len(t.cells)-1, true; a >= 0 && carry; a-- {
		b.first[a] += t.size[a]
		if carry = b.first[a] >= t.cells[a]; carry {
			b.first[a] = 0
		}
		b.size[a] = min(t.size[a], t.cells[a]-b.first[a])
	}
}

// tilings yields the tilings whose boxes have at most limit cells, leaving out sizes so close
// to one another that nothing hangs on the choice.
func tilings(cells extent, limit int) iter.Seq[tiling] {
	return func(yield func(tiling) bool) {
		size := extent{1, 1, 1, 1}
		if !yield(tiling{cells, size}) {
			return
		}
		for a := len(cells) - 1; a >= 0; a-- {
			for size[a] < cells[a] {
				size[a] = min(size[a]+1+size[a]/16, cells[a])
				if size.volume() > limit || !yield(tiling{cells, size}) {
					return
				}
			}
		}
	}
}

// index returns the row-major position of a point in an array of the given size.
func index(size, point kernel.Spatial) int { return (point[0]*size[1]+point[1])*size[2] + point[2] }

// points yields each point of an array of the given size, with its row-major position.
func points(size kernel.Spatial) iter.Seq2[int, kernel.Spatial] {
	return func(yield func(int, kernel.Spatial) bool) {
		for i := range size.Volume() {
			if !yield(i, kernel.Spatial{i / (size[1] * size[2]), i / size[2] % size[1], i % size[2]}) {
				return
			}
		}
	}
}

// offsets lists i·steps for each index i of size, in row-major order.
func offsets(size, steps extent) []int {
	all := make([]int, 0, size.volume())
	for image := range size[0] {
		for _, p := range points(size.spatial()) {
			all = append(all, image*steps[0]+p[0]*steps[1]+p[1]*steps[2]+p[2]*steps[3])
		}
	}
	return all
}

// bundle is the channels that share the lanes of a line.
type bundle struct {
	first, step, count int // among the channels of one image
	weight, weightStep int // where the weights of each start
}

// frame maps the elements of a box of dst to where a method keeps them.
type frame struct {
	whole            kernel.Spatial // of dst
	cell             kernel.Spatial
	shift            kernel.Spatial // 1 along the axes that pooling halves
	size             kernel.Spatial // of a full box, in elements
	images, channels int            // in a full box, and in dst
	at               []int          // for each element of a full box in one image
	imageGap         int            // from one image to the next, in the same memory
}

func newFrame(p *problem, cell kernel.Spatial, cells extent, imageGap int, at func(kernel.Spatial) int) *frame {
	f := &frame{whole: p.dstSize(), cell: cell, images: cells[0], channels: p.groups * p.out, imageGap: imageGap}
	for a := range f.size {
		f.size[a] = min(cells[a+1]*cell[a], f.whole[a])
	}
	f.at = make([]int, f.size.Volume())
	for i, point := range points(f.size) {
		f.at[i] = at(point)
	}
	return f
}

// clip returns how many of the elements of a box along an axis dst has.
func (f *frame) clip(b *box, a int) int {
	return min(b.size[a+1]*f.cell[a]>>f.shift[a], f.whole[a]-b.first[a+1]*f.cell[a]>>f.shift[a])
}

// start returns where in dst the first element of a box lies.
func (f *frame) start(b *box, channel int) int {
	at := b.first[0]*f.channels + channel
	for a := range f.whole {
		at = at*f.whole[a] + b.first[a+1]*f.cell[a]>>f.shift[a]
	}
	return at
}

// move calls copyRun for each stretch of a box that is contiguous in the planes of dst.
func move[T kernel.Float](f *frame, b *box, c bundle, kept, dst []T, copyRun lines.Mover[T]) {
	slices, rows, run := f.clip(b, 0), f.clip(b, 1), f.clip(b, 2)
	if run == f.whole[2] {
		rows, run = 1, rows*run
	}
	if run == f.whole[1]*f.whole[2] {
		slices, run = 1, slices*run
	}
	start, plane := f.start(b, c.first), f.whole.Volume()
	for image := range b.size[0] {
		planes := dst[start+image*f.channels*plane:]
		for z := range slices {
			for y := range rows {
				copyRun(kept[image*f.imageGap:], planes[(z*f.whole[1]+y)*f.whole[2]:], c.step*plane, c.count, f.at[(z*f.size[1]+y)*f.size[2]:][:run])
			}
		}
	}
}

package convolve

import (
	"slices"

	"github.com/nn/nn/internal/kernel"
)

// problem is a convolution read in one direction: each element of dst [batch, groups·out, ...] is
// a weighted sum over src [batch, groups·in, ...]. Forward, src is X; backward, it is DY.
type problem struct {
	batch, groups   int
	in, out         int // channels in a group
	axes            [3]axis
	kernel          kernel.Spatial
	inStep, outStep int // from one channel's weights to the next
}

// axis cuts dst into cells. Element p.first of cell j, for each phase p, sums the elements
// j·step + t.offset of src for the taps t of p. Elements in no phase are zero.
type axis struct {
	src, dst   int // lengths
	cell, step int
	phases     []phase
	offsets    []int // of all taps, in rising order and each once
}

type phase struct {
	first int
	taps  []tap
}

type tap struct{ weight, offset int }

func newProblem(g *kernel.ConvGeometry, backward bool) *problem {
	taps := g.Kernel.Volume()
	p := &problem{batch: g.Batch, groups: g.Groups, kernel: g.Kernel,
		in: g.GroupIn(), out: g.GroupOut(), inStep: taps, outStep: g.GroupIn() * taps}
	along := forwardAxis
	if backward {
		p.in, p.out, p.inStep, p.outStep, along = p.out, p.in, p.outStep, p.inStep, backwardAxis
	}
	for a := range p.axes {
		p.axes[a] = along(&g.Window, a)
		p.axes[a].listOffsets()
	}
	return p
}

func forwardAxis(w *kernel.Window, a int) axis {
	taps := make([]tap, w.Kernel[a])
	for k := range taps {
		taps[k] = tap{k, w.Position(a, 0, k)}
	}
	return axis{src: w.In[a], dst: w.Out[a], cell: 1, step: w.Stride[a], phases: []phase{{0, taps}}}
}

// backwardAxis sorts the taps by the remainder that their position leaves over the stride,
// so that no product is spent on the gaps between outputs.
func backwardAxis(w *kernel.Window, a int) axis {
	x := axis{src: w.Out[a], dst: w.In[a], cell: w.Stride[a], step: 1}
	known := map[int]int{}
	for k := range w.Kernel[a] {
		at := w.Position(a, 0, k)
		first := (at%x.cell + x.cell) % x.cell
		i, seen := known[first]
		if !seen {
			i, known[first] = len(x.phases), len(x.phases)
			x.phases = append(x.phases, phase{first: first})
		}
		x.phases[i].taps = append(x.phases[i].taps, tap{k, (first - at) / x.cell})
	}
	x.cell = min(x.cell, x.dst+1) // one cell still holds all of dst
	return x
}

func (x *axis) listOffsets() {
	for _, p := range x.phases {
		for _, t := range p.taps {
			x.offsets = append(x.offsets, t.offset)
		}
	}
	slices.Sort(x.offsets)
	x.offsets = slices.Compact(x.offsets)
}

// span returns the distance from the first tap to just past the last.
func (x *axis) span() int { return x.offsets[len(x.offsets)-1] - x.offsets[0] + 1 }

// readsBlank reports whether all the taps of some element of dst fall on padding.
func (x *axis) readsBlank() bool {
	for _, p := range x.phases {
		for j := 0; j*x.cell+p.first < x.dst; j++ {
			if !slices.ContainsFunc(p.taps, func(t tap) bool { return x.holds(j*x.step + t.offset) }) {
				return true
			}
		}
	}
	return false
}

// holds reports whether a position is in src, and not in its padding.
func (x *axis) holds(position int) bool { return position >= 0 && position < x.src }

// phaseOf returns the index of the phase of element i of dst, or -1.
func (x *axis) phaseOf(i int) int {
	return slices.IndexFunc(x.phases, func(p phase) bool { return p.first == i%x.cell })
}

// phaseCounts returns the number of phases along each axis.
func (p *problem) phaseCounts() kernel.Spatial {
	return kernel.Spatial{len(p.axes[0].phases), len(p.axes[1].phases), len(p.axes[2].phases)}
}

// eachTap calls visit for the taps of one combination of phases, with the index of the tap
// in a filter.
func (p *problem) eachTap(phases kernel.Spatial, visit func(weight int, offset kernel.Spatial)) {
	for _, z := range p.axes[0].phases[phases[0]].taps {
		for _, y := range p.axes[1].phases[phases[1]].taps {
			for _, x := range p.axes[2].phases[phases[2]].taps {
				visit(index(p.kernel, kernel.Spatial{z.weight, y.weight, x.weight}), kernel.Spatial{z.offset, y.offset, x.offset})
			}
		}
	}
}

func (p *problem) cellSize() kernel.Spatial {
	return kernel.Spatial{p.axes[0].cell, p.axes[1].cell, p.axes[2].cell}
}

// plainWindow returns the window of a box of the problem's own cells.
func (p *problem) plainWindow(cells kernel.Spatial) *window {
	var step kernel.Spatial
	var offsets [3][]int
	for a, x := range p.axes {
		step[a], offsets[a] = x.step, x.offsets
	}
	return newWindow(p.srcSize(), step, cells, offsets)
}

func (p *problem) srcSize() kernel.Spatial {
	return kernel.Spatial{p.axes[0].src, p.axes[1].src, p.axes[2].src}
}

func (p *problem) dstSize() kernel.Spatial {
	return kernel.Spatial{p.axes[0].dst, p.axes[1].dst, p.axes[2].dst}
}

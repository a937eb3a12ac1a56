package band

import (
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

const (
	bandBytes = 768 << 10 // of a band's widest array, to lie in a core's own cache
	// Neighbouring bands both compute the rows that the depthwise filter overlaps. A band has this many for each of those.
	rowsPerOverlap = 7
	down           = 1 // the axis of rows in a kernel.Spatial
)

// rows is a range of them.
type rows struct{ from, to int }

func (r rows) len() int { return r.to - r.from }

// of returns the spec of those rows of one image.
func (r rows) of(images array.Spec) array.Spec {
	return images.WithShape(1, images.Shape[1], r.len(), images.Shape[3])
}

// band is the steps of a block, cut down to some rows of one image.
type band struct {
	x, y   rows
	stages []stage
	room   int // bytes of scratch
}

type stage struct {
	op     graph.Op
	others int          // inputs, after the one that the stage before gives
	out    []array.Spec // none if it works in place
	adds   bool         // whether the last input is a residual, which is cut like the block's result
}

// join returns the step that runs a block in bands, or nil if they would not keep the cores busy.
func join(block []*graph.Step) *graph.Step {
	first, last := block[0], block[len(block)-1]
	op := &blockOp{steps: block, x: graph.SpecOf(first.In[0]), y: last.Specs[0]}
	count := op.bandCount()
	if count == 0 {
		return nil
	}
	for i := range count {
		from, to := pool.Span(op.y.Shape[2], count, i)
		b, ok := op.cut(rows{from, to})
		if !ok {
			return nil
		}
		op.bands, op.room = append(op.bands, b), max(op.room, b.room)
	}
	in := first.In[:1:1]
	for _, s := range block {
		in = append(in, s.In[1:]...)
	}
	return &graph.Step{Op: op, Runs: op, In: in, Out: last.Out[:1], Specs: last.Specs[:1], Origin: first.Origin}
}

// bandCount returns how many an image gets, or 0.
func (op *blockOp) bandCount() int {
	images, workers := op.y.Shape[0], pool.Workers()
	filter, _ := convolutionOf(op.steps[1+slices.IndexFunc(op.steps[1:], isDepthwise)])
	overlap := max((filter.Kernel[down]-1)*filter.Dilation[down], 1)
	most := max(op.y.Shape[2]/rowsPerOverlap/overlap, 1)
	wanted := min(ints.CeilDiv(bytesOf(op.steps[0].Specs[0])/images, bandBytes), most)
	sharesOut := func(count int) bool { return images*count%workers == 0 || images*count >= 8*workers }
	for count := max(wanted, 1); count <= most; count++ {
		if sharesOut(count) {
			return count
		}
	}
	for wanted > 0 && !sharesOut(wanted) {
		wanted--
	}
	return wanted
}

// cut returns the band that gives some rows of the result. It fails if a step would read only padding,
// would no longer be known as causal, or adds a residual before the last convolution.
func (op *blockOp) cut(y rows) (b band, ok bool) {
	b = band{x: y, y: y, stages: make([]stage, len(op.steps))}
	isLast := true
	for i, s := range slices.Backward(op.steps) {
		st := stage{op: s.Op, others: len(s.In) - 1}
		if whole, convolves := convolutionOf(s); convolves {
			c, x := cutConvolution(whole, b.x)
			b.x = x
			st.op, st.adds = withConvolution(s.Op, c)
			if x.len() <= 0 || c.MayMix() && !whole.MayMix() || st.adds && !isLast {
				return b, false
			}
			// Of its first input, a convolution's Outputs needs only the element type.
			st.out, isLast = st.op.Outputs([]array.Spec{op.x, graph.SpecOf(s.In[1])}), false
		}
		if b.stages[i], b.room = st, b.room+bytesOf(st.out...); st.adds {
			b.room += bytesOf(y.of(op.y))
		}
	}
	b.room += bytesOf(b.x.of(op.x))
	return b, true
}

// cutConvolution returns the one that gives some rows of one image, and the rows that it reads.
func cutConvolution(c ops.Convolution, y rows) (ops.Convolution, rows) {
	from, to := c.Position(down, y.from, 0), c.Position(down, y.to-1, c.Kernel[down]-1)+1
	x := rows{max(from, 0), min(to, c.In[down])}
	c.Batch, c.In[down], c.Out[down], c.PadBegin[down], c.PadEnd[down] = 1, x.len(), y.len(), x.from-from, to-x.to
	return c, x
}

func withConvolution(op graph.Op, c ops.Convolution) (changed graph.Op, addsResidual bool) {
	if normed, ok := op.(ops.ConvNormOp); ok {
		normed.Convolution, normed.Norm.Planes = c, kernel.Planes{Batch: 1, Channels: c.OutChannels, Plane: c.Out.Volume()}
		return normed, normed.Norm.Residual
	}
	return ops.ConvOp{Convolution: c, Fn: op.(ops.ConvOp).Fn}, false
}

// bytesOf gives each array whole cache lines.
func bytesOf(specs ...array.Spec) (bytes int) {
	for _, s := range specs {
		bytes += ints.RoundUp(s.Len()*int(s.Dtype.Size()), 64)
	}
	return bytes
}

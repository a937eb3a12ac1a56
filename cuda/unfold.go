//go:build gpu

package cuda

import (
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

const (
	minUnfoldedSide  = 32      // of the weights as a matrix, to repay writing each tap's input out
	maxUnfoldedElems = 1 << 26 // of that input at a time
	unfoldedUnit     = 8       // tensor cores are fastest on rows of a multiple of 16 bytes
)

// pitch is the columns that a sample takes once it is unfolded.
func (c *convolution) pitch() int { return ints.RoundUp(c.Out.Volume(), unfoldedUnit) }

// suitsUnfolding reports whether the pass is worth running as products in bfloat16.
func (c *convolution) suitsUnfolding() bool {
	terms := c.w.Len / c.OutChannels
	return c.Groups == 1 && c.narrow() && min(terms, c.OutChannels) >= minUnfoldedSide &&
		max(terms, c.OutChannels) <= maxUnfoldedElems/c.pitch() && c.positions() > maxOwnProduct/c.w.Len
}

// convolveUnfolded runs a pass as products of cuBLAS, on as many samples at a time as unfold to limit elements.
func (q *queue) convolveUnfolded(c *convolution, limit int) {
	filters, terms, pitch, plane := c.OutChannels, c.w.Len/c.OutChannels, c.pitch(), c.Out.Volume()
	w := dense(c.w, filters, terms)
	if w.batch = 0; c.pass != weightPass {
		w.data = q.inType(bfloat16, c.w)
	}
	ones := kernel.Spatial{1, 1, 1}
	ofY := kernel.ConvGeometry{Window: kernel.Window{In: c.Out, Out: c.Out, Kernel: ones, Stride: ones, Dilation: ones},
		InChannels: filters, OutChannels: filters, Groups: 1}
	atOnce, mark := limit/(max(terms, filters)*pitch), q.scratchUsed
	for first := 0; first < c.Batch; first += atOnce {
		g := c.ConvGeometry
		g.Batch = min(atOnce, c.Batch-first)
		ofY.Batch = g.Batch
		samples := func(b kernel.Buffer) kernel.Buffer {
			return b.Slice(b.Len/c.Batch*first, b.Len/c.Batch*(first+g.Batch))
		}
		x, y, columns := samples(c.x), samples(c.y), g.Batch*pitch
		switch c.pass {
		case forwardPass:
			inputs := q.unfold(x, g, pitch)
			inputs.batch = pitch
			q.multiplyRounded(product{c: dense(y, filters, plane), a: w, b: inputs, batches: g.Batch, m: filters, n: plane, k: terms})
		case inputPass:
			grads := dense(q.scratch(c.dt, terms*columns), terms, columns)
			q.multiplyRounded(product{c: grads, a: w.transposed(), b: q.unfold(y, ofY, pitch), batches: 1, m: terms, n: columns, k: filters})
			q.launch("unfold.fold", untyped, q.flat(x.Len), x, grads.data, pitch, g)
		case weightPass:
			q.multiplyRounded(product{c: w, a: q.unfold(y, ofY, pitch), b: q.unfold(x, g, pitch).transposed(),
				batches: 1, m: filters, n: terms, k: columns, accumulate: first > 0})
		}
		q.releaseScratch(mark)
	}
	q.finishLibraryConv(c)
}

// unfold returns what each tap of each channel reads at each output of each sample, in bfloat16.
func (q *queue) unfold(x kernel.Buffer, g kernel.ConvGeometry, pitch int) matrix {
	rows, columns := g.InChannels*g.Kernel.Volume(), g.Batch*pitch
	unfolded := q.scratch(bfloat16, rows*columns)
	q.launch("unfold.unfold", untyped, q.flat(g.InChannels*columns), unfolded, x, pitch, g)
	return dense(unfolded, rows, columns)
}

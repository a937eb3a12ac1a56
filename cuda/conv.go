//go:build gpu

package cuda

import (
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

// convTypes are the variants of NUMBER_KERNELS in window.cuh, and int, which is int64.
var convTypes = slices.Concat(floats, []kernel.Dtype{tensor.Int32, tensor.Int64, tensor.Int, tensor.Complex64, tensor.Complex128})

func init() {
	implement(convTypes, func(q *queue, k kernel.Conv) { q.convolve(new(forwardOf(k))) })
	implement(convTypes, func(q *queue, k kernel.ConvInputGrad) {
		q.convolve(new(inputGradOf(k)))
		transposed := convolution{y: k.DX}
		transposed.dt, transposed.OutChannels, transposed.Out = k.Elem(), k.InChannels, k.In
		q.finishConv(&transposed, k.Bias, k.Fn)
	})
	implement(convTypes, func(q *queue, k kernel.ConvWeightGrad) { q.convolve(new(weightGradOf(k))) })
}

type convPass int

const (
	forwardPass convPass = iota
	inputPass
	weightPass
)

// convProblem is all that decides how a pass is best computed.
type convProblem struct {
	kernel.ConvGeometry
	pass convPass
	dt   kernel.Dtype
}

// convolution is one pass with its arrays. x, w, bias and y are each the value or its gradient,
// and the pass says which are written.
type convolution struct {
	convProblem
	x, w, bias, y kernel.Buffer
	fn            kernel.Activation
	mayRound      bool
}

func forwardOf(k kernel.Conv) convolution {
	return convolution{convProblem{k.ConvGeometry, forwardPass, k.Elem()}, k.X, k.W, k.Bias, k.Y, k.Fn, k.MayRound}
}

func inputGradOf(k kernel.ConvInputGrad) convolution {
	return convolution{convProblem: convProblem{k.ConvGeometry, inputPass, k.Elem()}, x: k.DX, w: k.W, y: k.DY,
		mayRound: k.MayRound}
}

func weightGradOf(k kernel.ConvWeightGrad) convolution {
	return convolution{convProblem: convProblem{k.ConvGeometry, weightPass, k.Elem()}, x: k.X, w: k.DW, bias: k.DBias, y: k.DY,
		mayRound: k.MayRound}
}

// columns returns the width of the weight gradient as a product: a filter's weights, and its bias if wanted.
func (c *convolution) columns() int { return c.w.Len/c.OutChannels + min(c.bias.Len, 1) }

// positions returns the number of outputs in one channel of the whole batch.
func (c *convolution) positions() int { return c.y.Len / c.OutChannels }

// convolve runs a pass in the fastest way there is.
func (q *queue) convolve(c *convolution) {
	if c.suitsUnfolding() && q.rounds(c.mayRound) {
		q.convolveUnfolded(c, maxUnfoldedElems)
		return
	}
	c.w = q.inType(c.dt, c.w)
	if way := q.cuDNNWayFor(c); way != nil {
		q.convolveWithCuDNN(c, way)
	} else {
		q.convolveOwn(c)
	}
}

func (q *queue) convolveOwn(c *convolution) {
	switch {
	case c.suitsPatches():
		q.convolvePatches(c)
	case c.narrow() && c.fillsTiles():
		q.convolveTiled(c)
	default:
		q.convolveDirect(c)
	}
}

// These are FILTERS and COLUMNS in conv.cu.
const directFilters, directColumns = 4, 10

func (q *queue) convolveDirect(c *convolution) {
	switch dt := convVariant(c.dt); c.pass {
	case forwardPass:
		q.launch("conv.conv", dt, q.flat(c.y.Len), c.y, c.x, c.w, c.bias, c.ConvGeometry)
		q.finishConv(c, kernel.Buffer{}, c.fn)
	case inputPass:
		q.launch("conv.conv_input_grad", dt, q.flat(c.x.Len), c.x, c.y, c.w, c.ConvGeometry)
	case weightPass:
		const fewPositions, manyPositions = 4, 4096 // for one thread; the second bounds rounding error
		jobs := c.Groups * ints.CeilDiv(c.GroupOut(), directFilters) * ints.CeilDiv(c.columns(), directColumns)
		size, each := q.blocks(jobs), ints.CeilDiv(c.positions(), block)
		size.blocks[1] = min(max(min(2*q.processors/jobs, each/fewPositions), ints.CeilDiv(each, manyPositions)), 1<<16-1)
		count := size.blocks[1] * block / warp
		parts := q.scratch(c.dt, count*c.OutChannels*c.columns())
		kernel := "conv.conv_weight_parts"
		if dt == tensor.Float32 && c.narrow() {
			kernel = "conv.conv_weight_parts_narrow"
		}
		q.launch(kernel, dt, size, parts, c.x, c.y, c.columns(), c.ConvGeometry)
		q.finishWeightGrad(c, parts, count)
	}
}

func convVariant(dt kernel.Dtype) kernel.Dtype {
	if dt == tensor.Int {
		return tensor.Int64
	}
	return dt
}

// finishConv adds a bias to y and applies fn, if there is either.
func (q *queue) finishConv(c *convolution, bias kernel.Buffer, fn kernel.Activation) {
	switch {
	case bias.IsZero() && fn == kernel.Identity:
	case dtype.IsFloat(c.dt):
		q.launch("conv.conv_finish", c.dt, q.flat(c.y.Len), c.y, bias, c.y.Len, c.OutChannels, c.Out.Volume(), fn)
	default:
		q.failf("cannot apply %v to elements of type %v", fn, c.dt)
	}
}

func (q *queue) finishWeightGrad(c *convolution, parts kernel.Buffer, count int) {
	size := q.blocks(ints.CeilDiv(c.OutChannels*c.columns(), warp))
	size.threads = [3]int{warp, block / warp}
	q.launch("conv.conv_weight_finish", convVariant(c.dt), size, c.w, c.bias, parts, count, c.OutChannels, c.columns())
}

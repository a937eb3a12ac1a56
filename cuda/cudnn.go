//go:build gpu

package cuda

import (
	"errors"
	"time"
	"unsafe"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/kernel"
)

var cuDNN = newLibrary("cudnnGetErrorString", "libcudnn.so.9")

// Values from cudnn_graph.h and cudnn_cnn.h.
const (
	cudnnFloat, cudnnDouble        = 0, 1
	cudnnNCHW                      = 0
	cudnnCrossCorrelation          = 1
	cudnnDefaultMath, cudnnFMAMath = 0, 3 // the first allows TF32, and the second no tensor cores
)

// cudnnPasses has the functions of each pass, which take their arguments in one pattern, and its
// algorithms. Those by FFT and Winograd's method are left out: they spread rounding errors and NaN to
// results whose windows miss the cause.
var cudnnPasses = [...]struct {
	run, workspace string
	algorithms     []uintptr
}{
	forwardPass: {"cudnnConvolutionForward", "cudnnGetConvolutionForwardWorkspaceSize", []uintptr{1, 0, 2}},
	inputPass:   {"cudnnConvolutionBackwardData", "cudnnGetConvolutionBackwardDataWorkspaceSize", []uintptr{1, 0}},
	weightPass:  {"cudnnConvolutionBackwardFilter", "cudnnGetConvolutionBackwardFilterWorkspaceSize", []uintptr{1, 0, 3}},
}

// inPassOrder returns the two operands that a pass reads and the one that it writes, in cuDNN's order.
func inPassOrder[T any](p convPass, x, w, y T) [3]T {
	return [...][3]T{forwardPass: {x, w, y}, inputPass: {w, y, x}, weightPass: {x, y, w}}[p]
}

// dnnHandle returns the device's handle, or 0 if there is no cuDNN that works with this driver.
func (g *gpu) dnnHandle() uintptr {
	if !g.has(cuDNN) {
		return 0
	}
	return resource(g, cuDNN, func() (handle uintptr) {
		if cuDNN.call("cudnnCreate", uintptr(unsafe.Pointer(&handle))) != nil {
			return 0
		}
		g.onClose(func() error { return cuDNN.call("cudnnDestroy", handle) })
		return handle
	})
}

// cudnnWay is one algorithm for one convProblem.
type cudnnWay struct {
	operands       [3]uintptr // descriptors, inPassOrder
	convolution    uintptr
	algorithm      uintptr
	workspaceBytes int
}

// maxOwnConv is the most multiplications for which a pass is too short to be worth timing.
const maxOwnConv = 1 << 22

// cuDNNWayFor returns nil where our own kernels are the fastest, or cuDNN cannot take the pass.
// It times the ways when it first meets a problem, which is never in a recording.
func (q *queue) cuDNNWayFor(c *convolution) *cudnnWay {
	if c.positions() <= maxOwnConv/c.w.Len || !c.suitsCuDNN() || !q.has(cuDNN) {
		return nil
	}
	return resource(q.gpu, c.convProblem, func() (best *cudnnWay) {
		least := q.timeOf(func() { q.convolveOwn(c) })
		for _, way := range q.cuDNNWays(c) {
			if q.err != nil {
				break
			}
			if took := q.timeOf(func() { q.convolveWithCuDNN(c, way) }); q.err == nil && took < least {
				best, least = way, took
			}
			if errors.As(q.err, new(*libraryError)) { // an algorithm may refuse only when it is run
				q.err = nil
			}
		}
		return best
	})
}

// suitsCuDNN reports whether the operands are aligned, and padding both ends by PadBegin gives the same output.
func (c *convolution) suitsCuDNN() bool {
	for a, in := range c.In {
		room := in + 2*c.PadBegin[a] - (c.Kernel[a]-1)*c.Dilation[a] - 1
		if room < 0 || room/c.Stride[a]+1 != c.Out[a] {
			return false
		}
	}
	return c.narrow() && (c.x.Offset|c.w.Offset|c.y.Offset)%16 == 0
}

// timeOf returns how long the device takes over what run queues, once that is warm.
func (q *queue) timeOf(run func()) time.Duration {
	const repeats, long = 4, time.Millisecond
	mean := func(n int) time.Duration {
		start := time.Now()
		for range n {
			mark := q.scratchUsed
			run()
			q.releaseScratch(mark)
		}
		q.fail(q.failed("timing a convolution", q.stream.Synchronize()))
		return time.Since(start) / time.Duration(n)
	}
	mean(1)
	if once := mean(1); once > long {
		return once
	}
	return min(mean(repeats), mean(repeats))
}

// cuDNNWays lists the algorithms that take the pass with a workspace in proportion to its arrays.
func (q *queue) cuDNNWays(c *convolution) (ways []*cudnnWay) {
	handle := q.dnnHandle()
	if handle == 0 {
		return nil
	}
	described, err := q.describeForCuDNN(c)
	if err != nil {
		return nil
	}
	limit := uintptr(64<<20 + 4*(c.x.Size()+c.w.Size()+c.y.Size()))
	for _, algorithm := range cudnnPasses[c.pass].algorithms {
		way, bytes := described, uintptr(0)
		err := cuDNN.call(cudnnPasses[c.pass].workspace, handle, way.operands[0], way.operands[1], way.convolution, way.operands[2],
			algorithm, uintptr(unsafe.Pointer(&bytes)))
		if way.algorithm, way.workspaceBytes = algorithm, int(bytes); err == nil && bytes <= limit {
			ways = append(ways, &way)
		}
	}
	return ways
}

// describeForCuDNN makes the descriptors, with 2 spatial axes unless it takes 3: cuDNN has no 1-D convolution.
func (q *queue) describeForCuDNN(c *convolution) (way cudnnWay, err error) {
	axes, elem, math := 3, uintptr(cudnnFloat), uintptr(cudnnDefaultMath)
	if c.In[0] == 1 && c.Kernel[0] == 1 && c.PadBegin[0] == 0 {
		axes = 2
	}
	if c.dt == tensor.Float64 {
		elem = cudnnDouble
	} else if q.noTF32 {
		math = cudnnFMAMath
	}
	last := func(s kernel.Spatial) []int { return s[len(s)-axes:] }
	create := func(kind string) (d uintptr) {
		if err == nil {
			if err = cuDNN.call("cudnnCreate"+kind+"Descriptor", uintptr(unsafe.Pointer(&d))); err == nil {
				q.onClose(func() error { return cuDNN.call("cudnnDestroy"+kind+"Descriptor", d) })
			}
		}
		return d
	}
	x, w, y, conv := create("Tensor"), create("Filter"), create("Tensor"), create("Convolution")
	if err != nil {
		return way, err
	}
	setTensor := func(d uintptr, channels int, size kernel.Spatial) error {
		shape := array.Append([]int{c.Batch, channels}, last(size)...)
		return cuDNN.call("cudnnSetTensorNdDescriptor", d, elem, uintptr(len(shape)), uintptr(cInts(shape)), uintptr(cInts(array.Strides(shape))))
	}
	return cudnnWay{operands: inPassOrder(c.pass, x, w, y), convolution: conv}, errors.Join(
		setTensor(x, c.InChannels, c.In),
		setTensor(y, c.OutChannels, c.Out),
		cuDNN.call("cudnnSetFilterNdDescriptor", w, elem, cudnnNCHW, uintptr(2+axes),
			uintptr(cInts(array.Append([]int{c.OutChannels, c.GroupIn()}, last(c.Kernel)...)))),
		cuDNN.call("cudnnSetConvolutionNdDescriptor", conv, uintptr(axes),
			uintptr(cInts(last(c.PadBegin))), uintptr(cInts(last(c.Stride))), uintptr(cInts(last(c.Dilation))), cudnnCrossCorrelation, elem),
		cuDNN.call("cudnnSetConvolutionGroupCount", conv, uintptr(c.Groups)),
		cuDNN.call("cudnnSetConvolutionMathType", conv, math))
}

// cInts returns a new C array of int.
func cInts(values []int) unsafe.Pointer {
	converted := make([]int32, len(values))
	for i, v := range values {
		converted[i] = int32(v)
	}
	return unsafe.Pointer(&converted[0])
}

// convolveWithCuDNN leaves the bias, its gradient and the activation to our own kernels.
func (q *queue) convolveWithCuDNN(c *convolution, way *cudnnWay) {
	handle, data := q.dnnHandle(), inPassOrder(c.pass, c.x, c.w, c.y)
	one, zero := patternOf(c.dt, 1), pattern{} // a beta of 0 means that the output is not read
	q.call(cuDNN, "cudnnSetStream", handle, q.streamHandle())
	q.call(cuDNN, cudnnPasses[c.pass].run, handle, uintptr(unsafe.Pointer(&one)),
		way.operands[0], q.pointer(data[0]), way.operands[1], q.pointer(data[1]), way.convolution, way.algorithm,
		q.pointer(q.scratch(tensor.Uint8, way.workspaceBytes)), uintptr(way.workspaceBytes),
		uintptr(unsafe.Pointer(&zero)), way.operands[2], q.pointer(data[2]))
	q.countLaunch()
	switch {
	case c.pass == forwardPass:
		q.finishConv(c, c.bias, c.fn)
	case !c.bias.IsZero():
		planes := q.scratch(c.dt, c.Batch*c.OutChannels)
		q.sum(kernel.Sum{Dst: planes, X: c.y, Outer: planes.Len, Len: c.Out.Volume(), Inner: 1, Scale: 1})
		q.sum(kernel.Sum{Dst: c.bias, X: planes, Outer: 1, Len: c.Batch, Inner: c.OutChannels, Scale: 1})
	}
}

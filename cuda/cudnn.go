//go:build gpu

package cuda

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/ebitengine/purego"
	"gorgonia.org/cu"
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/kernel"
)

// cuDNN is chosen by timing, between ways that round differently and some that add atomically.
var cuDNN = &librarySpec{
	name: "cuDNN", files: []string{"libcudnn.so.9"}, checkParts: checkCuDNN,
	create: "cudnnCreate", destroy: "cudnnDestroy", statusText: "cudnnGetErrorString", outOfMemory: cudnnAllocationFailed,
	functions: []string{
		"cudnnGetCudartVersion", "cudnnGraphVersionCheck", "cudnnOpsVersionCheck", "cudnnCnnVersionCheck", "cudnnSetStream",
		"cudnnCreateTensorDescriptor", "cudnnSetTensorNdDescriptor", "cudnnDestroyTensorDescriptor",
		"cudnnCreateFilterDescriptor", "cudnnSetFilterNdDescriptor", "cudnnDestroyFilterDescriptor",
		"cudnnCreateConvolutionDescriptor", "cudnnSetConvolutionNdDescriptor", "cudnnDestroyConvolutionDescriptor",
		"cudnnSetConvolutionGroupCount", "cudnnSetConvolutionMathType",
		cudnnPasses[forwardPass].run, cudnnPasses[forwardPass].workspace,
		cudnnPasses[inputPass].run, cudnnPasses[inputPass].workspace,
		cudnnPasses[weightPass].run, cudnnPasses[weightPass].workspace,
	},
	barred: func(s settings, _ string) error {
		if !s.unordered {
			return errors.New("the device was opened without cuda.Unordered")
		}
		return nil
	},
}

// checkCuDNN loads the parts behind libcudnn, and the cuBLASLt of the CUDA version that they were built for.
func checkCuDNN(l *library) error {
	err := needs("libcudnn_graph.so.9", "libcudnn_ops.so.9", "libcudnn_cnn.so.9", "libcudnn_heuristic.so.9",
		"libcudnn_engines_precompiled.so.9", "libcudnn_engines_runtime_compiled.so.9")
	if err != nil {
		return err
	}
	version, _, _ := purego.SyscallN(l.addresses["cudnnGetCudartVersion"])
	if err := needs(fmt.Sprint("libcublasLt.so.", version/1000)); err != nil {
		return err
	}
	return errors.Join(l.call("cudnnGraphVersionCheck"), l.call("cudnnOpsVersionCheck"), l.call("cudnnCnnVersionCheck"))
}

// Values from cudnn_graph.h and cudnn_cnn.h.
const (
	cudnnFloat, cudnnDouble        = 0, 1
	cudnnAllocationFailed          = 4004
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

// cudnnWay is one algorithm for one convProblem.
type cudnnWay struct {
	operands       [3]uintptr // descriptors, inPassOrder
	convolution    uintptr
	algorithm      uintptr
	workspaceBytes int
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

// cuDNNWays lists the algorithms that take the pass with a workspace in proportion to its arrays,
// and that leaves most of the unused memory to the rest of the step.
func (q *queue) cuDNNWays(c *convolution) (ways []*cudnnWay) {
	l := q.library(cuDNN)
	if l.unused != nil {
		return nil
	}
	described, err := q.describeForCuDNN(l, c)
	free, _, unknown := cu.MemInfo()
	if err != nil || unknown != nil {
		return nil
	}
	unused := int(free + q.counts.BytesReserved - q.counts.BytesInUse)
	limit := uintptr(min(64<<20+4*(c.x.Size()+c.w.Size()+c.y.Size()), unused/4))
	for _, algorithm := range cudnnPasses[c.pass].algorithms {
		way, bytes := described, uintptr(0)
		err := l.call(cudnnPasses[c.pass].workspace, l.handle, way.operands[0], way.operands[1], way.convolution, way.operands[2],
			algorithm, uintptr(unsafe.Pointer(&bytes)))
		if way.algorithm, way.workspaceBytes = algorithm, int(bytes); err == nil && bytes <= limit {
			ways = append(ways, &way)
		}
	}
	return ways
}

// describeForCuDNN makes the descriptors, with 2 spatial axes unless it takes 3: cuDNN has no 1-D convolution.
func (q *queue) describeForCuDNN(l *library, c *convolution) (way cudnnWay, err error) {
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
			if err = l.call("cudnnCreate"+kind+"Descriptor", uintptr(unsafe.Pointer(&d))); err == nil {
				q.onClose(func() error { return l.call("cudnnDestroy"+kind+"Descriptor", d) })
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
		return l.call("cudnnSetTensorNdDescriptor", d, elem, uintptr(len(shape)), uintptr(cInts(shape)), uintptr(cInts(array.Strides(shape))))
	}
	return cudnnWay{operands: inPassOrder(c.pass, x, w, y), convolution: conv}, errors.Join(
		setTensor(x, c.InChannels, c.In),
		setTensor(y, c.OutChannels, c.Out),
		l.call("cudnnSetFilterNdDescriptor", w, elem, cudnnNCHW, uintptr(2+axes),
			uintptr(cInts(array.Append([]int{c.OutChannels, c.GroupIn()}, last(c.Kernel)...)))),
		l.call("cudnnSetConvolutionNdDescriptor", conv, uintptr(axes),
			uintptr(cInts(last(c.PadBegin))), uintptr(cInts(last(c.Stride))), uintptr(cInts(last(c.Dilation))), cudnnCrossCorrelation, elem),
		l.call("cudnnSetConvolutionGroupCount", conv, uintptr(c.Groups)),
		l.call("cudnnSetConvolutionMathType", conv, math))
}

// cInts returns a new C array of int.
func cInts(values []int) unsafe.Pointer {
	converted := make([]int32, len(values))
	for i, v := range values {
		converted[i] = int32(v)
	}
	return unsafe.Pointer(&converted[0])
}

func (q *queue) convolveWithCuDNN(c *convolution, way *cudnnWay) {
	l, data := q.library(cuDNN), inPassOrder(c.pass, c.x, c.w, c.y)
	one, zero := patternOf(c.dt, 1), pattern{} // a beta of 0 means that the output is not read
	q.call(l, "cudnnSetStream", l.handle, q.streamHandle())
	q.call(l, cudnnPasses[c.pass].run, l.handle, uintptr(unsafe.Pointer(&one)),
		way.operands[0], q.pointer(data[0]), way.operands[1], q.pointer(data[1]), way.convolution, way.algorithm,
		q.pointer(q.scratch(tensor.Uint8, way.workspaceBytes)), uintptr(way.workspaceBytes),
		uintptr(unsafe.Pointer(&zero)), way.operands[2], q.pointer(data[2]))
	q.countLaunch()
	q.finishLibraryConv(c)
}

// finishLibraryConv does what the libraries leave undone: the bias, its gradient and the activation.
func (q *queue) finishLibraryConv(c *convolution) {
	switch {
	case c.pass == forwardPass:
		q.finishConv(c, c.bias, c.fn)
	case !c.bias.IsZero():
		planes := q.scratch(c.dt, c.Batch*c.OutChannels)
		q.sum(kernel.Sum{Dst: planes, X: c.y, Outer: planes.Len, Len: c.Out.Volume(), Inner: 1, Divisor: 1})
		q.sum(kernel.Sum{Dst: c.bias, X: planes, Outer: 1, Len: c.Batch, Inner: c.OutChannels, Divisor: 1})
	}
}

package onnxops

import (
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/conv"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/onnxfile"
	"github.com/nn/nn/internal/ops"
)

// spatialAxes returns the axes of x after those of the batch and the channels.
func spatialAxes(x *node) []int {
	shape := shapeOf(x)
	switch {
	case len(shape) > 5:
		onnxfile.Unsupported.With("an operand has shape %v, but only 1 to 3 spatial axes are supported", shape)
	case len(shape) < 3 || slices.Contains(shape[1:], 0):
		fail.Shape.With("an operand has shape %v, want 2 axes and then spatial ones, and only the first empty", shape)
	}
	return shape[2:]
}

// sliding reads the attributes of a window, but for auto_pad.
func sliding(c *call, window []int) kernel.Sliding {
	n := len(window)
	pads := c.perAxis("pads", 2*n, 0)
	w := kernel.Sliding{Kernel: window, Stride: c.perAxis("strides", n, 1), Dilation: c.perAxis("dilations", n, 1),
		PadBegin: pads[:n], PadEnd: pads[n:], Ceil: c.flag("ceil_mode")}
	fail.Check(w.Check(n))
	return w
}

func autoPad(c *call) string {
	return c.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
}

// share divides padding between the ends of an axis.
func share(total int, moreAtEnd bool) (before, after int) {
	if moreAtEnd {
		return total / 2, total - total/2
	}
	return total - total/2, total / 2
}

// slidingOver is the window over x, with its padding.
func slidingOver(c *call, x *node, window []int) kernel.Sliding {
	in, rule := spatialAxes(x), autoPad(c)
	if len(window) != len(in) {
		fail.Shape.With("the kernel is %v, but the input has shape %v", window, shapeOf(x))
	}
	w := sliding(c, window)
	for a, k := range window {
		switch rule {
		case "VALID":
			w.PadBegin[a], w.PadEnd[a] = 0, 0
		case "SAME_UPPER", "SAME_LOWER":
			w.PadBegin[a], w.PadEnd[a] = share(max((k-1)*w.Dilation[a]-(in[a]-1)%w.Stride[a], 0), rule == "SAME_UPPER")
			w.Ceil = false
		}
	}
	return w
}

func convolution(c *call) *node {
	if y := c.dequantisedProduct(c.convolver()); y != nil {
		return plusChannels(y, c.optional(2))
	}
	return convolve(c, c.in(0), c.in(1), c.optional(2))
}

func convolve(c *call, x, weight, bias *node) *node {
	w := slidingOver(c, x, spatialAxes(weight))
	return fail.Must(conv.Apply(x, weight, bias, conv.Groups(c.int("group", 1)),
		conv.Stride(w.Stride...), conv.Dilation(w.Dilation...), conv.PaddingSides(w.PadBegin, w.PadEnd)))
}

func convTranspose(c *call) *node {
	x, bias := c.in(0), c.optional(2)
	weight, _ := c.ranked(1, x.Dims(), x.Dims())
	in, w, rule := spatialAxes(x), sliding(c, spatialAxes(weight)), autoPad(c)
	extra, out := c.perAxis("output_padding", len(in), 0), c.ints("output_shape")
	if out != nil {
		fail.Check(array.CheckShape(out))
		if len(out) != len(in) && len(out) != len(in)+2 {
			fail.Shape.With("output_shape is %v, but the input has shape %v", out, shapeOf(x))
		}
		out = out[len(out)-len(in):]
	}
	grown := make([]int, len(in)) // zeros after the result, where it is longer than any window reaches
	for a, k := range w.Kernel {
		whole := w.Stride[a]*(in[a]-1) + extra[a] + (k-1)*w.Dilation[a] + 1
		switch {
		case out != nil:
			w.PadBegin[a], w.PadEnd[a] = share(max(whole-out[a], 0), rule == "SAME_UPPER")
			extra[a] += max(out[a]-whole, 0)
		case rule == "VALID":
			w.PadBegin[a], w.PadEnd[a] = 0, 0
		case rule != "NOTSET":
			w.PadBegin[a], w.PadEnd[a] = share(max(whole-in[a]*w.Stride[a], 0), rule == "SAME_UPPER")
		}
		cancelled := min(extra[a], w.PadEnd[a])
		if extra[a], w.PadEnd[a] = extra[a]-cancelled, w.PadEnd[a]-cancelled; extra[a] >= w.Stride[a] {
			grown[a], extra[a] = extra[a], 0
		}
	}
	transposed := func(bias *node) *node {
		return fail.Must(conv.ApplyTranspose(x, weight, bias, conv.Groups(c.int("group", 1)), conv.Stride(w.Stride...),
			conv.Dilation(w.Dilation...), conv.PaddingSides(w.PadBegin, w.PadEnd), conv.OutputPadding(extra...)))
	}
	if slices.Max(grown) == 0 {
		return transposed(bias)
	}
	return plusChannels(padded(transposed(nil), 0, make([]int, len(in)), grown), bias)
}

// plusChannels adds a bias, unless it is nil, along axis 1.
func plusChannels(x, bias *node) *node {
	if bias == nil {
		return x
	}
	return add(x, along(bias, 1, x.Dims()))
}

func causalConv(c *call) []*node {
	x, shape := c.ranked(0, 3, 3)
	weight, window := c.ranked(1, 3, 3)
	past := c.optional(3)
	if past == nil {
		past = ops.Full(x.Graph(), x.Dtype(), 0, []int{shape[0], shape[1], window[2] - 1})
	}
	whole := ops.Concat(2, past, x)
	y := fail.Must(conv.Apply(whole, weight, c.optional(2), conv.Depthwise()))
	if c.choice("activation", "none", "silu", "swish") != "none" {
		y = apply(kernel.SiLU, y)
	}
	return []*node{y, sliced(whole, 2, shape[2], shapeOf(whole)[2])}
}

// columnsToImage adds each tap of each window to the pixel that it came from.
func columnsToImage(c *call) *node {
	x, shape := c.ranked(0, 3, 3)
	sides, block := c.knownInts(1), c.knownInts(2)
	fail.Check(array.CheckShape(sides))
	fail.Check(array.CheckShape(block))
	w := fail.Must(sliding(c, block).Over(sides))
	taps, pixels := w.Kernel.Volume(), w.In.Volume()
	fail.Check(array.CheckShape(w.Out[:]))
	columns := reshape(x, shape[0], shape[1]/taps, taps, w.Out.Volume())
	index := tabulate(c, tensor.Int64, func(i int) (pixel int) {
		tap, out := positionOf(i/shape[2], w.Kernel[:]), positionOf(i%shape[2], w.Out[:])
		for a, n := range w.In {
			at := w.Position(a, out[a], tap[a])
			if at < 0 || at >= n {
				return pixels // one more, which takes all the padding
			}
			pixel = pixel*n + at
		}
		return pixel
	}, taps, shape[2])
	lead := shapeOf(columns)[:2]
	sums := ops.IndexAdd(ops.Full(x.Graph(), x.Dtype(), 0, array.Append(lead, pixels+1)), 2, index, columns)
	return reshape(sliced(sums, 2, 0, pixels), array.Append(lead, sides...)...)
}

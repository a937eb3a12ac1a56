package onnxexport

import (
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// spatial returns the numbers of the axes that operand 0 has.
func (c *call) spatial(s kernel.Spatial) []int { return s[len(s)+2-c.rank(0):] }

func (c *call) sliding(w kernel.Window) kernel.Sliding {
	return kernel.Sliding{Kernel: c.spatial(w.Kernel), Stride: c.spatial(w.Stride), Dilation: c.spatial(w.Dilation),
		PadBegin: c.spatial(w.PadBegin), PadEnd: c.spatial(w.PadEnd)}
}

func windowAttributes(s kernel.Sliding) attributes {
	return attributes{"kernel_shape": s.Kernel, "strides": s.Stride, "dilations": s.Dilation}
}

// paddings returns the ways to state the padding of w at its size. A window does not keep the rule that
// gave its padding and its output, so only other sizes tell those ways apart.
func (c *call) paddings(w kernel.Window, mayCeil bool) (forms []attributes) {
	s, in := c.sliding(w), c.spatial(w.In)
	gives := func(ceil bool) bool {
		s.Ceil = ceil
		over, err := s.Over(in)
		return err == nil && over.Out == w.Out
	}
	if gives(false) {
		forms = append(forms, attributes{"pads": slices.Concat(s.PadBegin, s.PadEnd)})
	}
	if mayCeil && gives(true) {
		forms = append(forms, attributes{"pads": slices.Concat(s.PadBegin, s.PadEnd), "ceil_mode": 1})
	}
	upper, lower, needed := true, true, make([]int, len(in))
	for a, out := range c.spatial(w.Out) {
		total := max((out-1)*s.Stride[a]+(s.Kernel[a]-1)*s.Dilation[a]+1-in[a], 0)
		same := out == ints.CeilDiv(in[a], s.Stride[a]) && s.Dilation[a] == 1 && s.PadBegin[a]+s.PadEnd[a] == total
		upper, lower = upper && same && s.PadBegin[a] == total/2, lower && same && s.PadEnd[a] == total/2
		if needed[a] = max(total-s.PadBegin[a], 0); needed[a] > s.PadEnd[a] {
			return forms
		}
	}
	if upper {
		forms = append(forms, attributes{"auto_pad": "SAME_UPPER"})
	}
	if lower {
		forms = append(forms, attributes{"auto_pad": "SAME_LOWER"})
	}
	return append(forms, attributes{"pads": slices.Concat(s.PadBegin, needed)})
}

func (c *call) slide(op string, attrs attributes, forms []attributes, results int) []value {
	if len(forms) == 0 {
		fail.With("it cannot be exported: no padding of ONNX's gives shape %v from %v", c.result().Shape, c.shape(0))
	}
	return c.add(&item{op: op, in: c.current.operands, attrs: attrs, forms: forms}, results)
}

func conv(c *call, op ops.ConvOp) value {
	attrs := windowAttributes(c.sliding(op.Window))
	attrs["group"] = op.Groups
	return c.activate(op.Fn, c.slide("Conv", attrs, c.paddings(op.Window, false), 1)[0])
}

func convTranspose(c *call, op ops.ConvTransposeOp) value {
	s, extra := c.sliding(op.Window), slices.Clone(c.spatial(op.In))
	for a, n := range c.spatial(op.Out) {
		extra[a] -= (n-1)*s.Stride[a] + (s.Kernel[a]-1)*s.Dilation[a] + 1 - s.PadBegin[a] - s.PadEnd[a]
	}
	attrs := windowAttributes(s)
	attrs["group"] = op.Groups
	forms := []attributes{{"pads": slices.Concat(s.PadBegin, s.PadEnd), "output_padding": extra}}
	return c.activate(op.Fn, c.slide("ConvTranspose", attrs, forms, 1)[0])
}

func isGlobal(g kernel.PoolGeometry) bool {
	var none kernel.Spatial
	return g.Out.Volume() == 1 && (g.Fitted || g.Kernel == g.In && g.PadBegin == none && g.PadEnd == none)
}

func maxPool(c *call, op ops.MaxPoolOp) []value {
	wanted := c.read[c.Out[1]]
	if isGlobal(op.PoolGeometry) && !wanted {
		return []value{c.op("GlobalMaxPool", c.arg(0))}
	}
	if op.Fitted {
		return []value{c.adaptive(false)}
	}
	out := c.slide("MaxPool", windowAttributes(c.sliding(op.Window)), c.paddings(op.Window, true), 1+flag(wanted))
	if !wanted {
		return out
	}
	return []value{out[0], c.to(tensor.Int32, c.op("Mod", out[1], c.whole(op.In.Volume())))}
}

func avgPool(c *call, op ops.AvgPoolOp) value {
	if isGlobal(op.PoolGeometry) {
		return c.op("GlobalAveragePool", c.arg(0))
	}
	if op.Fitted {
		return c.adaptive(true)
	}
	attrs := windowAttributes(c.sliding(op.Window))
	attrs["count_include_pad"] = flag(op.CountPad)
	return c.slide("AveragePool", attrs, c.paddings(op.Window, true), 1)[0]
}

// adaptive pools one axis after the other. It gathers windows of one width, and repeats the last element of a
// shorter one.
func (c *call) adaptive(mean bool) value {
	x, rank := c.arg(0), c.rank(0)
	for axis := 2; axis < rank; axis++ {
		in, out, unit := c.whole(c.shape(0)[axis]), c.whole(c.result().Shape[axis]), c.whole(1)
		scaled := c.op("Mul", c.unsqueeze(c.counting(out), 1), in)
		first, last := c.op("Div", scaled, out), c.op("Div", c.op("Sub", c.op("Add", scaled, in), unit), out)
		taps := c.op("Add", first, c.counting(c.op("Add", c.op("Div", in, out), c.whole(2))))
		windows, name := c.gather(x, axis, c.op("Min", taps, last)), "ReduceMax"
		if mean {
			trailing := append([]int{0, 0}, slices.Repeat([]int{1}, rank-1-axis)...)
			count := c.to(c.dtype(), c.op("Add", c.op("Sub", last, first), unit))
			inside := c.reshape(c.op("LessOrEqual", taps, last), trailing...)
			windows = c.op("Div", c.op("Where", inside, windows, c.scalar(0)), c.reshape(count, trailing...))
			name = "ReduceSum"
		}
		x = c.with(attributes{"keepdims": 0}, name, windows, c.ints(axis+1))
	}
	return x
}

// Package onnxexport turns a program into an ONNX graph with dynamic axes. All its functions panic as fail.Must does.
//
// Our graphs have fixed shapes. So it translates a graph for each of many input sizes into a draft, in which
// lengths occur only in constants, and replaces each constant that differs between drafts by a formula of the
// lengths of earlier values. At a size whose draft that does not reproduce, it runs the result and compares.
package onnxexport

import (
	"fmt"
	"hash/maphash"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/onnxpb"
)

// value numbers the values of a draft from 1, in the order of their making. 0 is an absent operand.
type value int

// attributes holds ints, float64s, strings, and slices of ints or strings.
type attributes = map[string]any

// item is an ONNX node, a constant or a weight.
type item struct {
	op      string // "" for a constant or a weight
	in, out []value
	attrs   attributes
	// forms has the further attributes that may be right at other sizes too, the preferred first.
	forms []attributes
	name  string // of the node, if it is not that of its op
	idle  bool   // whether, at this size, the result equals operand 0

	weight   string
	constant array.Array
	reshapes []int // if the constant is the shape for a Reshape, the shape before

	*source
}

// source is the step of our graph that an item is a part of.
type source struct {
	layer    fmt.Stringer // or nil
	step     string
	operands []value
}

func (s *source) String() string {
	if s.layer == nil {
		return "op " + s.step
	}
	return fmt.Sprintf("%v: op %s", s.layer, s.step)
}

// draft is an ONNX graph for inputs of one size. Its first values are the inputs.
type draft struct {
	items   []*item
	last    value
	outputs []value
	in, out []array.Spec
	shapes  map[value][]int // of the inputs and the results of whole steps
	largest int             // the most elements in one value
	current *source
}

func (d *draft) add(it *item, results int) []value {
	for range results {
		d.last++
		it.out = append(it.out, d.last)
	}
	it.source, d.items = d.current, append(d.items, it)
	return it.out
}

// latest returns the item that was added last.
func (d *draft) latest() *item { return d.items[len(d.items)-1] }

func (d *draft) op(op string, in ...value) value { return d.with(nil, op, in...) }

func (d *draft) with(attrs attributes, op string, in ...value) value {
	return d.add(&item{op: op, in: in, attrs: attrs}, 1)[0]
}

// idleIf marks v, which was added last, as equal to its first operand.
func (d *draft) idleIf(idle bool, v value) value {
	d.latest().idle = idle
	return v
}

func (d *draft) constant(a array.Array) value {
	if dt := portable(a.Dtype); dt != a.Dtype {
		a = fail.Must(a.Convert(dt))
	}
	return d.add(&item{constant: a}, 1)[0]
}

// ints adds a vector of int64.
func (d *draft) ints(elements ...int) value {
	return d.constant(array.FromSlice(int64s(elements), len(elements)))
}

func int64s(elements []int) []int64 {
	wide := make([]int64, len(elements))
	for i, n := range elements {
		wide[i] = int64(n)
	}
	return wide
}

// whole adds an int64 of rank 0.
func (d *draft) whole(n int) value { return d.constant(array.FromSlice([]int64{int64(n)})) }

// number adds a constant of rank 0.
func (d *draft) number(dt kernel.Dtype, x float64) value {
	return d.constant(fail.Must(array.FromSlice([]float64{x}).Convert(dt)))
}

func (d *draft) to(dt kernel.Dtype, x value) value {
	return d.with(attributes{"to": int(elementOf(dt))}, "Cast", x)
}

// reshape takes ONNX's lengths: 0 keeps that of the axis, and -1 is the rest.
func (d *draft) reshape(x value, shape ...int) value { return d.op("Reshape", x, d.ints(shape...)) }

func (d *draft) unsqueeze(x value, axes ...int) value { return d.op("Unsqueeze", x, d.ints(axes...)) }

func (d *draft) permute(x value, axes ...int) value {
	return d.with(attributes{"perm": axes}, "Transpose", x)
}

func (d *draft) concat(axis int, parts ...value) value {
	if len(parts) == 1 {
		return parts[0]
	}
	return d.with(attributes{"axis": axis}, "Concat", parts...)
}

func (d *draft) slice(x value, axis, from, to int) value {
	return d.op("Slice", x, d.ints(from), d.ints(to), d.ints(axis))
}

func (d *draft) gather(x value, axis int, index value) value {
	return d.with(attributes{"axis": axis}, "Gather", x, index)
}

// reduce keeps the axes, with length 1.
func (d *draft) reduce(op string, x value, axes ...int) value { return d.op(op, x, d.ints(axes...)) }

// counting adds the int64 from 0 to n-1, for an n of rank 0.
func (d *draft) counting(n value) value { return d.op("Range", d.whole(0), n, d.whole(1)) }

// portable returns the type that a file has in place of dt.
func portable(dt kernel.Dtype) kernel.Dtype {
	switch dt {
	case tensor.Int:
		return tensor.Int64
	case tensor.Uint, tensor.Uintptr:
		return tensor.Uint64
	}
	return dt
}

func elementOf(dt kernel.Dtype) onnxpb.Element {
	e := onnxpb.ElementOf(portable(dt))
	if e == onnxpb.Element_UNDEFINED {
		fail.Type.With("elements of type %v cannot be exported; floats, integers and bools can", dt.Type)
	}
	return e
}

func isBool(dt kernel.Dtype) bool { return dtype.Is(dt, dtype.Bool) }

// outline is what drafts must share for one graph to stand for both.
func (it *item) outline() string {
	return fmt.Sprint(it.op, it.in, it.out, it.attrs, it.weight, it.constant.Dtype.Type, it.constant.Rank())
}

var hashSeed = maphash.MakeSeed()

// fingerprint is equal for drafts that differ only in their constants and forms.
func (d *draft) fingerprint() uint64 {
	var h maphash.Hash
	h.SetSeed(hashSeed)
	for _, it := range d.items {
		_, _ = h.WriteString(it.outline())
	}
	for i, out := range d.out {
		_, _ = fmt.Fprint(&h, d.outputs[i], out.Rank())
	}
	return h.Sum64()
}

// firstDifference returns the step at which d parts from another draft.
func (d *draft) firstDifference(other *draft) *source {
	at := &source{step: "output"}
	for i, it := range d.items {
		if at = it.source; i >= len(other.items) || it.outline() != other.items[i].outline() {
			break
		}
	}
	return at
}

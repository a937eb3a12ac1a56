// Package chain joins the element-wise steps and the sums of a finished graph into single passes.
//
// It works after differentiation, so a backward pass is joined like any other code, and chains need no gradient.
package chain

import (
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

type fuser struct {
	values map[*graph.Node]*value
}

// entry is a place in the order of running. It has a step, or else a link.
type entry struct {
	step *graph.Step
	link *link
}

// Fuse returns steps that compute the same outputs, in about the same order. No work crosses the
// barrier after the first head steps; it returns where that is now.
func Fuse(steps []*graph.Step, head int, outputs []*graph.Node) ([]*graph.Step, int) {
	f := fuser{values: make(map[*graph.Node]*value, len(steps))}
	first, second := f.gather(steps[:head]), f.gather(steps[head:])
	for _, n := range outputs {
		f.read(n)
	}
	tail := f.emit(second)
	fused := f.emit(first)
	return append(fused, tail...), len(fused)
}

// read notes that n is wanted in memory.
func (f *fuser) read(n *graph.Node) {
	if v := f.values[n]; v != nil {
		v.stored = true
		if v.maker != nil {
			v.maker.group.close()
		}
	}
}

// gather puts the links among steps in groups, and returns the order of running, with one link for each group.
func (f *fuser) gather(steps []*graph.Step) []entry {
	entries := make([]entry, len(steps))
	for at, s := range steps {
		if f.holdsView(s) {
			continue
		}
		if l := f.linkOf(s); l != nil {
			l.place(at)
			entries[at].link = l
			continue
		}
		for _, n := range s.In {
			f.read(n)
		}
		if number, ok := numberOf(s); ok {
			f.valueOf(s.Out[0]).number = &number
		}
		entries[at].step = s
	}
	order := make([]entry, 0, len(entries))
	for at, e := range entries {
		switch {
		case e.step != nil:
			order = append(order, e)
		case e.link != nil && e.link.group.last == at:
			e.link.group.close()
			order = e.link.group.appendTo(order)
		}
	}
	return order
}

// holdsView sets aside a view of all of a value that may never reach memory.
func (f *fuser) holdsView(s *graph.Step) bool {
	if !s.View || len(s.In) != 1 || s.Specs[0].Len() != array.Product(s.In[0].Shape()) {
		return false
	}
	v := f.valueOf(s.In[0])
	f.values[s.Out[0]] = v
	if v.maker == nil && v.number == nil {
		return false
	}
	v.views = append(v.views, s)
	return true
}

func numberOf(s *graph.Step) (float64, bool) {
	constant, ok := s.Op.(graph.ConstantOp)
	switch {
	case !ok || constant.Value.Buffer.Len != 1:
	case constant.Value.Dtype == tensor.Float32:
		return float64(kernel.Elems[float32](constant.Value.Buffer)[0]), true
	case constant.Value.Dtype == tensor.Float64:
		return kernel.Elems[float64](constant.Value.Buffer)[0], true
	}
	return 0, false
}

// appendTo adds g to the order as soon as the groups that it reads are there.
func (g *group) appendTo(order []entry) []entry {
	for _, l := range g.links {
		for _, o := range l.operands {
			if from := o.source(); from != nil && from != g && !from.placed {
				from.waiting = append(from.waiting, g)
				return order
			}
		}
	}
	g.placed, order = true, append(order, entry{link: g.links[0]})
	for _, later := range g.waiting {
		order = later.appendTo(order)
	}
	return order
}

// emit returns the steps of an order. It goes backwards, since a group stores only what later steps read.
func (f *fuser) emit(order []entry) []*graph.Step {
	steps := make([]*graph.Step, 0, 2*len(order))
	addViews := func(v *value) {
		for _, view := range slices.Backward(v.views) {
			steps = append(steps, view)
		}
	}
	for _, e := range slices.Backward(order) {
		s := e.step
		if s == nil {
			s = e.link.group.step()
		}
		if s == nil {
			continue
		}
		for _, n := range s.Out {
			switch v := f.values[n]; {
			case v == nil || v.node != n:
			case v.stored:
				addViews(v)
			case v.number != nil:
				s = nil
			}
		}
		if s != nil {
			steps = append(steps, s)
		}
	}
	slices.Reverse(steps)
	return steps
}

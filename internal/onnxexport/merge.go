package onnxexport

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

// merger writes the one draft that does what each of several does at its own size. Those have one fingerprint.
type merger struct {
	*draft
	drafts  []*draft
	made    map[value]bool
	earlier []length // of the inputs and the values so far
}

func merge(drafts []*draft) *draft {
	first := drafts[0]
	m := &merger{draft: &draft{last: first.last, outputs: first.outputs, in: first.in, out: first.out},
		drafts: drafts, made: map[value]bool{}}
	for i := range first.in {
		m.remember(value(i + 1))
	}
	needed := first.needed()
	for i, it := range first.items {
		if !needed[it] {
			continue
		}
		alike := make([]*item, len(drafts))
		for j, d := range drafts {
			alike[j] = d.items[i]
		}
		m.current = it.source
		merged := m.item(alike)
		m.items = append(m.items, &merged)
		for _, v := range it.out {
			m.remember(v)
		}
	}
	return m.draft
}

// needed returns the items that the outputs are computed from.
func (d *draft) needed() map[*item]bool {
	items, read := map[*item]bool{}, map[value]bool{}
	for _, v := range d.outputs {
		read[v] = true
	}
	for _, it := range slices.Backward(d.items) {
		if items[it] = slices.ContainsFunc(it.out, func(v value) bool { return read[v] }); items[it] {
			for _, v := range it.in {
				read[v] = true
			}
		}
	}
	return items
}

func (m *merger) remember(v value) {
	m.made[v] = true
	if lengths := m.lengthsOf(v); len(lengths) > 0 {
		m.earlier = distinct(append(m.earlier, lengths...))
	}
}

// lengthsOf returns those of the axes of v that vary.
func (m *merger) lengthsOf(v value) (lengths []length) {
	shape := m.drafts[0].shapes[v]
	if !m.made[v] || slices.ContainsFunc(m.drafts, func(d *draft) bool { return len(d.shapes[v]) != len(shape) }) {
		return nil
	}
	for axis := range shape {
		s := seriesOf(len(m.drafts), func(i int) float64 { return float64(m.drafts[i].shapes[v][axis]) })
		if s.varies() {
			lengths = append(lengths, length{s, func() value {
				return m.with(attributes{"start": axis, "end": axis + 1}, "Shape", v)
			}})
		}
	}
	return lengths
}

func (m *merger) item(alike []*item) item {
	it := *alike[0]
	it.idle = !slices.ContainsFunc(alike, func(other *item) bool { return !other.idle })
	differs := func(other *item) bool { return !sameArray(other.constant, it.constant) }
	switch {
	case len(it.forms) > 0:
		it.attrs = m.commonForm(alike)
	case !it.constant.IsZero() && slices.ContainsFunc(alike, differs):
		return item{op: "Identity", idle: true, in: []value{m.formula(alike)}, out: it.out, source: it.source}
	}
	return it
}

func sameArray(a, b array.Array) bool {
	return a.Equal(b.Spec) && (a.Buffer == b.Buffer || bytes.Equal(a.Buffer.Bytes(), b.Buffer.Bytes()))
}

func (m *merger) commonForm(alike []*item) attributes {
	for _, form := range alike[0].forms {
		lacks := func(it *item) bool {
			return !slices.ContainsFunc(it.forms, func(own attributes) bool { return fmt.Sprint(own) == fmt.Sprint(form) })
		}
		if !slices.ContainsFunc(alike, lacks) {
			attrs := maps.Clone(alike[0].attrs)
			maps.Copy(attrs, form)
			return attrs
		}
	}
	fail.With("%v: its padding changes with the length in a way that ONNX cannot state", m.current)
	return nil
}

// maxListed is the most elements of a constant that get a formula each.
const maxListed = 16

// formula computes a constant that differs between the drafts.
func (m *merger) formula(alike []*item) value {
	first, tables := alike[0].constant, make([]table, len(alike))
	oneShape := true
	for i, it := range alike {
		tables[i] = table{it.constant.Shape, fail.Must(it.constant.Floats())}
		oneShape = oneShape && it.constant.Equal(first.Spec)
	}
	if !oneShape || first.Len() > maxListed {
		return m.ramp(tables, first.Dtype)
	}
	parts, free := make([]value, first.Len()), -1
	elements := make([]series, len(parts))
	for at := range parts {
		elements[at] = seriesOf(len(tables), func(i int) float64 { return tables[i].elements[at] })
		if keepsLength(alike, at) && elements[at].varies() {
			parts[at] = m.ints(0)
		} else if alike[0].reshapes != nil && elements[at].varies() {
			free = at
		}
	}
	for at, s := range elements {
		switch {
		case parts[at] != 0:
		case at == free:
			parts[at] = m.ints(-1)
		case !slices.ContainsFunc(s, func(x float64) bool { return math.Float64bits(x) != math.Float64bits(s[0]) }):
			parts[at] = m.constant(array.Array{Spec: first.WithShape(1), Backend: first.Backend, Buffer: first.Buffer.Slice(at, at+1)})
		case slices.ContainsFunc(s, math.IsNaN):
			m.unexplained()
		default:
			parts[at] = m.between(working(first.Dtype), first.Dtype, m.element(s, first.Dtype))
		}
	}
	return m.idleIf(first.Rank() == 1, m.reshape(m.joined(parts), first.Shape...))
}

// keepsLength reports whether the constant is the shape for a Reshape that leaves the length of an axis alone.
func keepsLength(alike []*item, axis int) bool {
	return !slices.ContainsFunc(alike, func(it *item) bool {
		return axis >= len(it.reshapes) || kernel.Elems[int64](it.constant.Buffer)[axis] != int64(it.reshapes[axis])
	})
}

// joined concatenates vectors, into a constant if all are.
func (m *merger) joined(parts []value) value {
	var elements []byte
	for _, v := range parts {
		at := len(m.items) - 1
		for m.items[at].out[0] != v {
			at--
		}
		if part := m.items[at].constant; part.Dtype == tensor.Int64 {
			elements = append(elements, part.Buffer.Bytes()...)
		} else {
			return m.concat(0, parts...)
		}
	}
	all := fail.Must(array.New(array.Host, array.Spec{Dtype: tensor.Int64, Shape: []int{len(parts)}}))
	copy(all.Buffer.Bytes(), elements)
	return m.constant(all)
}

// working returns the type in which a formula for elements of type dt is computed.
func working(dt kernel.Dtype) kernel.Dtype {
	if dtype.Is(dt, dtype.Integer|dtype.Bool) {
		return tensor.Int64
	}
	return tensor.Float64
}

func (m *merger) between(from, to kernel.Dtype, x value) value {
	return m.idleIf(from == to, m.to(to, x))
}

// precisionOf returns the relative error that a few roundings to dt leave.
func precisionOf(dt kernel.Dtype) float64 {
	switch {
	case working(dt) == tensor.Int64:
		return 0
	case dt == tensor.Float64:
		return 1e-14
	}
	return 4e-7
}

// element returns a formula for s, of shape [1] and the working type of dt.
func (m *merger) element(s series, dt kernel.Dtype) (v value) {
	switch _, high := s.extremes(); {
	case math.IsNaN(s[high]):
		v = m.reshape(m.number(working(dt), 0), 1)
	case !s.varies():
		v = m.reshape(m.number(working(dt), s[high]), 1)
	case working(dt) == tensor.Int64:
		v = m.wholeFormula(s)
	default:
		v = m.floatFormula(s, precisionOf(dt))
	}
	if v == 0 {
		m.unexplained()
	}
	return v
}

func (m *merger) unexplained() {
	fail.With("%v: it has a number that changes with the length, by no rule that the exporter knows", m.current)
}

// table is the elements of a constant in one draft.
type table struct {
	shape    []int
	elements []float64
}

func (t table) first() float64 {
	if len(t.elements) == 0 {
		return math.NaN()
	}
	return t.elements[0]
}

// slope returns the mean step along an axis, or NaN if that has fewer than two elements.
func (t table) slope(axis int) float64 {
	steps := t.shape[axis] - 1
	if steps < 1 || len(t.elements) == 0 {
		return math.NaN()
	}
	return (t.elements[steps*array.Strides(t.shape)[axis]] - t.elements[0]) / float64(steps)
}

// isRamp reports whether the elements change evenly along each axis.
func (t table) isRamp(precision float64) bool {
	slopes, strides := seriesOf(len(t.shape), t.slope), array.Strides(t.shape)
	for i, x := range t.elements {
		want, size := t.elements[0], math.Abs(t.elements[0])
		for axis, slope := range slopes.known() {
			term := slope * float64(i/strides[axis]%t.shape[axis])
			want, size = want+term, size+math.Abs(term)
		}
		if !(math.Abs(x-want) <= precision*size) {
			return false
		}
	}
	return true
}

// ramp computes a constant whose elements change evenly along each axis, such as positions.
func (m *merger) ramp(tables []table, dt kernel.Dtype) value {
	if slices.ContainsFunc(tables, func(t table) bool { return !t.isRamp(precisionOf(dt)) }) {
		fail.With("%v: it is a table that changes with the length; compute it from op.Arange instead", m.current)
	}
	across := func(of func(t table) float64) series {
		return seriesOf(len(tables), func(i int) float64 { return of(tables[i]) })
	}
	y := m.reshape(m.element(across(table.first), dt))
	for axis := range tables[0].shape {
		n := m.element(across(func(t table) float64 { return float64(t.shape[axis]) }), tensor.Int64)
		steps := m.between(tensor.Int64, working(dt), m.counting(m.reshape(n)))
		slope := m.element(across(func(t table) float64 { return t.slope(axis) }), dt)
		y = m.op("Add", m.unsqueeze(y, -1), m.op("Mul", steps, slope))
	}
	return m.between(working(dt), dt, y)
}

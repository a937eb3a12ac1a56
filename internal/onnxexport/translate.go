package onnxexport

import (
	"reflect"
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// translator writes the draft of one graph.
type translator struct {
	*draft
	values map[*graph.Node]value
	read   map[*graph.Node]bool
	// origins has the values that are casts of others and lose nothing, so that casting back needs no node.
	origins map[value]typed
	draws   map[string]value // by their key and type
}

type typed struct {
	value
	dt kernel.Dtype
}

// call is one step that is being translated.
type call struct {
	*translator
	*graph.Step
}

func translate(o *engine.Outline, in []array.Spec) *draft {
	t := &translator{
		draft:  &draft{last: value(len(in)), in: in, shapes: map[value][]int{}, current: &source{step: "input"}},
		values: map[*graph.Node]value{}, read: map[*graph.Node]bool{}, origins: map[value]typed{}, draws: map[string]value{},
	}
	t.bind(o)
	for _, step := range o.Steps {
		t.current = &source{layer: step.Origin.Layer, step: step.Op.Name()}
		if err := fail.Try((&call{t, step}).translate); err != nil {
			fail.With("%v: %w", t.current, err)
		}
	}
	for _, n := range o.Outputs {
		t.outputs, t.out = append(t.outputs, t.valueOf(n)), append(t.out, graph.SpecOf(n))
	}
	if o.Changes {
		fail.With("each run changes its state or its statistics, which a file cannot do")
	}
	return t.draft
}

// bind gives the leaves their values, and finds the nodes that are read.
func (t *translator) bind(o *engine.Outline) {
	for _, n := range o.Outputs {
		t.read[n] = true
	}
	for _, step := range o.Steps {
		for _, n := range step.In {
			t.read[n] = true
		}
	}
	for i, leaf := range o.Inputs {
		v := value(i + 1)
		t.shapes[v], t.values[leaf] = t.in[i].Shape, v
		if t.in[i].Classes > 0 {
			t.values[leaf] = t.castExactly(v, tensor.Int64, leaf.Dtype())
		}
	}
	for _, w := range o.Weights {
		t.values[w.Leaf] = t.add(&item{weight: w.Name}, 1)[0]
	}
	if o.Key != nil {
		t.values[o.Key] = 0
	}
}

func (t *translator) valueOf(n *graph.Node) value {
	v, found := t.values[n]
	switch {
	case found || n == nil:
	case n.Op() == nil:
		fail.With("it reads state or a statistic that is carried from run to run, which a file cannot do; " +
			"export a network that takes the state as inputs and returns the next")
	default:
		fail.With("it reads a result of %s that only gradients need", graph.StepOf(n).Op.Name())
	}
	return v
}

func (c *call) translate() {
	name := reflect.TypeOf(c.Op).Name()
	write := translations[name]
	if write == nil {
		fail.With("it cannot be exported: %s", refusal(name))
	}
	for _, n := range c.In {
		c.current.operands = append(c.current.operands, c.valueOf(n))
	}
	for i, v := range write(c) {
		spec := c.Specs[i]
		if c.values[c.Out[i]] = v; v != 0 {
			elementOf(spec.Dtype)
			c.shapes[v], c.largest = spec.Shape, max(c.largest, spec.Len())
		}
	}
}

// arg returns operand i, or 0 if it is absent.
func (c *call) arg(i int) value {
	if i >= len(c.In) {
		return 0
	}
	return c.values[c.In[i]]
}

func (c *call) has(i int) bool      { return i < len(c.In) && c.In[i] != nil }
func (c *call) shape(i int) []int   { return graph.SpecOf(c.In[i]).Shape }
func (c *call) rank(i int) int      { return len(c.shape(i)) }
func (c *call) result() array.Spec  { return c.Specs[0] }
func (c *call) dtype() kernel.Dtype { return c.Specs[0].Dtype }

// scalar adds a constant of the result's type.
func (c *call) scalar(x float64) value { return c.number(c.dtype(), x) }

// as returns operand i with elements of type dt, or 0 if it is absent.
func (c *call) as(dt kernel.Dtype, i int) value {
	if !c.has(i) {
		return 0
	}
	return c.cast(c.arg(i), c.In[i].Dtype(), dt)
}

func (c *call) indices(i int) value { return c.as(tensor.Int64, i) }

func (t *translator) cast(x value, from, to kernel.Dtype) value {
	if portable(from) == portable(to) {
		return x
	}
	if origin := t.origins[x]; origin.dt == portable(to) {
		return origin.value
	}
	if isBool(from) {
		return t.castExactly(x, from, to)
	}
	return t.to(to, x)
}

// castExactly is cast where the new type holds the elements.
func (t *translator) castExactly(x value, from, to kernel.Dtype) value {
	if portable(from) == portable(to) {
		return x
	}
	y := t.to(to, x)
	t.origins[y] = typed{x, portable(from)}
	return y
}

// reshaped gives x, which has the shape from, the shape to.
func (d *draft) reshaped(x value, from, to []int) value {
	shape := d.ints(to...)
	if slices.Contains(to, 0) {
		return d.with(attributes{"allowzero": 1}, "Reshape", x, shape)
	}
	d.latest().reshapes = append([]int{}, from...)
	return d.idleIf(slices.Equal(from, to), d.op("Reshape", x, shape))
}

// filled adds an array whose elements all equal x.
func (d *draft) filled(dt kernel.Dtype, x float64, shape []int) value {
	return d.idleIf(len(shape) == 0, d.op("Expand", d.number(dt, x), d.ints(shape...)))
}

// ordered returns a type that ONNX compares and ranks in place of dt.
func ordered(dt kernel.Dtype) kernel.Dtype {
	if isBool(dt) {
		return tensor.Int32
	}
	return dt
}

// plus adds y to x, unless y is absent.
func (d *draft) plus(x, y value) value {
	if y == 0 {
		return x
	}
	return d.op("Add", x, y)
}

// span returns the axes from from to before to.
func span(from, to int) (axes []int) {
	for axis := from; axis < to; axis++ {
		axes = append(axes, axis)
	}
	return axes
}

func flag(set bool) int {
	if set {
		return 1
	}
	return 0
}

package onnxexport

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/onnxpb"
)

const irVersion, opset = 9, 20

// weightNames lists the weights that the outputs need, in the order of a file.
func (d *draft) weightNames() (names []string) {
	for _, it := range d.simplified().items {
		if it.weight != "" {
			names = append(names, it.weight)
		}
	}
	return names
}

// simplified returns d without idle nodes, repeated nodes and those that nothing needs.
func (d *draft) simplified() *draft {
	s, same, seen := *d, map[value]value{}, map[string][]value{}
	resolved := func(values []value) []value {
		values = slices.Clone(values)
		for i, v := range values {
			values[i] = cmp.Or(same[v], v)
		}
		return values
	}
	s.items = nil
	for _, original := range d.items {
		it := *original
		it.in = resolved(it.in)
		key := fmt.Sprint(it.op, it.in, len(it.out), it.attrs, it.weight)
		if !it.constant.IsZero() {
			key = it.constant.String() + string(it.constant.Buffer.Bytes())
		}
		earlier := seen[key]
		if it.idle {
			earlier = it.in
		}
		if earlier == nil || it.op == "RandomUniformLike" {
			s.items, seen[key] = append(s.items, &it), it.out
			continue
		}
		for i, v := range it.out {
			same[v] = earlier[i]
		}
	}
	s.outputs = resolved(s.outputs)
	needed := s.needed()
	s.items = slices.DeleteFunc(s.items, func(it *item) bool { return !needed[it] })
	return &s
}

// writer names the values of a draft, and turns it into a graph.
type writer struct {
	*onnxpb.Graph
	names map[value]string
	uses  map[string]int
}

// unique returns name, with a number if it is taken.
func (w *writer) unique(name string) string {
	if w.uses[name]++; w.uses[name] > 1 {
		return w.unique(name + "_" + strconv.Itoa(w.uses[name]-1))
	}
	return name
}

// portNames completes the names of the inputs or the outputs.
func (w *writer) portNames(given []string, kind string, count int) []string {
	names := slices.Clone(given)
	for i := len(given); i < count; i++ {
		if count == 1 {
			return []string{w.unique(kind)}
		}
		names = append(names, w.unique(kind+strconv.Itoa(i)))
	}
	return names
}

// file returns the model of a merged draft. With weightsAsInputs it is small, and the weights follow the inputs.
func (e *exporter) file(d *draft, weightsAsInputs bool) *onnxpb.Model {
	d = d.simplified()
	w := &writer{&onnxpb.Graph{Name: "nn"}, map[value]string{}, map[string]int{}}
	for _, name := range slices.Concat(e.Inputs, e.Outputs) {
		w.unique(name)
	}
	inputs, outputs := w.portNames(e.Inputs, "input", len(d.in)), w.portNames(e.Outputs, "output", len(d.out))
	axes := e.dimensionNames(inputs)
	for i, name := range inputs {
		w.names[value(i+1)], w.Inputs = name, append(w.Inputs, e.declareInput(i, name, axes))
	}
	for _, it := range d.items {
		if it.weight == "" {
			continue
		}
		name, a := w.unique(it.weight), e.weights[it.weight]
		if w.names[it.out[0]] = name; weightsAsInputs {
			w.Inputs = append(w.Inputs, declared(name, a.Spec))
		} else {
			w.Initializers = append(w.Initializers, Tensor(name, a))
		}
	}
	for i, v := range d.outputs {
		w.names[v], w.Outputs = cmp.Or(w.names[v], outputs[i]), append(w.Outputs, e.declareOutput(i, outputs[i], d, axes))
	}
	for _, it := range d.items {
		if it.weight == "" {
			w.write(it)
		}
	}
	for i, v := range d.outputs {
		if w.names[v] != outputs[i] {
			w.Nodes = append(w.Nodes, &onnxpb.Node{OpType: "Identity", Inputs: []string{w.names[v]}, Outputs: outputs[i : i+1]})
		}
	}
	return &onnxpb.Model{IrVersion: irVersion, ProducerName: "nn", Graph: w.Graph,
		Opsets: []*onnxpb.Opset{{Domain: new(""), Version: opset}}}
}

// write adds a node, whose name is that of its layer and op: "/2.self_attn/Softmax".
func (w *writer) write(it *item) {
	n := &onnxpb.Node{OpType: cmp.Or(it.op, "Constant")}
	if call, ok := it.layer.(*engine.Call); ok && call.Path() != "" {
		n.Name = "/" + strings.ToValidUTF8(call.Path(), "?")
	}
	n.Name = w.unique(n.Name + "/" + cmp.Or(it.name, n.OpType))
	for _, v := range it.in {
		n.Inputs = append(n.Inputs, w.names[v])
	}
	for len(n.Inputs) > 0 && n.Inputs[len(n.Inputs)-1] == "" {
		n.Inputs = n.Inputs[:len(n.Inputs)-1]
	}
	for i, v := range it.out {
		if w.names[v] == "" {
			w.names[v] = w.unique(n.Name + "_output_" + strconv.Itoa(i))
		}
		n.Outputs = append(n.Outputs, w.names[v])
	}
	if it.op == "" {
		n.Attributes = []*onnxpb.Attribute{{Name: "value", Kind: onnxpb.Attribute_TENSOR, T: Tensor("", it.constant)}}
	}
	for _, name := range slices.Sorted(maps.Keys(it.attrs)) {
		n.Attributes = append(n.Attributes, attribute(name, it.attrs[name]))
	}
	w.Nodes = append(w.Nodes, n)
}

func attribute(name string, setting any) *onnxpb.Attribute {
	a := &onnxpb.Attribute{Name: name}
	switch s := setting.(type) {
	case int:
		a.Kind, a.I = onnxpb.Attribute_INT, new(int64(s))
	case float64:
		a.Kind, a.F = onnxpb.Attribute_FLOAT, new(float32(s))
	case string:
		a.Kind, a.S = onnxpb.Attribute_STRING, &s
	case []int:
		a.Kind, a.Ints = onnxpb.Attribute_INTS, int64s(s)
	default:
		a.Kind, a.Strings = onnxpb.Attribute_STRINGS, s.([]string)
	}
	return a
}

// Tensor returns the message of a dense host array. It may share the array's memory.
func Tensor(name string, a array.Array) *onnxpb.Tensor {
	if dt := portable(a.Dtype); dt.Size() != a.Dtype.Size() {
		a = fail.Must(a.Convert(dt))
	}
	return &onnxpb.Tensor{Name: name, Element: elementOf(a.Dtype), Dims: int64s(a.Shape), RawData: a.Buffer.Bytes()}
}

func declared(name string, spec array.Spec) *onnxpb.ValueInfo {
	if spec.Classes > 0 {
		spec.Dtype = tensor.Int64
	}
	shape := new(onnxpb.Shape)
	for _, n := range spec.Shape {
		shape.Dims = append(shape.Dims, &onnxpb.Dimension{Length: new(int64(n))})
	}
	return &onnxpb.ValueInfo{Name: name, Type: &onnxpb.Type{Tensor: &onnxpb.TensorType{Element: elementOf(spec.Dtype), Shape: shape}}}
}

// dimensionNames returns the name of each dimension.
func (e *exporter) dimensionNames(inputs []string) (names []string) {
	for _, d := range e.dimensions {
		var given, hint string
		for _, a := range d.axes {
			given, hint = cmp.Or(given, e.Axes[a]), cmp.Or(hint, e.AxisHints[a])
		}
		names = append(names, cmp.Or(given, hint, fmt.Sprintf("%s_axis%d", inputs[d.axes[0].Input], d.axes[0].Axis)))
	}
	return names
}

func (e *exporter) declareInput(i int, name string, axes []string) *onnxpb.ValueInfo {
	info := declared(name, e.sample[i])
	for axis, dim := range info.Type.Tensor.Shape.Dims {
		if at := e.dimensionOf(Axis{i, axis}); at >= 0 {
			dim.Length, dim.Name = nil, axes[at]
		}
	}
	return info
}

// declareOutput gives an axis the name of a dimension that it always equals, or else a name of its own if it varies.
func (e *exporter) declareOutput(i int, name string, d *draft, axes []string) *onnxpb.ValueInfo {
	info := declared(name, d.out[i])
	for axis, dim := range info.Type.Tensor.Shape.Dims {
		always := func(length func(p *probe) int) bool {
			return !slices.ContainsFunc(e.probes, func(p *probe) bool {
				return len(p.out) == len(d.out) && p.out[i].Rank() == d.out[i].Rank() && p.out[i].Shape[axis] != length(p)
			})
		}
		if always(func(*probe) int { return d.out[i].Shape[axis] }) {
			continue
		}
		dim.Length, dim.Name = nil, fmt.Sprintf("%s_axis%d", name, axis)
		for at, dimension := range e.dimensions {
			if always(func(p *probe) int { return lengthOf(p.in, dimension.axes[0]) }) {
				dim.Name = axes[at]
			}
		}
	}
	return info
}

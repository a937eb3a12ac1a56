package onnx

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/onnxfile"
	"github.com/nn/nn/internal/onnxops"
	"github.com/nn/nn/table"
)

// Value describes an input, an output or a result between them, as far as the file declares it.
type Value struct {
	Name     string       // in the file
	Op       string       // of the node that computes it, or ""
	Operands []string     // the names of that node's operands
	Dtype    tensor.Dtype // zero if it is not declared
	Axes     []Axis       // nil if even their number is not declared
}

// Axis is one axis of a [Value].
type Axis struct {
	Length int    // -1 for a dynamic axis, which may have any
	Name   string // of a dynamic axis, such as "batch"; it may be empty
}

func describe(values []*onnxfile.Value) []Value {
	all := make([]Value, len(values))
	for i, v := range values {
		declared := v.Type.GetTensor()
		d := Value{Name: v.Name}
		if d.Dtype, _ = declared.GetElement().Dtype(); v.Producer != nil {
			d.Op = v.Producer.Op
			for _, in := range v.Producer.In {
				d.Operands = append(d.Operands, cmp.Or(in, new(onnxfile.Value)).Name)
			}
		}
		if declared.GetShape() != nil {
			d.Axes = []Axis{}
		}
		for _, axis := range declared.GetShape().GetDims() {
			d.Axes = append(d.Axes, Axis{cmp.Or(int(max(axis.GetLength(), 0)), -1), axis.Name})
		}
		all[i] = d
	}
	return all
}

// Inputs describes the inputs, in the order in which a model takes them.
func (n *Network) Inputs() []Value {
	if !n.isLoaded() {
		return nil
	}
	return describe(n.program.Inputs)
}

// Outputs describes the outputs, in the order in which a model returns them.
func (n *Network) Outputs() []Value {
	if !n.isLoaded() {
		return nil
	}
	return describe(n.program.Outputs)
}

// Values describes the results at which the network can be cut, each after those that it is computed from.
func (n *Network) Values() []Value {
	if !n.isLoaded() {
		return nil
	}
	return describe(slices.DeleteFunc(slices.Clone(n.needed), func(v *onnxfile.Value) bool {
		return v.Producer == nil || n.file.Named[v.Name] != v
	}))
}

// Metadata returns the file's own notes, such as the names of its classes.
func (n *Network) Metadata() map[string]string {
	if !n.isLoaded() {
		return nil
	}
	return maps.Clone(n.file.Metadata)
}

// Summary lists the inputs and outputs, and counts the ops and the weights.
func (n *Network) Summary() *table.Table {
	t := table.New("", "name", "type")
	if t.Title = n.String(); !n.isLoaded() {
		return t
	}
	for _, v := range n.program.Inputs {
		t.Add("input", v.Name, onnxfile.Describe(v.Type))
	}
	for _, v := range n.program.Outputs {
		t.Add("output", v.Name, onnxfile.Describe(v.Type))
	}
	counts, weights := map[string]int{}, 0
	for _, node := range onnxfile.Producers(n.needed) {
		counts[node.Op]++
	}
	for _, p := range n.Params() {
		weights += array.Product(p.Param.Shape())
	}
	t.Title = fmt.Sprintf("%v, opset %d, from %s", n, n.file.Opset, cmp.Or(onnxfile.Plain(n.file.Producer), "an unnamed program"))
	t.Note, t.Left = fmt.Sprintf("%d weights; %s", weights, onnxops.Tally(counts)), 3
	return t
}

// String names the network in errors and summaries.
func (n *Network) String() string {
	if !n.isLoaded() || n.file.Name == "" {
		return "ONNX graph"
	}
	return "ONNX graph " + onnxfile.Quote(n.file.Name)
}

// SimpleRender shows [Network.Summary] in a notebook.
func (n *Network) SimpleRender() map[string]any { return n.Summary().SimpleRender() }

package onnxexport

import (
	"fmt"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
)

func (e *exporter) outline(in []array.Spec) *engine.Outline { return e.Program.Outline(in, e.pinned) }

// pin returns the samples' outline. If none suits all values, the inputs that set a shape or pick a branch
// keep the samples' values.
func (e *exporter) pin() (o *engine.Outline) {
	if fail.Try(func() { o = e.outline(e.sample) }) == nil {
		return o
	}
	o = e.Program.Outline(e.sample, e.Samples)
	for _, i := range o.Pinned {
		e.pinned[i] = e.Samples[i]
		for axis := range e.sample[i].Shape {
			e.Fixed = append(e.Fixed, Axis{i, axis})
		}
	}
	return o
}

// guard makes a run fail unless the pinned inputs have their values. ONNX has no assertion, so each output
// is gathered from a list of one, at the number of elements that differ.
func (d *draft) guard(pinned []array.Array) {
	d.current = &source{step: "output"}
	for i, want := range pinned {
		if want.IsZero() {
			continue
		}
		wrong := d.to(tensor.Int64, d.op("Not", d.op("Equal", value(i+1), d.constant(want))))
		count := d.with(attributes{"keepdims": 0}, "ReduceSum", wrong)
		for at, y := range d.outputs {
			d.outputs[at] = d.gather(d.unsqueeze(y, 0), 0, count)
			d.latest().name = fmt.Sprintf("input %d must be %.60s", i, fmt.Sprint(fail.Must(want.Floats())))
		}
	}
}

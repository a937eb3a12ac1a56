package band

import (
	"errors"
	"strings"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// blockOp takes x, and then the other inputs of each step in turn.
type blockOp struct {
	steps []*graph.Step
	x, y  array.Spec
	bands []band // of one image
	room  int    // for any of them
}

func (op *blockOp) Name() string {
	names := make([]string, len(op.steps))
	for i, s := range op.steps {
		names[i] = s.Op.Name()
	}
	return "bands of " + strings.Join(names, ", ")
}

func (op *blockOp) Outputs([]array.Spec) []array.Spec { return graph.Specs(op.y) }

func (op *blockOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	errs := make([]error, op.y.Shape[0]*len(op.bands))
	pool.RunWith(len(errs), op.room, func(task int, scratch []byte) {
		errs[task] = op.runBand(b, out[0], in, task/len(op.bands), &op.bands[task%len(op.bands)], kernel.HostBuffer(scratch))
	})
	return errors.Join(errs...)
}

func (op *blockOp) runBand(b *kernel.Backend, y kernel.Buffer, in []kernel.Buffer, image int, part *band, scratch kernel.Buffer) error {
	take := func(s array.Spec) kernel.Buffer {
		front := scratch.View(0, s.Dtype, s.Len())
		scratch = scratch.Slice(bytesOf(s), scratch.Len)
		return front
	}
	fetch := func(images kernel.Buffer, spec array.Spec, r rows) kernel.Buffer {
		kept := take(r.of(spec))
		planes, plane, run := r.in(images, spec, image)
		vec.CopyRows(words(kept), run, planes, plane, spec.Shape[1], run)
		return kept
	}
	x, in := fetch(in[0], op.x, part.x), in[1:]
	var operands, results []kernel.Buffer
	for _, st := range part.stages {
		operands, results, in = append(append(operands[:0], x), in[:st.others]...), results[:0], in[st.others:]
		if st.adds {
			operands[st.others] = fetch(operands[st.others], op.y, part.y)
		}
		for _, s := range st.out {
			results = append(results, take(s))
		}
		if st.out == nil {
			results = append(results, x)
		}
		if err := st.op.Run(b, results, operands); err != nil {
			return err
		}
		x = results[0]
	}
	planes, plane, run := part.y.in(y, op.y, image)
	vec.CopyRows(planes, plane, words(x), run, op.y.Shape[1], run)
	return nil
}

// in returns an image from the first of the rows on, the size of a plane, and that of the rows in one.
func (r rows) in(images kernel.Buffer, spec array.Spec, image int) (planes []float32, plane, run int) {
	row := spec.Shape[3] * int(spec.Dtype.Size()) / 4
	plane = spec.Shape[2] * row
	return words(images)[image*spec.Shape[1]*plane+r.from*row:], plane, r.len() * row
}

// words is for copying floats of either size.
func words(b kernel.Buffer) []float32 {
	return kernel.Elems[float32](b.View(0, tensor.Float32, b.Size()/4))
}

package data

import (
	"fmt"
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

// Layout is an order of the axes of a batch of sequences.
type Layout int

const (
	// StepsFirst is [steps, batch, ...], which package rnn takes by default.
	StepsFirst Layout = iota
	// BatchFirst is [batch, steps, ...].
	BatchFirst
)

func (l Layout) sampleAxis() int {
	if l == BatchFirst {
		return 0
	}
	return 1
}

// Padding is the settings of [Sequences].
type Padding struct {
	// With is the value after the end of each sequence, or the class if they are one-hot.
	With float64
	// Lengths adds each sequence's length to the batch, as ints [batch], after the sequences.
	Lengths bool
	Layout  Layout // by default StepsFirst
}

// Sequences returns the dataset of sequences [steps, ...] that differ only in their steps.
// A batch is padded to its longest. [Zip] joins inputs with their targets, and [Bucket]
// with [Lengths] keeps the padding small.
func Sequences(sequences []Value, p Padding) (_ Dataset, err error) {
	defer fail.Guard("sequences", &err)
	table, starts := joinSequences(sequences, p.With)
	padRow := starts[len(sequences)]
	axis, content := p.Layout.sampleAxis(), []any{table, starts}
	return &source{len: len(sequences), axis: axis, content: content, fill: func(into *batch, samples selection) {
		chosen := samples.list()
		lengths := make([]int, len(chosen))
		for i, s := range chosen {
			lengths[i] = starts[s+1] - starts[s]
		}
		into.takeSteps(table, slices.Max(lengths), len(chosen), p.Layout == BatchFirst, func(step, i int) int {
			if step >= lengths[i] {
				return padRow
			}
			return starts[chosen[i]] + step
		})
		if p.Lengths {
			dst := into.add(table.Backend, array.Spec{Dtype: tensor.Int, Shape: []int{len(chosen)}})
			fail.Check(table.Backend.Upload(dst, kernel.HostBuffer(lengths)))
		}
	}}, nil
}

// joinSequences returns the steps of all sequences and then one of padding, and where each starts.
func joinSequences(sequences []Value, pad float64) (table array.Array, starts []int) {
	if len(sequences) == 0 {
		fail.With("there are none")
	}
	arrays, starts := make([]array.Array, len(sequences)), make([]int, len(sequences)+1)
	for i, v := range sequences {
		a := fail.Must(sequenceOf(i, v))
		arrays[i], starts[i+1] = a, starts[i]+a.Shape[0]
		first := arrays[0]
		if a.Dtype != first.Dtype || a.Classes != first.Classes || !slices.Equal(a.Shape[1:], first.Shape[1:]) {
			fail.With("sequence %d is %v but sequence 0 is %v; only their first axes may differ", i, a.Spec, first.Spec)
		}
	}
	spec := arrays[0].Spec
	if isClass := pad == float64(int(pad)) && pad >= 0 && pad < float64(spec.Classes); spec.Classes > 0 && !isClass {
		fail.With("cannot pad with %v, want a class from 0 to %d", pad, spec.Classes-1)
	}
	if dtype.IsInteger(spec.Dtype) && fail.Must(fail.Must(array.FromFloats(spec.WithShape(), []float64{pad})).Floats())[0] != pad {
		fail.With("cannot pad with %v, which is not a value of type %v", pad, spec.Dtype)
	}
	spec.Shape = slices.Concat([]int{starts[len(sequences)] + 1}, spec.Shape[1:])
	table = fail.Must(array.New(arrays[0].Backend, spec))
	rest := table
	for _, a := range arrays {
		part := table
		part.Buffer, rest.Buffer = rest.Buffer.Slice(0, a.Len()), rest.Buffer.Slice(a.Len(), rest.Buffer.Len)
		fail.Check(array.Copy(part, a))
	}
	fail.Check(kernel.Run(table.Backend, kernel.Fill{Dst: rest.Buffer, Value: pad}))
	return table, starts
}

func sequenceOf(i int, v Value) (array.Array, error) {
	a, err := array.Of(v)
	if err == nil && a.Rank() == 0 {
		err = fmt.Errorf("it is %v, which has no axis of steps", a.Spec)
	}
	if err == nil && a.IsEmpty() {
		err = fail.Shape.Errorf("it is %v, which has an axis of length 0", a.Spec)
	}
	if err != nil {
		return a, fmt.Errorf("sequence %d: %w", i, err)
	}
	return a, nil
}

// Lengths returns the steps of each sequence, for [Bucket]. One without steps has 0.
func Lengths(sequences []Value) []int {
	lengths := make([]int, len(sequences))
	for i, v := range sequences {
		if a, err := sequenceOf(i, v); err == nil {
			lengths[i] = a.Shape[0]
		}
	}
	return lengths
}

// Windows returns the dataset for predicting the next step of one long sequence [n, ...],
// such as a one-hot text. A sample is a window of steps, and one starts every stride steps.
// A batch is the windows and, as targets, the same windows one step later.
func Windows(sequence Value, steps, stride int, layout Layout) (_ Dataset, err error) {
	defer fail.Guard("windows", &err)
	a := fail.Must(sequenceOf(0, sequence))
	if steps < 1 || stride < 1 || steps >= a.Shape[0] {
		return nil, fmt.Errorf("windows of %d steps, %d apart, do not fit a sequence of %d; want both at least 1, and fewer steps", steps, stride, a.Shape[0])
	}
	count := (a.Shape[0]-steps-1)/stride + 1
	content := []any{a, []int{steps, stride}}
	return &source{len: count, axis: layout.sampleAxis(), content: content, fill: func(into *batch, samples selection) {
		chosen := samples.list()
		for later := range 2 {
			into.takeSteps(a, steps, len(chosen), layout == BatchFirst, func(step, i int) int { return chosen[i]*stride + step + later })
		}
	}}, nil
}

// Streams is a loader of [Windows] for a stateful model. It cuts the sequence into equal
// streams, one for each position in the batch, and each batch continues the one before.
// What is left over after whole windows is dropped.
func Streams(sequence Value, streams, steps int, layout Layout) (_ *Loader, err error) {
	defer fail.Guard("streams", &err)
	windows := fail.Must(Windows(sequence, steps, steps, layout))
	if streams < 1 || streams > windows.Len() {
		return nil, fmt.Errorf("got %d streams, want 1 to the %d windows of %d steps that fit", streams, windows.Len(), steps)
	}
	each := windows.Len() / streams
	samples := make([]int, each*streams)
	for i := range samples {
		samples[i] = i%streams*each + i/streams
	}
	return FromDataset(&subset{windows, samples}, BatchSize(streams))
}

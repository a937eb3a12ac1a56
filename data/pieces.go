package data

import (
	"cmp"
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

// piece is one array of a sample, on the host.
type piece struct {
	array.Array
	axis int // where a batch has its axis of samples
}

// pieces is a batch taken apart. It is called once for each sample, on any goroutine, and its caller may
// change the arrays.
type pieces func(i int) []piece

// loose returns a dataset that makes its samples one by one, on all cores.
func loose(samples, axis int, content []any, cut func(within *batch, samples selection) pieces) *source {
	return &source{len: samples, axis: axis, content: content, cut: cut, fill: func(into *batch, samples selection) {
		into.stack(each(samples.len(), cut(into, samples)))
	}}
}

// each makes n samples on all cores, and fails as the first of them to fail does.
func each(n int, sample pieces) [][]piece {
	all, failures := make([][]piece, n), make([]error, n)
	pool.Run(n, func(i int) {
		failures[i] = fail.Try(func() { all[i] = sample(i) })
	})
	fail.Check(cmp.Or(failures...))
	return all
}

// cut takes apart a batch of any dataset. It adds no arrays to within.
func cut(d Dataset, within *batch, samples selection) pieces {
	if s, isSubset := d.(*subset); isSubset {
		d, samples = s.beneath(samples)
	}
	if s, ours := d.(*source); ours && s.cut != nil {
		return s.cut(within, samples)
	}
	var whole batch
	fill(d, &whole, samples)
	arrays := make([]piece, len(whole.values))
	for i, v := range whole.values {
		a := piece{Array: hostArray(i, v)}
		if a.Rank() > 0 {
			a.axis = whole.slots[i].axis
		}
		if a.Rank() == 0 || a.Shape[a.axis] != samples.len() {
			fail.Shape.With("array %d is %v, want %d samples along axis %d", i, a.Spec, samples.len(), a.axis)
		}
		arrays[i] = a
	}
	return func(i int) []piece {
		sample := make([]piece, len(arrays))
		for j, a := range arrays {
			sample[j] = piece{fail.Must(array.New(array.Host, taken(a.Array, a.axis))), a.axis}
			gatherInto(sample[j].Buffer, a.Array, a.axis, kernel.HostBuffer([]int{i}))
		}
		return sample
	}
}

// cutAll is cut for the arrays of several datasets in turn.
func cutAll(parts []Dataset, within *batch, samples selection) pieces {
	all := make([]pieces, len(parts))
	for i, d := range parts {
		all[i] = cut(d, within, samples)
	}
	return func(i int) (sample []piece) {
		for _, part := range all {
			sample = append(sample, part(i)...)
		}
		return sample
	}
}

func hostArray(i int, v Value) array.Array {
	a, err := array.Of(v)
	if err != nil {
		fail.With("array %d: %w", i, err)
	}
	return fail.Must(a.On(array.Host))
}

// stack appends an array for each that the samples have.
func (b *batch) stack(samples [][]piece) {
	if len(samples) == 0 {
		fail.With("no samples were chosen")
	}
	for _, sample := range samples {
		if !slices.EqualFunc(sample, samples[0], func(a, b piece) bool { return a.Equal(b.Spec) }) {
			fail.Shape.With("one sample is %v and another %v, but those of a batch must be alike; "+
				"crop or resize them with data.Map", samples[0], sample)
		}
	}
	for j, first := range samples[0] {
		spec, axis := first.Spec, first.axis
		outer, width := array.Product(spec.Shape[:axis]), array.Product(spec.Shape[axis:])
		spec.Shape = slices.Concat(spec.Shape[:axis], []int{len(samples)}, spec.Shape[axis:])
		dst := b.add(array.Host, spec)
		b.lastSlot().axis = axis
		for i, sample := range samples {
			for row := range outer {
				at := (row*len(samples) + i) * width
				fail.Check(kernel.Run(array.Host,
					kernel.Copy{Dst: dst.Slice(at, at+width), Src: sample[j].Buffer.Slice(row*width, (row+1)*width)}))
			}
		}
	}
}

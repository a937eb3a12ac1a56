package data

import (
	"slices"
	"sync"

	"gorgonia.org/gorgonia"

	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/onehot"
)

// order is a list of samples, uploaded at most once to each device.
type order struct {
	samples []int
	// A sample's random numbers follow from the seed, the epoch and its draw, which no other in the epoch has.
	draws []int
	seed  int64
	epoch int

	mu       sync.Mutex
	uploaded map[*kernel.Backend]kernel.Buffer
}

func newOrder(samples []int) *order { return &order{samples: samples, draws: samples} }

// with returns an order of other samples in the same epoch.
func (o *order) with(samples, draws []int) *order {
	return &order{samples: samples, draws: draws, seed: o.seed, epoch: o.epoch}
}

func (o *order) all() selection { return selection{o, 0, len(o.samples)} }

// selection is the part of an order that makes one batch.
type selection struct {
	order    *order
	from, to int
}

func (s selection) len() int    { return s.to - s.from }
func (s selection) list() []int { return s.order.samples[s.from:s.to] }

func (s selection) draws() []int { return s.order.draws[s.from:s.to] }

func (s selection) on(b *kernel.Backend) kernel.Buffer {
	if b.OnHost {
		return kernel.HostBuffer(s.list())
	}
	o := s.order
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.uploaded == nil {
		o.uploaded = map[*kernel.Backend]kernel.Buffer{}
	}
	if o.uploaded[b].IsZero() {
		o.uploaded[b] = fail.Must(array.FromSlice(o.samples, len(o.samples)).CopyTo(b)).Buffer
	}
	return o.uploaded[b].Slice(s.from, s.to)
}

// batch is the arrays of one batch, and the memory to gather the next into.
type batch struct {
	values []Value
	slots  []slot
	used   int
	maps   int // that have drawn random numbers for it, each its own
}

type slot struct {
	memory array.Array // at least as large as value
	spec   array.Spec
	value  Value
	axis   int // of the samples

	held selection // the samples that takeAhead has in memory
}

func (b *batch) reset() { b.values, b.used, b.maps = b.values[:0], 0, 0 }

func (b *batch) nextSlot() *slot {
	if b.used == len(b.slots) {
		b.slots = append(b.slots, slot{})
	}
	b.used++
	b.lastSlot().axis = 0
	return b.lastSlot()
}

func (b *batch) lastSlot() *slot { return &b.slots[b.used-1] }

// reserve returns memory for an array.
func (s *slot) reserve(on *kernel.Backend, spec array.Spec) kernel.Buffer {
	if s.memory.Buffer.Len < spec.Len() || s.memory.Dtype != spec.Dtype || s.memory.Backend != on {
		s.memory, s.value = fail.Must(array.New(on, spec)), nil
	}
	return s.memory.Buffer.Slice(0, spec.Len())
}

// add appends an array and returns its memory.
func (b *batch) add(on *kernel.Backend, spec array.Spec) kernel.Buffer {
	s := b.nextSlot()
	a := array.Array{Spec: spec, Backend: on, Buffer: s.reserve(on, spec)}
	if s.value == nil || !s.spec.Equal(spec) || !slices.Equal(s.value.Shape(), spec.FullShape()) {
		s.spec, s.value = spec, valueOf(a)
	}
	b.values = append(b.values, s.value)
	return a.Buffer
}

// addCopy appends a copy of v. What is no array is passed on as it is, for its reader to judge.
func (b *batch) addCopy(v Value) {
	a, err := array.Of(v)
	if _, scalar := v.(gorgonia.Scalar); err != nil || scalar {
		b.values = append(b.values, v)
		return
	}
	to := a
	to.Buffer = b.add(a.Backend, a.Spec)
	fail.Check(array.Copy(to, a))
	if _, placed := v.(*device.Array); placed {
		b.values[len(b.values)-1] = array.Wrap[device.Array](to)
	}
}

// taken is the type of a with one axis replaced by shape.
func taken(a array.Array, axis int, shape ...int) array.Spec {
	a.Shape = slices.Concat(a.Shape[:axis], shape, a.Shape[axis+1:])
	fail.Check(array.CheckShape(a.Shape))
	return a.Spec
}

func gatherInto(dst kernel.Buffer, a array.Array, axis int, index kernel.Buffer) {
	fail.Check(kernel.Run(a.Backend, kernel.TakeRows{Dst: dst, Src: a.Buffer, Index: index,
		Outer: array.Product(a.Shape[:axis]), Rows: a.Shape[axis], Width: array.Product(a.Shape[axis+1:])}))
}

// take appends a with one axis replaced by the positions in index, which has the given shape.
func (b *batch) take(a array.Array, axis int, index kernel.Buffer, shape ...int) {
	gatherInto(b.add(a.Backend, taken(a, axis, shape...)), a, axis, index)
	b.lastSlot().axis = axis
}

// aheadBytes is about what a GPU copies in the time that a launch takes.
const aheadBytes = 8 << 20

// takeAhead is take along the first axis, for a device. Once a reused batch has gone straight
// on from its last samples, one launch gathers the next batches too.
func (b *batch) takeAhead(a array.Array, samples selection) {
	s, width := b.nextSlot(), array.Product(a.Shape[1:])
	if held := s.held; held.order != samples.order || samples.from < held.from || samples.to > held.to {
		next := samples
		if held.order == samples.order && held.to == samples.from {
			batches := max(1, aheadBytes/(samples.len()*width*int(a.Dtype.Size())))
			next.to = min(samples.from+batches*samples.len(), len(samples.order.samples))
		}
		s.held = selection{}
		gatherInto(s.reserve(a.Backend, taken(a, 0, next.len())), a, 0, next.on(a.Backend))
		s.held = next
	}
	first := (samples.from - s.held.from) * width
	b.values = append(b.values, valueOf(array.Array{Spec: taken(a, 0, samples.len()), Backend: a.Backend,
		Buffer: s.memory.Buffer.Slice(first, first+samples.len()*width)}))
}

// takeSteps appends the rows of table that row picks for each step of each sequence.
func (b *batch) takeSteps(table array.Array, steps, sequences int, batchFirst bool, row func(step, sequence int) int) {
	rows, shape := make([]int, steps*sequences), []int{steps, sequences}
	stepStride, sequenceStride := sequences, 1
	if batchFirst {
		shape, stepStride, sequenceStride = []int{sequences, steps}, 1, steps
	}
	for step := range steps {
		for s := range sequences {
			rows[step*stepStride+s*sequenceStride] = row(step, s)
		}
	}
	index := fail.Must(array.FromSlice(rows, len(rows)).On(table.Backend))
	defer index.Free()
	b.take(table, 0, index.Buffer, shape...)
	if !batchFirst {
		b.lastSlot().axis = 1
	}
}

func valueOf(a array.Array) Value {
	if a.Classes == 0 {
		return graph.Value(a)
	}
	return array.Wrap[onehot.Array](a)
}

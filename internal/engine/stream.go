package engine

import (
	"math"
	"slices"
	"sync"

	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

// Stream is what a model's layers remember of some sequences. It is the underlying type of nn.Stream.
type Stream struct {
	model *Model
	lock  sync.Mutex

	lengths []int32             // the steps of each sequence so far; empty at the start
	caches  caches              // of keys and values
	kept    map[any]array.Array // by the keys of streamLayout

	extra             []array.Array // the last run's outputs after the caller's
	counts, positions []int32       // of the run in progress
}

// Piece is one run of a stream.
type Piece struct {
	Dst, Inputs []device.Value
	Lengths     []int // of each sequence's part; nil if they are all whole
	Quiet       bool  // no outputs are wanted
}

// streamOwner marks the plans of streams.
type streamOwner struct{}

// NewStream returns an empty stream.
func (m *Model) NewStream() *Stream { return &Stream{model: m} }

// Model returns the stream's model.
func (st *Stream) Model() *Model {
	fail.UnlessMade(st != nil, "NewStream of a model")
	return st.model.Made()
}

// Run reads a piece, and returns the outputs as Program.Run does. After a failure the stream is as it was.
func (st *Stream) Run(p Piece, home *kernel.Backend) []array.Array {
	m := st.Model()
	refuseWhileTracing()
	st.lock.Lock()
	defer st.lock.Unlock()
	in, kind := m.Arrays(p.Inputs), streamKind{resumes: len(st.kept) > 0, ragged: p.Lengths != nil, quiet: p.Quiet}
	c := m.Plan(streamOwner{}, in, kind.variant(), func() *Compiled { return m.compileStream(kind, in) })
	layout := c.Layout.(*streamLayout)
	out := m.destinations(c.Plan.Out[:layout.outputs], p.Dst, home)

	offsets := st.count(layout, p.Lengths)
	if len(st.lengths) == 0 {
		st.caches.start(layout.caches, layout.batch)
	} else {
		st.caches.check(layout.caches)
	}
	st.caches.makeRoom(m.backend, layout.caches, st.counts)
	for _, feed := range layout.feeds {
		in = append(in, st.fed(feed, layout, offsets))
	}
	r := Run{Compiled: c, Inputs: in, Results: slices.Concat(out, st.extraOutputs(c.Plan.Out[layout.outputs:c.Outputs]))}
	for _, read := range layout.reads {
		kept := st.kept[read.key]
		if !kept.Equal(read.spec) {
			fail.Shape.With("the stream holds %v, but these inputs need %v; call Reset between sequences", kept.Spec, read.spec)
		}
		r.owned = append(r.owned, kept.Buffer)
	}
	for _, cache := range st.caches.all {
		r.owned = append(r.owned, cache.Buffer)
	}
	m.run(&r)
	st.commit(layout, offsets)
	return out
}

// count checks the lengths and sets counts. It returns where each sequence goes on.
func (st *Stream) count(layout *streamLayout, lengths []int) (offsets []int32) {
	switch {
	case lengths != nil && layout.counted && len(lengths) != layout.batch:
		fail.Shape.With("got %d lengths for %d sequences", len(lengths), layout.batch)
	case len(st.lengths) > 0 && len(st.lengths) != layout.batch:
		fail.Shape.With("the stream holds %d sequences, but the input has %d; call Reset between sequences",
			len(st.lengths), layout.batch)
	}
	if offsets = st.lengths; len(offsets) == 0 {
		offsets = make([]int32, layout.batch)
	}
	st.counts = st.counts[:0]
	for b, offset := range offsets {
		count := layout.steps
		if lengths != nil {
			count = lengths[b]
		}
		if count < 0 || count > layout.steps {
			fail.Index.With("sequence %d has length %d, want 0 to %d", b, count, layout.steps)
		}
		if count > layout.limit-int(offset) {
			fail.Index.With("sequence %d has %d steps and gets %d more, but there are positions for only %d",
				b, offset, count, layout.limit)
		}
		st.counts = append(st.counts, int32(count))
	}
	return offsets
}

// fed returns one of the inputs that follow the caller's.
func (st *Stream) fed(which feed, layout *streamLayout, offsets []int32) array.Array {
	switch which.kind {
	case feedHeld:
		return array.FromSlice(st.caches.held[which.window], layout.batch)
	case feedCounts:
		return array.FromSlice(st.counts, layout.batch)
	default:
		st.positions = st.positions[:0]
		for b, count := range st.counts {
			for i := range count {
				st.positions = append(st.positions, offsets[b]+i)
			}
			st.positions = append(st.positions, make([]int32, layout.steps-int(count))...)
		}
		return array.FromSlice(st.positions, layout.batch, layout.steps)
	}
}

func (st *Stream) extraOutputs(specs []array.Spec) []array.Array {
	for i, spec := range specs {
		if i == len(st.extra) {
			st.extra = append(st.extra, array.Array{})
		}
		if !st.extra[i].Equal(spec) {
			st.extra[i] = fail.Must(array.New(st.model.backend, spec))
		}
	}
	return st.extra[:len(specs)]
}

// commit follows a run that has succeeded. Until then, what it has written lies past the ends of the sequences.
func (st *Stream) commit(layout *streamLayout, offsets []int32) {
	for i, key := range layout.writes {
		if kept, found := st.kept[key]; found { // at one address, so that a device can replay the run
			fail.Check(array.Copy(kept, st.extra[i]))
			continue
		}
		if st.kept == nil {
			st.kept = map[any]array.Array{}
		}
		st.kept[key], st.extra[i] = st.extra[i], array.Array{}
	}
	for b, count := range st.counts {
		offsets[b] += count
	}
	st.lengths = offsets
	st.caches.advance(st.counts)
}

// Lengths returns how many steps of each sequence the stream has read.
func (st *Stream) Lengths() (lengths []int) {
	st.lock.Lock()
	defer st.lock.Unlock()
	for _, n := range st.lengths {
		lengths = append(lengths, int(n))
	}
	return lengths
}

// Reset empties the stream, and keeps the memory of its caches.
func (st *Stream) Reset() {
	st.lock.Lock()
	defer st.lock.Unlock()
	st.lengths, st.kept = nil, nil
}

// Clone returns a stream that goes on from the same place.
func (st *Stream) Clone() *Stream {
	on := st.Model().backend
	st.lock.Lock()
	defer st.lock.Unlock()
	clone := &Stream{model: st.model, lengths: slices.Clone(st.lengths), kept: map[any]array.Array{}}
	for key, a := range st.kept {
		clone.kept[key] = fail.Must(a.CopyTo(on))
	}
	if len(st.lengths) > 0 {
		clone.caches = st.caches.clone()
	}
	return clone
}

// maxSteps is the most that a stream counts.
const maxSteps = math.MaxInt32

// Package quantise makes a frozen model compute its products and convolutions in 8 bits.
//
// Only a graph shows how a parameter is used, so each is quantised when a plan first needs it. From then on its
// 8-bit form is the only one: the floats are let go, and any other reader gets them back from that.
// Its functions panic as fail.Must does.
package quantise

import (
	"fmt"
	"sync"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

// Int8 is the engine.Lowering of one frozen model.
type Int8 struct {
	backend  *kernel.Backend
	ranges   map[string]kernel.Range // from the samples, by rangeName
	balances map[string]balance      // of the outputs that only depthwise convolutions read
	// observing says that the samples are running, in floats.
	observing bool

	lock   sync.Mutex
	forms  map[source]*weights // nil for weights that are not finite
	own    map[*engine.Stored]source
	panels map[panelsKey]*panels
	tables map[*engine.Stored][2]array.Array
}

// source is a stored array, whose output channels are its first axis or else its columns.
type source struct {
	*engine.Stored
	byColumns bool
}

func (s source) channels() int {
	if s.byColumns {
		return s.Spec.Shape[1]
	}
	return s.Spec.Shape[0]
}

type panelsKey struct {
	pieces string
	layout kernel.Panels
}

// Apply makes a new frozen model quantised. The samples are inputs of it, for one run after another.
func Apply(m *engine.Model, samples []array.Array) {
	if q := lower(m); len(samples) > 0 {
		q.calibrate(m, samples)
	}
}

func lower(m *engine.Model) *Int8 {
	if m.Dtype() != tensor.Float32 {
		fail.Type.With("the model has elements of type %v, but only one of float32 can be quantised", m.Dtype().Type)
	}
	q := &Int8{backend: m.Backend(), ranges: map[string]kernel.Range{}, balances: map[string]balance{},
		forms: map[source]*weights{}, own: map[*engine.Stored]source{},
		panels: map[panelsKey]*panels{}, tables: map[*engine.Stored][2]array.Array{}}
	m.SetLowering(q)
	return q
}

// JoinsWeights is for engine.Scope.SideBySide.
func (*Int8) JoinsWeights() {}

// Lower implements engine.Lowering.
func (q *Int8) Lower(s *engine.Scope, roots []*node) []*node {
	if q.observing {
		return roots
	}
	q.lock.Lock()
	defer q.lock.Unlock()
	l, lowered := q.newRewrite(s, roots[:len(roots)-s.Watched()]), make([]*node, len(roots))
	for i, n := range roots {
		lowered[i] = l.plain(n)
	}
	s.KeepReads(lowered)
	return lowered
}

// channelRows returns the floats of a source on the host, one output channel after another.
func channelRows(s source) []float32 {
	a := fail.Must(s.Values().On(array.Host))
	if s.byColumns {
		a = fail.Must(a.Transpose())
	}
	return kernel.Elems[float32](a.Buffer)
}

// weightsOf returns a source in 8 bits, or nil if it is not finite. places is for fit.
func (q *Int8) weightsOf(s source, places []int) *weights {
	w, found := q.forms[s]
	if !found {
		w = fit(channelRows(s), s.channels(), places, usesSpans(q.backend))
		q.adopt(s, w)
	}
	return w
}

// adopt records a form of a source. The first takes the place of its floats.
func (q *Int8) adopt(s source, w *weights) {
	q.forms[s] = w
	if _, taken := q.own[s.Stored]; !taken && w != nil {
		q.own[s.Stored] = s
		q.replaceFloats(s, w)
	}
}

func (q *Int8) replaceFloats(s source, w *weights) {
	s.Replace(sync.OnceValue(func() array.Array {
		a := fail.Must(s.laidOut(array.FromSlice(w.floats(), len(w.values))).On(q.backend))
		a.Buffer.Memo = new(kernel.Memo)
		return a
	}))
}

// laidOut gives elements, which are one output channel after another, the layout of the source.
func (s source) laidOut(a array.Array) array.Array {
	if a.Shape = s.Spec.Shape; s.byColumns {
		a.Shape = []int{s.Spec.Shape[1], s.Spec.Shape[0]}
		return fail.Must(a.Transpose())
	}
	return a
}

// piece is some output channels of a source.
type piece struct {
	source
	from, to int
}

// panelsOf returns the weights of a convolution and the scale of each channel, or nil if they are not finite.
func (q *Int8) panelsOf(pieces []piece, g kernel.ConvGeometry) (_ *panels, scales []float32) {
	var filters [][]int8
	var places []int
	key := panelsKey{layout: g.Panels()}
	if !key.layout.Depthwise {
		places = key.layout.Places(g.GroupIn())
	}
	for _, p := range pieces {
		w := q.weightsOf(p.source, places)
		if w == nil {
			return nil, nil
		}
		for c := p.from; c < p.to; c++ {
			filters, scales = append(filters, w.channel(c)), append(scales, w.scales[c])
		}
		key.pieces += fmt.Sprintf("%p %v %d %d,", p.Stored, p.byColumns, p.from, p.to)
	}
	if q.panels[key] == nil {
		q.panels[key] = pack(q.backend, g, filters)
	}
	return q.panels[key], scales
}

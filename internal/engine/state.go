package engine

import (
	"maps"
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// State is the inside of an nn.State.
type State struct {
	modes [2]carried
}

type carried struct {
	value array.Array
	fresh array.Array // 1 before the first run, and then 0
	held  bool
}

// carriedNodes is a State in one graph.
type carriedNodes struct {
	spec  array.Spec
	value *Node
}

// Reset forgets what is carried in the given modes, or in both.
func (st *State) Reset(modes ...Mode) {
	for i := range st.modes {
		if len(modes) == 0 || slices.Contains(modes, Mode(i)) {
			st.modes[i].held = false
		}
	}
}

// Carried returns what the last run passed to Carry, or initial at the start and
// after a reset. A run whose initial has another shape than what is carried fails.
func (s *Scope) Carried(st *State, initial *Node) *Node {
	if !s.Made().Streaming() {
		s.refuseIfFrozen("carry state itself; run it in a stream, from its NewStream")
	}
	graph.Require(initial)
	spec, c, on := graph.SpecOf(initial), &st.modes[s.mode], s.model.backend
	nodes := s.carried[st]
	if nodes == nil && s.Streaming() {
		nodes = &carriedNodes{spec, s.resume(st, initial)}
		s.carried[st] = nodes
		s.stream.keep(st, nodes.value)
	}
	if nodes == nil {
		nodes, s.carries = &carriedNodes{spec: spec}, true
		s.carried[st] = nodes
		if !slices.Contains(s.model.states, st) {
			s.model.states = append(s.model.states, st)
			s.model.adoptRestored()
		}
		last := s.Read("state", spec, func() array.Array { return c.prepare(on, spec) })
		fresh := s.Read("fresh", spec.WithShape(), func() array.Array { return c.fresh })
		nodes.value = ops.Binary(kernel.Add, last, ops.Binary(kernel.Mul, fresh, initial))
	}
	if !nodes.spec.Equal(spec) {
		fail.With("the state is used as both %v and %v", nodes.spec, spec)
	}
	return nodes.value
}

// Carry makes value what Carried returns from now on: at once in this graph, and
// in later runs once this one has succeeded.
func (s *Scope) Carry(st *State, value *Node) {
	graph.Require(value)
	nodes, c := s.carried[st], &st.modes[s.mode]
	if nodes == nil {
		fail.With("Carry needs an earlier call of Carried for the same state")
	}
	if got := graph.SpecOf(value); !got.Equal(nodes.spec) {
		fail.With("the new state is %v, want %v", got, nodes.spec)
	}
	nodes.value = value
	switch {
	case !s.Streaming():
		s.keep(value, commit{&c.value, c.hold})
	case s.stream.ragged && !s.stream.aware[s.call]:
		fail.With("the piece has padding, which would enter the state, as the layer has not asked Scope.Steps for the lengths")
	default:
		s.stream.keep(st, value)
	}
}

func (c *carried) prepare(on *kernel.Backend, spec array.Spec) array.Array {
	fits := c.value.Backend == on && c.value.Equal(spec)
	switch {
	case c.held && !fits:
		fail.Shape.With("the state carried from the last run is %v, but this input needs %v; call Reset between streams", c.value.Spec, spec)
	case c.held:
		return c.value
	case !fits:
		c.value, c.fresh = fail.Must(array.New(on, spec)), fail.Must(array.New(on, spec.WithShape()))
	}
	fail.Check(kernel.Run(on, kernel.Fill{Dst: c.value.Buffer}))
	fail.Check(kernel.Run(on, kernel.Fill{Dst: c.fresh.Buffer, Value: 1}))
	return c.value
}

func (c *carried) hold() {
	if !c.held {
		fail.Check(kernel.Run(c.fresh.Backend, kernel.Fill{Dst: c.fresh.Buffer}))
	}
	c.held = true
}

// Reset resets every State that the model's layers carry, in the given modes or in both.
func (m *Model) Reset(modes ...Mode) {
	m.Change(func() { m.reset(modes...) })
}

func (m *Model) reset(modes ...Mode) {
	defer m.lockTracing().Unlock()
	for _, st := range m.states {
		st.Reset(modes...)
	}
	if len(modes) == 0 || slices.Contains(modes, Training) {
		m.restored = nil
	}
}

// CarriedInTraining returns what each state holds, by the order in which graphs first used them.
func (m *Model) CarriedInTraining() map[int]array.Array {
	defer m.lockTracing().Unlock()
	held := map[int]array.Array{}
	maps.Copy(held, m.restored)
	for i, st := range m.states {
		if c := st.modes[Training]; c.held {
			held[i] = c.value
		}
	}
	return held
}

// RestoreCarried undoes CarriedInTraining, within Change. It resets all other state.
func (m *Model) RestoreCarried(held map[int]array.Array) {
	m.reset()
	defer m.lockTracing().Unlock()
	m.restored = held
	m.adoptRestored()
}

func (m *Model) adoptRestored() {
	for i, st := range m.states {
		if a, waiting := m.restored[i]; waiting {
			st.modes[Training] = carried{value: a, fresh: fail.Must(array.Zeros(a.Backend, a.WithShape())), held: true}
			delete(m.restored, i)
		}
	}
}

// Random is the position of a model's random numbers.
type Random struct {
	Seed, Runs int64
	Rank       int64 // each of a job's processes draws its own numbers
}

// Random returns the position, to read or set within Change.
func (m *Model) Random() *Random { return &m.random }

func (m *Model) fetchKey() array.Array {
	r := m.random
	fail.Check(array.Copy(m.key, array.FromSlice([]int64{r.Seed ^ r.Rank<<40, r.Runs}, 2)))
	return m.key
}

// Package engine gives a network's parameters their values, and compiles, caches and runs its plans.
// Package nn is its public face. Its functions panic as fail.Must does.
package engine

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/attachment"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// Node is a value in a graph.
type Node = graph.Node

// Func adds a computation to the scope's graph.
type Func func(s *Scope, inputs []*Node) ([]*Node, error)

// Mode is nn.Mode.
type Mode int

// The modes.
const (
	Evaluation Mode = iota
	Training
)

// Model is the underlying type of nn.Model, so its fields stay unexported.
type Model struct {
	root    any // the layer or network
	forward Func
	dtype   kernel.Dtype
	backend *kernel.Backend
	mixed   bool // whether products may round to bfloat16
	halved  bool // whether the snapshot keeps weights in bfloat16

	named  []Named           // a tied parameter is here once for each name
	params []*Param          // and here once
	names  map[*Param]string // its first name

	snapshot    map[*Param]*Stored // of a frozen model, in place of the parameters' values
	derived     map[any]*Stored    // from those, by Scope.Derived; guarded by tracing
	remembered  map[any]any        // by Scope.Remembered; guarded by tracing
	adapters    map[*Param]Adapter
	attachments attachment.Set

	base      *Model          // that this one adapts, or nil
	held      map[any]bool    // by face, the parameters of base that this one never changes
	wasFrozen map[*Param]bool // before adapters froze this one; nil if none have
	lowering  Lowering        // or nil

	predict    *Program
	plans      planCache
	settings   settings
	workspaces workspaces

	// Locks are taken in this order.
	changing sync.Mutex  // held by runs that change the model, from compiling to committing
	weights  weightLocks // its own, and those of the models whose parameters it shares
	tracing  *sync.Mutex // held while its layers are called; snapshots share it

	random   Random
	key      array.Array
	states   []*State            // in the order that graphs first used them; guarded by tracing
	restored map[int]array.Array // a checkpoint's values for states that no graph has used yet
}

// Named is a parameter and its name in a file.
type Named struct {
	Name  string
	Param *Param
}

// Config describes a new model.
type Config struct {
	Root    any
	Forward Func
	Params  []Named
	Dtype   kernel.Dtype
	Backend *kernel.Backend
	Seed    *int64 // nil for a random one
	Mixed   bool
}

// New gives values to the parameters that have none. After a failure they still have none.
func New(c Config) *Model {
	fail.Check(c.Backend.Holds(c.Dtype))
	m := &Model{root: c.Root, forward: c.Forward, dtype: c.Dtype, backend: c.Backend, mixed: c.Mixed, named: c.Params,
		tracing: new(sync.Mutex)}
	m.list()
	if m.random.Seed = rand.Int64(); c.Seed != nil {
		m.random.Seed = *c.Seed
		m.checkSeed()
	}
	m.key = fail.Must(array.New(m.backend, ops.KeySpec))
	values := make([]array.Array, len(m.params))
	for i, p := range m.params {
		values[i] = fail.Must(m.firstValues(p, rand.New(rand.NewPCG(uint64(m.random.Seed), uint64(i)))))
	}
	own := newWeightLock()
	for i, p := range m.params {
		if p.value.Backend == nil { // or another model may be reading it
			p.value, p.seed, p.lock, p.First = values[i], m.random.Seed, own, array.Array{}
		}
		m.weights = m.weights.with(p.lock)
	}
	m.predict = m.Program(Evaluation, m.forward)
	m.settings.record(m)
	return m
}

// list checks the names and finds the distinct parameters.
func (m *Model) list() {
	m.names = map[*Param]string{}
	taken := map[string]bool{}
	for _, p := range m.named {
		if p.Param == nil || p.Name == "" || taken[p.Name] {
			fail.With("parameter %q is nil, unnamed or listed twice", p.Name)
		}
		taken[p.Name] = true
		if m.names[p.Param] == "" {
			m.names[p.Param] = p.Name
			m.params = append(m.params, p.Param)
		}
	}
}

// checkSeed refuses a seed that can set no weight, and did not set any before.
func (m *Model) checkSeed() {
	seeds := func(p *Param) bool { return p.value.Backend == nil || p.seed == m.random.Seed }
	if len(m.params) > 0 && !slices.ContainsFunc(m.params, seeds) {
		fail.With("seed %d would set no weight, as another model has given every parameter its values, from seed %d; "+
			"build new layers for new weights, or leave out nn.Seed to share these", m.random.Seed, m.params[0].seed)
	}
}

func (m *Model) firstValues(p *Param, r *rand.Rand) (_ array.Array, err error) {
	defer fail.Guard("parameter "+m.names[p], &err)
	dt := cmp.Or(p.Dtype, m.dtype)
	if p.value.Backend == nil {
		return p.initial(dt, r).On(m.backend)
	}
	if p.value.Dtype != dt || p.value.Backend != m.backend {
		fail.With("another model holds it as %v on %s, so it cannot be %v on %s; build new layers and load the weights",
			p.value.Dtype.Type, p.value.Backend.Name, dt.Type, m.backend.Name)
	}
	return p.value, nil
}

// Made returns m, and fails if it is not from New.
func (m *Model) Made() *Model {
	if m == nil || m.backend == nil {
		fail.With("the model is nil, or not from nn.NewModel")
	}
	return m
}

// Root returns the layer or network.
func (m *Model) Root() any { return m.root }

// Dtype returns the element type of the parameters.
func (m *Model) Dtype() kernel.Dtype { return m.dtype }

// Backend returns where the parameters are.
func (m *Model) Backend() *kernel.Backend { return m.backend }

// Named lists the parameters under each of their names. Callers do not change the list.
func (m *Model) Named() []Named { return m.named }

// Params lists each parameter once. Callers do not change the list.
func (m *Model) Params() []*Param { return m.params }

// NameOf returns the first name of a parameter, or "" if it is not the model's.
func (m *Model) NameOf(p *Param) string { return m.names[p] }

// Predictor returns the program of the model's own outputs, in evaluation mode.
func (m *Model) Predictor() *Program { return m.predict }

// Trim releases the plans and the idle working memory.
func (m *Model) Trim() {
	m.plans.clear()
	m.workspaces.release(m.backend, func(*workspace) bool { return true })
}

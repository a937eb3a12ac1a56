package nn

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gorgonia.org/gorgonia"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/ranks"
	"github.com/nn/nn/internal/update"
	"github.com/nn/nn/internal/weightfile"
)

// A checkpoint is a weight file with more in it, all under names that start with ownPrefix.
const (
	ownPrefix     = weightfile.OwnPrefix
	checkpointKey = ownPrefix + "checkpoint"
	solverPrefix  = ownPrefix + "solver."
	statePrefix   = ownPrefix + "state."
	positionName  = ownPrefix + "position" // an array, as it may outgrow the header
)

type checkpoint struct {
	Seed, Runs int64
	OtherRuns  []int64  `json:",omitempty"` // of each rank after the first
	Params     []string // those of the objective, in the solver's order
	Solver     update.State
}

func ownSolver(solver gorgonia.Solver) *update.Solver {
	fail.Check(checkSolver(solver))
	own := update.Of(solver)
	if own == nil {
		fail.With("a %T hides its state, so it cannot be checkpointed; use one from package solver", solver)
	}
	return own
}

func (o *Objective) names() []string {
	names := make([]string, len(o.params))
	for i, p := range o.params {
		names[i] = o.model.names[p]
	}
	return names
}

// SaveCheckpoint is [Model.Save] with all else that training depends on: the state of the solver,
// which must be from package solver, of dropout and of stateful layers, and position, as JSON.
// [Model.Load] reads the weights from it. Weights that are NaN or infinite are refused.
func (o *Objective) SaveCheckpoint(path string, solver gorgonia.Solver, position any) (err error) {
	defer fail.Guard("save checkpoint "+path, &err)
	o.requireMade()
	if o.accumulated {
		return errors.New("accumulated gradients are waiting for an Update")
	}
	g := ranks.Of(o).Group
	var own bytes.Buffer
	if g.Rank() > 0 {
		err = fail.Try(func() { fail.Check(weightfile.Encode(&own, o.model.carriedOn(g.Rank()), nil)) })
	}
	others := g.Gather("making a checkpoint", err, ranks.Bytes([]int64{o.model.random.runs}), own.Bytes())[1:]
	return g.OnFirst("saving a checkpoint", func() error { return o.writeCheckpoint(path, solver, position, others) })
}

// carriedOn returns what the model carries in training, on the host, under that rank's names.
func (m *Model) carriedOn(rank int) map[string]array.Array {
	arrays := map[string]array.Array{}
	for i, a := range m.carriedInTraining() {
		arrays[statePrefixOf(rank)+strconv.Itoa(i)] = fail.Must(a.On(array.Host))
	}
	return arrays
}

func statePrefixOf(rank int) string {
	if rank == 0 {
		return statePrefix
	}
	return fmt.Sprintf("%srank%d.state.", ownPrefix, rank)
}

// writeCheckpoint takes from each other rank its count of random runs, and a file of what it carries.
func (o *Objective) writeCheckpoint(path string, solver gorgonia.Solver, position any, others []ranks.Message) error {
	m := o.model
	c := checkpoint{Seed: m.random.seed, Runs: m.random.runs, Params: o.names(), Solver: ownSolver(solver).Export()}
	arrays, metadata := m.exported(), m.attachments.Metadata()
	for _, p := range o.params {
		if name := m.names[p]; p.Trainable() && slices.ContainsFunc(fail.Must(arrays[name].Floats()), notFinite) {
			return fmt.Errorf("parameter %s is %w, so the last checkpoint stays", name, ErrNotFinite)
		}
	}
	for name, a := range c.Solver.Arrays {
		arrays[solverPrefix+name] = a
	}
	maps.Copy(arrays, m.carriedOn(0))
	for _, other := range others {
		c.OtherRuns = append(c.OtherRuns, ranks.Numbers[int64](other[0])[0])
		carried := fail.Must(weightfile.Decode(other[1]))
		for name := range carried.Tensors {
			arrays[name] = fail.Must(carried.Read(name))
		}
	}
	text := fail.Must(json.Marshal(position))
	arrays[positionName] = array.FromSlice(text, len(text))
	metadata[checkpointKey] = string(fail.Must(json.Marshal(c)))
	return weightfile.Write(path, arrays, metadata)
}

// LoadCheckpoint restores what [Objective.SaveCheckpoint] saved, so that training goes on to
// the same bits as if it had not stopped. It first passes the position's JSON to accept,
// if that is not nil. After any error the model and solver are unchanged.
func (o *Objective) LoadCheckpoint(path string, solver gorgonia.Solver, accept func(position []byte) error) (err error) {
	defer fail.Guard("load checkpoint "+path, &err)
	o.requireMade()
	m, own, g := o.model, ownSolver(solver), ranks.Of(o).Group
	f := openOnFirst(g, path)
	defer func() { err = errors.Join(err, f.Close()) }()
	text, found := f.Metadata[checkpointKey]
	if !found || f.Tensors[positionName] == nil {
		return errors.New("the file holds only weights; read it with Model.Load")
	}
	var c checkpoint
	fail.Check(json.Unmarshal([]byte(text), &c))
	weightfile.Match(f, m.slots(), weightfile.Matching{})
	if !slices.Equal(c.Params, o.names()) {
		return fmt.Errorf("it trained the parameters %q, not %q", c.Params, o.names())
	}
	c.Solver.Arrays = map[string]array.Array{}
	carried := map[int]array.Array{}
	for name := range f.Tensors {
		if saved := 1 + len(c.OtherRuns); saved != g.Size() && strings.HasPrefix(name, statePrefix) {
			return fmt.Errorf("it holds the state that layers carried on %d ranks, so it cannot go on with %d", saved, g.Size())
		}
		if rest, ok := strings.CutPrefix(name, solverPrefix); ok {
			c.Solver.Arrays[rest] = fail.Must(f.Read(name))
		} else if rest, ok := strings.CutPrefix(name, statePrefixOf(g.Rank())); ok {
			carried[fail.Must(strconv.Atoi(rest))] = fail.Must(fail.Must(f.Read(name)).On(m.backend))
		}
	}
	targets := make([]update.Target, len(o.params))
	for i, p := range o.params {
		targets[i] = update.Target{Param: p, Weight: p.value}
	}
	adopt := own.Import(c.Solver, targets)
	if accept != nil {
		fail.Check(accept(fail.Must(f.Read(positionName)).Buffer.Bytes()))
	}
	m.load(f, weightfile.Matching{})
	adopt()
	m.random.seed, m.random.runs = c.Seed, c.Runs
	if rank := g.Rank(); rank > 0 && rank <= len(c.OtherRuns) {
		m.random.runs = c.OtherRuns[rank-1]
	}
	m.restoreCarried(carried)
	o.discard()
	return nil
}

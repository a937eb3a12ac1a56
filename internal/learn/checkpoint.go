package learn

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gorgonia.org/gorgonia"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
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
	Solver     SolverState
	Numbers    *savedNumbers `json:",omitempty"`
}

func ownSolver(solver gorgonia.Solver) *Solver {
	CheckSolver(solver)
	own := SolverOf(solver)
	if own == nil {
		fail.With("a %T hides its state, so it cannot be checkpointed; use one from package solver", solver)
	}
	return own
}

func (o *Objective) names() []string {
	names := make([]string, len(o.params))
	for i, p := range o.params {
		names[i] = o.model.NameOf(p)
	}
	return names
}

// SaveCheckpoint writes the weights with all else that training depends on, and position as JSON.
func (o *Objective) SaveCheckpoint(path string, solver gorgonia.Solver, position any) (err error) {
	defer fail.Guard("save checkpoint "+path, &err)
	if o.Waiting() > 0 {
		return errors.New("accumulated gradients are waiting for an Update")
	}
	return o.reducer.Save(o.encodeOwn, func(all [][]byte) error { return o.writeCheckpoint(path, solver, position, all) })
}

// encodeOwn returns what differs between ranks: the count of random runs, and then a file of the carried state.
func (o *Objective) encodeOwn() []byte {
	carried := map[string]array.Array{}
	for i, a := range o.model.CarriedInTraining() {
		carried[statePrefixOf(o.reducer.Rank())+strconv.Itoa(i)] = fail.Must(a.On(array.Host))
	}
	encoded := bytes.NewBuffer(binary.LittleEndian.AppendUint64(nil, uint64(o.model.Random().Runs)))
	fail.Check(weightfile.Encode(encoded, carried, nil))
	return encoded.Bytes()
}

func statePrefixOf(rank int) string {
	if rank == 0 {
		return statePrefix
	}
	return fmt.Sprintf("%srank%d.state.", ownPrefix, rank)
}

// writeCheckpoint takes the result of encodeOwn on each rank.
func (o *Objective) writeCheckpoint(path string, solver gorgonia.Solver, position any, ranks [][]byte) error {
	m := o.model
	c := checkpoint{Seed: m.Random().Seed, Params: o.names(), Solver: ownSolver(solver).Export()}
	arrays, metadata := m.Export()
	for _, p := range m.Params() {
		changes := !*p.Frozen && dtype.IsFloat(p.Stored().Dtype) && (p.Statistic || slices.Contains(o.params, p))
		if name := m.NameOf(p); changes && !p.StartsInfinite && slices.ContainsFunc(fail.Must(arrays[name].Floats()), notFinite) {
			return fmt.Errorf("parameter %s is %w, so the last checkpoint stays", name, ErrNotFinite)
		}
	}
	for name, a := range c.Solver.Arrays {
		arrays[solverPrefix+name] = a
	}
	o.average.addTo(arrays)
	c.Numbers = o.numbers.save()
	var runs []int64
	for _, own := range ranks {
		runs = append(runs, int64(binary.LittleEndian.Uint64(own)))
		carried := fail.Must(weightfile.Decode(own[8:]))
		for name := range carried.Tensors {
			arrays[name] = fail.Must(carried.Read(name))
		}
	}
	c.Runs, c.OtherRuns = runs[0], runs[1:]
	text := fail.Must(json.Marshal(position))
	arrays[positionName] = array.FromSlice(text, len(text))
	metadata[checkpointKey] = string(fail.Must(json.Marshal(c)))
	return weightfile.Write(path, arrays, metadata)
}

// LoadCheckpoint restores what SaveCheckpoint saved, if accept is nil or takes the position.
// After any error the model and solver are unchanged.
func (o *Objective) LoadCheckpoint(path string, solver gorgonia.Solver, accept func(position []byte) error) (err error) {
	defer fail.Guard("load checkpoint "+path, &err)
	m, own, g := o.model, ownSolver(solver), o.reducer
	f := g.Open(path)
	defer func() { err = errors.Join(err, f.Close()) }()
	text, found := f.Metadata[checkpointKey]
	if !found || f.Tensors[positionName] == nil {
		return errors.New("the file holds only weights; read it with Model.Load")
	}
	var c checkpoint
	fail.Check(json.Unmarshal([]byte(text), &c))
	weightfile.Match(f, m.Slots(), weightfile.Matching{})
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
			carried[fail.Must(strconv.Atoi(rest))] = fail.Must(fail.Must(f.Read(name)).On(m.Backend()))
		}
	}
	targets := make([]Target, len(o.params))
	for i, p := range o.params {
		targets[i] = Target{Param: p.Face, Weight: p.Stored()}
	}
	adopt := own.Import(c.Solver, targets)
	commitAverage, commitNumbers := o.average.stage(f), o.stageNumbers(c.Numbers)
	if accept != nil {
		fail.Check(accept(fail.Must(f.Read(positionName)).Buffer.Bytes()))
	}
	commit := m.Stage(f, weightfile.Matching{})
	m.Change(func() {
		commit()
		adopt()
		commitAverage()
		commitNumbers()
		m.Random().Seed, m.Random().Runs = c.Seed, c.Runs
		if rank := g.Rank(); rank > 0 && rank <= len(c.OtherRuns) {
			m.Random().Runs = c.OtherRuns[rank-1]
		}
		m.RestoreCarried(carried)
		o.discard()
	})
	return nil
}

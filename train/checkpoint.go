package train

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/nn/nn/data"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/solver"
)

// Checkpoint makes the fit resumable. It saves to path at the start, once in every so many steps
// (0 for never), after each epoch, and when it is cancelled or stopped. If the file exists, the
// fit goes on from there, to the same bits as one that never stopped, and [Epochs] counts those
// already done. The solver must be from package solver. A file from a fit on other data is an error.
func Checkpoint(path string, everySteps int) FitOption {
	return func(f *fit) {
		if f.checkpoint = (checkpoint{path: path, every: everySteps}); path == "" || everySteps < 0 {
			fail.With("cannot checkpoint to %q every %d steps; want a path and at least 0", path, everySteps)
		}
	}
}

type checkpoint struct {
	path  string
	every int
	saved int // the step
}

func (c checkpoint) due(step int) bool { return c.every > 0 && step-c.saved >= c.every }

// position is how far a fit has come, as a checkpoint stores it.
type position struct {
	Steps, Updates    int
	Epoch, Batch      int // in the loader
	Batches           int // of an epoch
	Metrics           []string
	Train, Validation *data.Outline `json:",omitempty"` // both are nil in files that predate them
	Finished          []tallies
	Current           tallies
	Damping           float64 `json:",omitempty"` // as in Trainer; 0 in files that predate it

	clock time.Time // when Current.Time was last brought up to date
}

// tallies is an Epoch before its metrics have their values.
type tallies struct {
	Train      tally
	Validation *tally
	Time       time.Duration
}

func (t tallies) epoch(number int, metrics []Metric) Epoch {
	e := Epoch{Number: number, Train: t.Train.scores(metrics), Time: t.Time}
	if t.Validation != nil {
		e.Validation = new(t.Validation.scores(metrics))
	}
	return e
}

func (p *position) tick() {
	if now := time.Now(); !p.clock.IsZero() {
		p.Current.Time, p.clock = p.Current.Time+now.Sub(p.clock), now
	}
}

func (t *Trainer) metricNames() []string {
	names := make([]string, len(t.metrics))
	for i, m := range t.metrics {
		names[i] = m.Name
	}
	return names
}

func (f *fit) save() error {
	if f.checkpoint.path == "" {
		return nil
	}
	p := &f.position
	p.tick()
	p.Steps, p.Updates, p.Batches, p.Metrics = f.steps, f.updates, f.loader.Len(), f.metricNames()
	p.Damping, f.checkpoint.saved = f.damping, f.steps
	return f.objective.SaveCheckpoint(f.checkpoint.path, f.solver, p)
}

// saveAfter saves and returns cause, unless saving fails, which no ErrStop may hide.
func (f *fit) saveAfter(cause error) error {
	err := f.save()
	switch {
	case err == nil:
		return cause
	case errors.Is(cause, ErrStop):
		return err
	}
	return errors.Join(cause, err)
}

// resume loads the checkpoint. Without one it saves, so that a bad path fails before any work.
func (f *fit) resume() error {
	if f.checkpoint.path == "" {
		return nil
	}
	if filepath.Clean(f.checkpoint.path) == filepath.Clean(f.judge.path) {
		return fmt.Errorf("the checkpoint and the best model cannot share the path %s", f.judge.path)
	}
	own := position{Train: outlineOf(f.loader), Validation: outlineOf(f.validation)}
	var p position
	keepRate := f.ownRate()
	f.sampleAxis = f.loader.SampleAxis() // loading may build a graph
	err := f.objective.LoadCheckpoint(f.checkpoint.path, f.solver, func(text []byte) error {
		if err := json.Unmarshal(text, &p); err != nil {
			return err
		}
		if p.Batches != f.loader.Len() || p.Batch < 0 || p.Batch > p.Batches || !slices.Equal(p.Metrics, f.metricNames()) {
			return fmt.Errorf("it is at batch %d of %d with metrics %q, but this fit has %d batches and metrics %q",
				p.Batch, p.Batches, p.Metrics, f.loader.Len(), f.metricNames())
		}
		return cmp.Or(f.checkData(p, own), p.check(f.metrics))
	})
	if errors.Is(err, fs.ErrNotExist) {
		own.Epoch = f.loader.NextEpoch()
		f.position = own
		return f.save()
	} else if err != nil {
		return err
	}
	if p.Train == nil { // the file is too old to hold the rate that its run was given
		keepRate()
	}
	p.Train, p.Validation = own.Train, own.Validation
	f.position, f.steps, f.updates, f.checkpoint.saved = p, p.Steps, p.Updates, p.Steps
	f.damping = cmp.Or(p.Damping, 1)
	if f.updates > 0 {
		f.anneal(f.updates - 1) // as the last step left the numbers
	}
	for i, t := range p.Finished {
		f.history = append(f.history, t.epoch(i+1, f.metrics))
	}
	return f.loader.Seek(p.Epoch, p.Batch%p.Batches)
}

// ownRate returns a function that puts back the solver's present rate, unless the fit has callbacks.
// Without them a fit never changes its rate, so a checkpoint with another is from before the program was changed.
func (f *fit) ownRate() (restore func()) {
	s, ours := f.solver.(*solver.Solver)
	if !ours || len(f.afterStep)+len(f.afterEpoch) > 0 {
		return func() {}
	}
	rate := s.Rate()
	return func() { s.SetRate(rate) }
}

func outlineOf(loader *data.Loader) *data.Outline {
	if loader == nil {
		return nil
	}
	return new(fail.Must(loader.Outline()))
}

// checkData refuses a checkpoint from other training data, or one whose epochs would be judged
// against those of other validation data.
func (f *fit) checkData(saved, own position) error {
	const advice = "restore that, or give this fit a checkpoint of its own; Model.Load reads the weights of the old one"
	if saved.Train == nil {
		return nil
	}
	if *saved.Train != *own.Train {
		return fmt.Errorf("it is from a fit on %v, but this one has %v; %s", saved.Train, own.Train, advice)
	}
	if was, is := validatesOn(saved.Validation), validatesOn(own.Validation); was != is && f.judge.active() && len(saved.Finished) > 0 {
		return fmt.Errorf("its epochs were validated on %s, so they cannot be compared with epochs on %s; %s", was, is, advice)
	}
	return nil
}

// validatesOn describes what scores depend on, which is not the order or size of the batches.
func validatesOn(o *data.Outline) string {
	if o == nil {
		return "no data"
	}
	return fmt.Sprintf("%d samples with checksum %08x", o.Samples, o.Checksum)
}

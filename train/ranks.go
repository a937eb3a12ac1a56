package train

import (
	"fmt"

	"github.com/nn/nn"
	"github.com/nn/nn/data"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/ranks"
)

// Among is what dist.Across returns. Use that.
func Among(group *ranks.Group) Option { return func(t *Trainer) { t.group = group } }

// align refuses ranks that would not train alike, and gives all rank 0's parameters.
func (t *Trainer) align() {
	if t.group == nil {
		return
	}
	t.group.Align(t.core(), t.objective.Params(), layersOf(t.core().Root()))
	solver, clip := fmt.Sprintf("the solver %T", t.solver), "no clipping"
	if own, ok := t.solver.(interface {
		fmt.Stringer
		Rate() float64
	}); ok {
		solver = fmt.Sprintf("the solver %v at rate %v", own, own.Rate())
	}
	if t.clip != nil {
		clip = fmt.Sprint("clipping to ", *t.clip)
	}
	t.group.Same("trainers", solver, clip, fmt.Sprint("a schedule: ", t.schedule != nil), fmt.Sprintf("%d steps to an update", t.accumulate),
		fmt.Sprintf("%d losses", len(t.losses)), fmt.Sprintf("the metrics %q", t.metricNames()))
	t.aligned = true
}

func layersOf(layer any) []string {
	if array.IsNil(layer) {
		return []string{"a nil layer"}
	}
	lines := []string{"the layer " + engine.Describe(layer)}
	if chain, ok := layer.(*nn.Sequential); ok {
		for _, l := range chain.Layers {
			lines = append(lines, layersOf(l)...)
		}
	}
	return lines
}

// share starts an epoch of this rank's part of each batch.
func (t *Trainer) share(loader *data.Loader) *data.Epoch {
	t.sampleAxis = loader.SampleAxis()
	e, g := loader.Epoch().Reuse(), t.group
	if g == nil {
		return e
	}
	g.Same("loaders", e.String())
	return e.Shard(g.Rank(), g.Size())
}

// agree returns an error on every rank if any has one, and ErrStop only if none has another.
func (t *Trainer) agree(topic string, err error) error { return t.group.Agree(topic, err, ErrStop) }

// join refuses ranks whose fits would take different turns, and leaves printing and saving to the first.
func (f *fit) join() {
	g := f.group
	g.Same("fits", fmt.Sprintf("%d epochs", f.epochs), fmt.Sprint("validation: ", f.validation != nil), f.judge.plateau.String(),
		fmt.Sprint("a best model: ", f.judge.path != ""), fmt.Sprintf("checkpoints: %v, every %d steps", f.checkpoint.path != "", f.checkpoint.every))
	fail.Check(g.OnFirst("starting a fit", f.judge.checkFolder))
	if f.align(); g.Rank() > 0 {
		f.progress = progress{}
	} else if g != nil {
		f.progress.terminal = false // mpirun poses as one, even where it writes to a file
	}
}

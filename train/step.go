package train

import (
	"fmt"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/learn"
)

// Steps returns how many steps have succeeded.
func (t *Trainer) Steps() int { return t.steps }

// Step trains on one batch and returns its loss from before the update. If it fails, the
// weights are as they were; a loss or gradient that is NaN or infinite fails with nn.ErrNotFinite.
func (t *Trainer) Step(batch ...nn.Value) (float64, error) {
	figures, err := t.step(batch)
	return figures.Cost, err
}

func (t *Trainer) step(batch []nn.Value) (learn.Figures, error) {
	if t.err != nil {
		return learn.Figures{}, t.err
	}
	figures, err := t.advance(batch)
	if err != nil {
		return learn.Figures{}, fmt.Errorf("step %d: %w", t.steps+1, err)
	}
	t.steps++
	return figures, nil
}

func (t *Trainer) advance(batch []nn.Value) (figures learn.Figures, err error) {
	defer fail.Recover(&err)
	if !t.aligned {
		t.align()
	}
	t.objective.Prepare(t.solver)
	t.anneal(t.updates)
	if t.objective.Waiting()+1 < t.accumulate {
		return t.objective.Step(batch, nil), nil
	}
	decay := t.nextDecay()
	figures = t.objective.Step(batch, new(t.nextUpdate()))
	t.updated(decay)
	return figures, nil
}

// Flush updates the weights by any gradients that [Accumulate] is still holding.
func (t *Trainer) Flush() (err error) {
	defer fail.Recover(&err)
	if t.objective == nil || t.objective.Waiting() == 0 {
		return t.err
	}
	decay := t.nextDecay()
	t.objective.Update(t.nextUpdate())
	t.updated(decay)
	return nil
}

// nextUpdate also sets the rate.
func (t *Trainer) nextUpdate() learn.Update {
	if t.schedule != nil {
		t.setRate(t.scheduledRate())
	}
	u := learn.Update{Solver: t.solver}
	if t.clip != nil {
		u.Clip = *t.clip
	}
	return u
}

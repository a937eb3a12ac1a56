package train

import (
	"fmt"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/fail"
)

// Steps returns how many steps have succeeded.
func (t *Trainer) Steps() int { return t.steps }

// Step trains on one batch and returns its loss from before the update. If it fails, the
// weights are as they were; a loss or gradient that is NaN or infinite fails with nn.ErrNotFinite.
func (t *Trainer) Step(batch ...nn.Value) (float64, error) {
	figures, err := t.step(batch)
	return figures.Cost, err
}

func (t *Trainer) step(batch []nn.Value) (nn.Figures, error) {
	if t.err != nil {
		return nn.Figures{}, t.err
	}
	figures, err := t.learn(batch)
	if err != nil {
		return nn.Figures{}, fmt.Errorf("step %d: %w", t.steps+1, err)
	}
	t.steps++
	return figures, nil
}

func (t *Trainer) learn(batch []nn.Value) (figures nn.Figures, err error) {
	defer fail.Recover(&err)
	if !t.aligned {
		t.align()
	}
	if t.accumulate == 1 && t.clip == nil {
		t.followSchedule()
		figures = fail.Must(t.objective.Step(t.solver, batch...))
		t.updates++
		return figures, nil
	}
	fail.Check(t.objective.Prepare(t.solver))
	figures = fail.Must(t.objective.Backward(batch...))
	if t.accumulate > 1 && weightIn(figures) == summed {
		fail.Check(t.objective.AccumulateSum())
	} else if t.accumulate > 1 {
		fail.Check(t.objective.Accumulate(weightIn(figures)))
	}
	if t.waiting++; t.waiting == t.accumulate {
		return figures, t.Flush()
	}
	return figures, nil
}

// Flush updates the weights by any gradients that [Accumulate] is still holding.
func (t *Trainer) Flush() (err error) {
	defer fail.Recover(&err)
	if t.waiting == 0 {
		return t.err
	}
	t.waiting = 0
	if t.clip != nil {
		fail.Must(t.objective.Clip(*t.clip))
	}
	t.followSchedule()
	fail.Check(t.objective.Update(t.solver))
	t.updates++
	return nil
}

func (t *Trainer) followSchedule() {
	if t.schedule != nil {
		t.setRate(fail.Must(t.schedule.at(t.updates)))
	}
}

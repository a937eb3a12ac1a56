package train

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/fail"
)

// judge compares the epochs of a fit.
type judge struct {
	badness  func(Epoch) float64
	patience int
	path     string
	plateau  *plateau
}

// JudgeBy sets what [StopEarly], [KeepBest] and [ReduceOnPlateau] want low. By default it is the validation
// loss, or the training loss without [Validate]. Negate a metric that should be high.
func JudgeBy(badness func(Epoch) float64) FitOption {
	return func(f *fit) { f.judge.badness = badness }
}

// StopEarly ends the fit once patience epochs in a row have not beaten the best.
func StopEarly(patience int) FitOption {
	return func(f *fit) {
		if f.judge.patience = patience; patience < 1 {
			fail.With("patience is %d, want at least 1", patience)
		}
	}
}

// KeepBest saves the model to path after each epoch that is the best so far, and loads
// that file when the fit ends without an error. With it or [StopEarly], a fit in which no epoch has a
// finite score ends with an error.
func KeepBest(path string) FitOption {
	return func(f *fit) {
		if f.judge.path = path; path == "" {
			fail.With("the path for the best model is empty")
		}
	}
}

func (j judge) active() bool { return j.patience > 0 || j.path != "" || j.plateau != nil }

func (j judge) score(e Epoch) float64 {
	switch {
	case j.badness != nil:
		return j.badness(e)
	case e.Validation != nil:
		return e.Validation.Loss
	}
	return e.Train.Loss
}

// best returns the position of the first of the best epochs, or -1 if none has a finite score.
func (j judge) best(h History) int {
	best, least := -1, math.Inf(1)
	for i, e := range h {
		if badness := j.score(e); badness < least {
			best, least = i, badness
		}
	}
	return best
}

// verdict returns ErrStop once the epochs or the patience have run out, and an error if no epoch
// can be the best. A validation loss of NaN after a sound epoch comes from the data, so it fails at once.
func (j judge) verdict(h History, epochs int) error {
	if len(h) == 0 {
		return nil
	}
	best, last := j.best(h), h[len(h)-1]
	over := len(h) >= epochs || j.patience > 0 && len(h)-1-best >= j.patience
	switch {
	case j.active() && best < 0 && j.badness == nil && (over || math.IsNaN(j.score(last))):
		return fmt.Errorf("no epoch can be judged the best: the validation loss of epoch %d is %v, which is %w; "+
			"look for NaN or infinity in the validation data", last.Number, j.score(last), nn.ErrNotFinite)
	case j.active() && best < 0 && over:
		return fmt.Errorf("no epoch can be judged the best: train.JudgeBy gives %v for epoch %d, which is %w",
			j.score(last), last.Number, nn.ErrNotFinite)
	case over:
		return ErrStop
	}
	return nil
}

// afterStop is the verdict on a fit that a callback has ended.
func (j judge) afterStop(h History) error {
	if err := j.verdict(h, len(h)); !errors.Is(err, ErrStop) {
		return err
	}
	return nil
}

// checkFolder fails now, and not after an epoch's work.
func (j judge) checkFolder() error {
	if j.path == "" {
		return nil
	}
	if _, err := os.Stat(filepath.Dir(j.path)); err != nil {
		return fmt.Errorf("the folder for the best model: %w", err)
	}
	return nil
}

func (j judge) keep(m *nn.Model, h History) error {
	if j.path == "" || j.best(h) != len(h)-1 {
		return nil
	}
	return m.Save(j.path)
}

func (j judge) restore(m *nn.Model, h History) error {
	if j.path == "" || j.best(h) < 0 {
		return nil
	}
	err := m.Load(j.path)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the best epoch is %d, but its file is gone, or train.KeepBest was added after it; "+
			"the model has the last epoch's weights: %w", j.best(h)+1, err)
	}
	return err
}

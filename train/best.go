package train

import (
	"fmt"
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
}

// JudgeBy sets what [StopEarly] and [KeepBest] want low. By default it is the validation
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
// that file when the fit ends without an error.
func KeepBest(path string) FitOption {
	return func(f *fit) {
		if f.judge.path = path; path == "" {
			fail.With("the path for the best model is empty")
		}
	}
}

// best returns the position of the first of the best epochs, or -1 if none has a finite score.
func (j judge) best(h History) int {
	best, least := -1, math.Inf(1)
	for i, e := range h {
		badness := e.Train.Loss
		if j.badness != nil {
			badness = j.badness(e)
		} else if e.Validation != nil {
			badness = e.Validation.Loss
		}
		if badness < least {
			best, least = i, badness
		}
	}
	return best
}

// verdict returns ErrStop once patience has run out.
func (j judge) verdict(h History) error {
	if j.patience > 0 && len(h)-1-j.best(h) >= j.patience {
		return ErrStop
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
	return m.Load(j.path)
}

package train

import (
	"math"
	"slices"

	"github.com/nn/nn/internal/notebook"
)

// startPanel has a fit report to its notebook's cell, ahead of the user's callbacks.
func (f *fit) startPanel() {
	if !f.progress.inCell {
		return
	}
	panel := notebook.PanelOf(f.Trainer, f.epochs)
	afterStep := func(_ int, loss float64) error {
		panel.Step(len(f.history)+1, f.position.Batch, f.loader.Len(), loss)
		return nil
	}
	afterEpoch := func(e Epoch) error {
		validation, ok := e.Validation.Get("loss")
		if !ok {
			validation = math.NaN()
		}
		panel.Epoch(e.Number, e.Train.Loss, validation, e.String())
		return nil
	}
	for _, resumed := range f.history {
		_ = afterEpoch(resumed)
	}
	f.afterStep, f.afterEpoch = slices.Insert(f.afterStep, 0, afterStep), slices.Insert(f.afterEpoch, 0, afterEpoch)
	f.progress.panel = panel
}

func (f *fit) endPanel(err error) {
	if f.progress.panel != nil {
		f.progress.panel.End(err)
	}
}

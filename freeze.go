package nn

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/option"
)

// Frozen is a snapshot of a model, for serving. Any number of goroutines may call it at once,
// at any batch sizes, while the model itself goes on training. Its weights never change, so
// it keeps a packed copy of those of dense layers and convolutions, and folds batch norm into convolutions.
type Frozen engine.Model

// FreezeOption is a setting of [Model.Freeze]. Each chooses a precision, so at most one may be given.
type FreezeOption func(*freezeSettings)

type freezeSettings struct {
	// precisions each change a new snapshot, and set its lowering.
	precisions []func(snapshot *engine.Model)
}

// Freeze copies the parameters into a snapshot that runs in evaluation mode. Running it is an
// error if a layer draws random numbers in that mode, or carries state outside a [Stream].
func (m *Model) Freeze(options ...FreezeOption) (_ *Frozen, err error) {
	defer fail.Guard("freeze", &err)
	var s freezeSettings
	for set := range option.Given(options) {
		set(&s)
	}
	if len(s.precisions) > 1 {
		fail.With("got %d options that choose a precision, want at most 1", len(s.precisions))
	}
	root, forward := m.core().Root(), m.core().Forward()
	if chain, ok := root.(*Sequential); ok {
		chain = chain.clone()
		root, forward = chain, forwardOf(chain).core()
	}
	snapshot := m.core().Freeze(root, forward)
	for _, narrow := range s.precisions {
		narrow(snapshot)
	}
	return (*Frozen)(snapshot), nil
}

// Predict is [Model.Predict].
func (f *Frozen) Predict(x Value) (*tensor.Dense, error) { return (*Model)(f).Predict(x) }

// Run is [Model.Run].
func (f *Frozen) Run(dst []Value, inputs ...Value) ([]Value, error) {
	return (*Model)(f).Run(dst, inputs...)
}

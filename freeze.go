package nn

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
)

// Frozen is a snapshot of a model, for serving. Any number of goroutines may call it at once,
// at any batch sizes, while the model itself goes on training. Its weights never change, so
// it keeps a packed copy of those of dense layers and convolutions, and folds batch norm into convolutions.
type Frozen engine.Model

// Freeze copies the parameters into a snapshot that runs in evaluation mode. Running it is an
// error if a layer draws random numbers in that mode, or carries state outside a [Stream].
func (m *Model) Freeze() (_ *Frozen, err error) {
	defer fail.Guard("freeze", &err)
	root, forward := m.core().Root(), m.core().Forward()
	if chain, ok := root.(*Sequential); ok {
		chain = chain.clone()
		root, forward = chain, forwardOf(chain).core()
	}
	return (*Frozen)(m.core().Freeze(root, forward)), nil
}

// Predict is [Model.Predict].
func (f *Frozen) Predict(x Value) (*tensor.Dense, error) { return (*Model)(f).Predict(x) }

// Run is [Model.Run].
func (f *Frozen) Run(dst []Value, inputs ...Value) ([]Value, error) {
	return (*Model)(f).Run(dst, inputs...)
}

package nn

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

// Frozen is a snapshot of a model, for serving. Any number of goroutines may call it at once,
// at any batch sizes, while the model itself goes on training. Its weights never change, so
// it keeps a packed copy of those of dense layers and convolutions, and folds batch norm into convolutions.
type Frozen struct{ model *Model }

// Freeze copies the parameters into a snapshot that runs in evaluation mode. Running it is an
// error if a layer carries state or draws random numbers in that mode.
func (m *Model) Freeze() (_ *Frozen, err error) {
	defer fail.Guard("freeze", &err)
	m.requireMade()
	m.exclusive.Lock()
	defer m.exclusive.Unlock()
	f := &Model{forward: m.forward, dtype: m.dtype, backend: m.backend, names: m.names, snapshot: map[*Param]array.Array{}}
	for _, p := range m.params {
		a := fail.Must(p.current().CopyTo(m.backend))
		a.Buffer.Memo = new(kernel.Memo)
		f.snapshot[p] = a
	}
	f.predict = f.Program(Evaluation, f.forward)
	return &Frozen{f}, nil
}

func (s *Scope) refuseIfFrozen(action string) {
	if s.checked().model.snapshot != nil {
		fail.With("a frozen model cannot %s", action)
	}
}

// Predict is [Model.Predict].
func (f *Frozen) Predict(x Value) (*tensor.Dense, error) { return f.inner().Predict(x) }

// Run is [Model.Run].
func (f *Frozen) Run(dst []Value, inputs ...Value) ([]Value, error) {
	return f.inner().Run(dst, inputs...)
}

func (f *Frozen) inner() *Model {
	if f == nil {
		return nil
	}
	return f.model
}

package train

import (
	"github.com/nn/nn"
	"github.com/nn/nn/inspect"
	"github.com/nn/nn/internal/fail"
)

// Inspect returns the forward and backward pass that [Trainer.Step] would run on a batch, to look into.
func (t *Trainer) Inspect(batch ...nn.Value) (_ *inspect.Pass, err error) {
	defer fail.Guard("inspect", &err)
	fail.Check(t.err)
	fail.UnlessMade(t.objective != nil, "train.New")
	return (*inspect.Pass)(t.objective.Pass(batch).Handle()), nil
}

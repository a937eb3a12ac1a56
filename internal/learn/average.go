package learn

import (
	"strings"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/weightfile"
)

const averagePrefix = ownPrefix + "average."

// average is a second model, whose weights follow those that are trained.
type average struct {
	model   *engine.Model
	pairing *engine.Pairing
	started bool
}

// AverageInto has checkpoints hold m, which Average updates.
func (o *Objective) AverageInto(m *engine.Model) {
	o.average = average{model: m, pairing: engine.Pair(m.Named(), o.model.Named())}
}

// Average moves the average towards the weights, or the first time copies them.
func (o *Objective) Average(decay float64) {
	if !o.average.started {
		decay = 0
	}
	o.average.pairing.Blend(1 - decay)
	o.average.started = true
}

func (a *average) addTo(checkpoint map[string]array.Array) {
	if !a.started {
		return
	}
	arrays, _ := a.model.Export()
	for name, values := range arrays {
		checkpoint[averagePrefix+name] = values
	}
}

// stage returns the step that restores the average. If the file has none, it starts with the next update.
func (a *average) stage(f *weightfile.File) (commit func()) {
	saved := false
	for name := range f.Tensors {
		saved = saved || strings.HasPrefix(name, averagePrefix)
	}
	if !saved {
		return func() { a.started = false }
	}
	if a.model == nil {
		fail.With("it holds an average of the weights, which this run would lose; give the trainer train.EMA again, " +
			"or read the weights with Model.Load")
	}
	values := map[*engine.Param]array.Array{}
	for _, p := range a.model.Params() {
		name := averagePrefix + a.model.NameOf(p)
		if f.Tensors[name] == nil {
			fail.With("it has no average of %s", a.model.NameOf(p))
		}
		values[p] = fail.Must(f.Read(name))
		if want := p.Stored().WithShape(p.Shape...); !values[p].Equal(want) {
			fail.Shape.With("its average of %s is %v, want %v", a.model.NameOf(p), values[p].Spec, want)
		}
	}
	return func() {
		a.started = true
		for p, v := range values {
			p.Set(v)
		}
	}
}

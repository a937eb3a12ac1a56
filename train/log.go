package train

import (
	"cmp"
	"maps"
	"slices"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/learn"
	"github.com/nn/nn/internal/terms"
)

// LogLosses reports the loss of [New] and each of [Also] by itself, before its weight, under these names in order.
func LogLosses(names ...string) Option {
	names = slices.Clone(names)
	return func(t *Trainer) { t.lossNames = names }
}

func (t *Trainer) checkLossNames() {
	distinct := slices.Compact(slices.Sorted(slices.Values(t.lossNames)))
	if t.lossNames != nil && (len(t.lossNames) != len(t.losses) || len(distinct) != len(t.losses)) {
		fail.With("train.LogLosses got the names %q, want another for each of %d losses; "+
			"with train.NewCustom, set Observation.Log", t.lossNames, len(t.losses))
	}
}

// logFigures returns a vector for each entry of o.Log: the length and the bytes of its name, and its terms.
// The name travels with the numbers because a rank with no samples never calls the observer.
func (t *Trainer) logFigures(s *engine.Scope, batch []*nn.Node, o Observation) (figures []*nn.Node) {
	for _, name := range slices.Sorted(maps.Keys(o.Log)) {
		if o.Log[name] == nil || name == "" || slices.Contains(t.metricNames(), name) {
			fail.With("cannot log %q: it is nil, or its name is empty or that of a metric", name)
		}
		parts, _ := t.splitPart(s, batch, o, func(o Observation) *nn.Node { return terms.Mean(o.Log[name]) })
		header := []float64{float64(len(name))}
		for _, b := range []byte(name) {
			header = append(header, float64(b))
		}
		figures = append(figures, withHeader(header, termFigures(parts)))
	}
	return figures
}

// splitPart is terms.Split for the node of one element that pick takes from an observation.
func (t *Trainer) splitPart(
	s *engine.Scope, batch []*nn.Node, o Observation, pick func(Observation) *nn.Node,
) (_ []learn.Term, inexact error) {
	retrace := func(specs []array.Spec) (twin terms.Trace) {
		s.Retrace(specs, func(s *engine.Scope, batch []*nn.Node) ([]*nn.Node, error) {
			twin = terms.Trace{Loss: pick(t.observeChecked(s, batch)), Batch: batch}
			return []*nn.Node{twin.Loss}, nil
		})
		return twin
	}
	trace := terms.Trace{Loss: pick(o), Batch: batch, Axis: t.sampleAxis}
	return terms.Split(trace, terms.SizeOf(cmp.Or(o.Target, batch[0])), retrace)
}

// logged is the tally of one entry of Observation.Log.
type logged struct {
	Name  string
	Terms learn.Tally
}

// addLogged adds a vector from logFigures.
func addLogged(all []logged, figures []float64) []logged {
	name := make([]byte, int(figures[0]))
	for i := range name {
		name[i] = byte(figures[1+i])
	}
	at := slices.IndexFunc(all, func(l logged) bool { return l.Name == string(name) })
	if at < 0 {
		at, all = len(all), append(all, logged{Name: string(name)})
	}
	all[at].Terms = addTerms(all[at].Terms, figures[1+len(name):])
	return all
}

// Package lora fine-tunes a model by low-rank adaptation: a matrix W stays as it is, and acts as W + alpha/rank·B·A.
package lora

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/internal/option"
)

// Adapters is the factors A and B of some matrices of a model. It serves one goroutine at a time.
type Adapters struct {
	settings settings
	adapted  *nn.Model
	trained  *nn.Model // has only what training changes, for saving and loading
	merged   bool
}

// New adds adapters of a rank to a model's matrices, and freezes its parameters. By default it adapts each weight
// from nn.NewWeight, as those of dense layers and attention projections are.
// A starts uniform in ±1/√in and B at 0, so the outputs are at first the model's.
func New(model *nn.Model, rank int, options ...Option) (_ *Adapters, err error) {
	defer fail.Guard("lora", &err)
	s := settings{Rank: rank, Alpha: float64(rank)}
	for set := range option.Given(options) {
		set(&s)
	}
	a := s.adapt(model, s.choose(model))
	a.core().FreezeBase()
	return a, nil
}

// choice is the parameters that the settings pick, and two factors for each matrix, which have no values yet.
type choice struct{ matrices, factors, whole []nn.NamedParam }

func (s settings) choose(model *nn.Model) (c choice) {
	(*engine.Model)(model).Made()
	s.check(model)
	c.whole = matching(model.Params(), "parameter", s.AlsoTrain)
	c.matrices = s.matrices(model, c.whole)
	for _, m := range c.matrices {
		c.factors = append(c.factors, s.factorsOf(m)...)
	}
	return c
}

// adapt changes nothing in the model.
func (s settings) adapt(model *nn.Model, c choice) *Adapters {
	core := (*engine.Model)(model)
	placed := []nn.Option{nn.Elements(model.Dtype()), nn.On(model.Device())}
	// With the model's own seed, an A would repeat the first values of a weight.
	factors := fail.Must(nn.NewNetworkModel(list(c.factors), append(placed, nn.Seed(^core.Random().Seed))...))
	made := (*engine.Model)(factors).Named()
	adapters := map[*engine.Param]engine.Adapter{}
	for i, m := range c.matrices {
		at := slices.IndexFunc(core.Named(), func(p engine.Named) bool { return p.Name == m.Name })
		adapters[core.Named()[at].Param] = engine.Adapter{A: made[2*i].Param, B: made[2*i+1].Param,
			Scale: s.Alpha / float64(s.Rank), Dropout: s.Dropout}
	}
	isWhole := func(face any) bool { return has(c.whole, face.(*nn.Param)) }
	return &Adapters{settings: s, adapted: (*nn.Model)(core.Adapted(adapters, made, isWhole)),
		trained: fail.Must(nn.NewNetworkModel(list(slices.Concat(c.factors, c.whole)), placed...))}
}

func (s settings) check(model *nn.Model) {
	ops.CheckRate(s.Dropout)
	switch {
	case !dtype.IsFloat(model.Dtype()):
		fail.Type.With("the parameters are of type %v, want floats", model.Dtype().Type)
	case s.Rank < 1:
		fail.With("the rank is %d, want at least 1", s.Rank)
	case !(s.Alpha > 0) || math.IsInf(s.Alpha, 0):
		fail.With("alpha is %v, want a finite number above 0", s.Alpha)
	}
}

// factorsOf returns A and B, with PEFT's names: "q_proj.lora_A.weight" for "q_proj.weight".
func (s settings) factorsOf(m nn.NamedParam) []nn.NamedParam {
	out, in := m.Param.Shape()[0], m.Param.Shape()[1]
	owner := strings.TrimRight(strings.TrimSuffix(m.Name, "weight"), "._")
	name := func(factor string) string { return strings.TrimPrefix(owner+".lora_"+factor+".weight", ".") }
	return []nn.NamedParam{
		{Name: name("A"), Param: nn.NewWeight(nn.Uniform(1/math.Sqrt(float64(cmp.Or(in, 1)))), s.Rank, in)},
		{Name: name("B"), Param: nn.NewWeight(nil, out, s.Rank)},
	}
}

func (a *Adapters) core() *engine.Model { return (*engine.Model)(a.adapted) }

// Model returns the model with the adapters, to train and to run. It shares the layers and parameters
// of the one that it was made from, which goes on running without them.
func (a *Adapters) Model() *nn.Model { return a.adapted }

// Params lists what training changes: A and B of each matrix, and then what [AlsoTrain] chose.
func (a *Adapters) Params() []nn.NamedParam {
	if a.trained == nil {
		return nil
	}
	return a.trained.Params()
}

// Merge adds the adapters to the matrices, so that the first model gives the outputs of the adapted one, at no
// extra cost, and can be saved as any other. It undoes the freezing. The adapters are then spent: save them before.
func (a *Adapters) Merge() (err error) {
	defer fail.Guard("lora: merge", &err)
	a.checkUsable()
	a.core().MergeAdapters()
	a.merged = true
	return nil
}

func (a *Adapters) checkUsable() {
	fail.UnlessMade(a != nil && a.adapted != nil, "lora.New")
	if a.merged {
		fail.With("the adapters have been merged into the model's weights; lora.New makes new ones")
	}
}

// list is a network that only has parameters.
type list []nn.NamedParam

func (l list) Params() []nn.NamedParam { return l }

func (l list) ForwardAll(*nn.Scope, []*nn.Node) ([]*nn.Node, error) {
	return nil, fmt.Errorf("a list of %d parameters cannot run", len(l))
}

package lora

import (
	"slices"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/wildcard"
)

// Option is a setting of [New].
type Option func(*settings)

// settings is saved with the adapters, as JSON.
type settings struct {
	Rank           int
	Alpha, Dropout float64
	On, AlsoTrain  []string
}

// Alpha scales the adapters by alpha/rank. The default is the rank.
func Alpha(alpha float64) Option { return func(s *settings) { s.Alpha = alpha } }

// Dropout applies dropout, in training, to what each product gives its adapter. The default is 0.
func Dropout(rate float64) Option { return func(s *settings) { s.Dropout = rate } }

// On adapts only the matrices of these names, in which * stands for any text: "*.q_proj.weight".
// A name that fits no matrix is an error.
func On(names ...string) Option {
	names = slices.Clone(names)
	return func(s *settings) {
		if s.On = append(s.On, names...); len(names) == 0 {
			fail.With("lora.On got no names")
		}
	}
}

// AlsoTrain leaves the parameters of these names to be trained whole, such as "head.*", and saves them
// with the adapters. They get no adapter, and they change in the first model too.
func AlsoTrain(names ...string) Option {
	names = slices.Clone(names)
	return func(s *settings) { s.AlsoTrain = append(s.AlsoTrain, names...) }
}

// matrices returns those to adapt, each once.
func (s settings) matrices(model *nn.Model, whole []nn.NamedParam) []nn.NamedParam {
	all := slices.DeleteFunc(model.Params(), func(p nn.NamedParam) bool {
		return len(p.Param.Shape()) != 2 || s.On == nil && !p.Param.Transposed()
	})
	if s.On != nil {
		all = matching(all, "matrix", s.On)
	}
	var chosen []nn.NamedParam
	for _, p := range all {
		if !has(whole, p.Param) && !has(chosen, p.Param) {
			chosen = append(chosen, p)
		}
	}
	if len(chosen) == 0 {
		fail.With("there is no matrix to adapt: no weight of a dense layer or a projection, nor one that lora.On names, " +
			"is left besides those of lora.AlsoTrain")
	}
	return chosen
}

// matching returns the parameters that any pattern fits, in their order. Each pattern must fit one.
func matching(params []nn.NamedParam, kind string, patterns []string) []nn.NamedParam {
	fits := map[string]bool{}
	for _, pattern := range patterns {
		compiled, used := wildcard.Of(pattern), false
		for _, p := range params {
			if _, ok := compiled.Match(p.Name); ok {
				fits[p.Name], used = true, true
			}
		}
		if !used {
			fail.With("%q names no %s of the model; Model.Params lists the names, and * stands for any text", pattern, kind)
		}
	}
	return slices.DeleteFunc(params, func(p nn.NamedParam) bool { return !fits[p.Name] })
}

func has(params []nn.NamedParam, p *nn.Param) bool {
	return slices.ContainsFunc(params, func(named nn.NamedParam) bool { return named.Param == p })
}

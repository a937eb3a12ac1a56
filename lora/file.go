package lora

import (
	"github.com/nn/nn"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/weightfile"
)

// attachment names the settings in a file.
const attachment = "lora"

// Save writes [Adapters.Params] alone to a safetensors file, with the settings that [Open] needs.
func (a *Adapters) Save(path string) (err error) {
	defer fail.Guard("lora", &err)
	a.checkUsable()
	fail.Check(a.trained.Attach(attachment, new(a.settings)))
	return a.trained.Save(path)
}

// Load replaces [Adapters.Params] with a file's, as nn.Model.Load does. The file may be another program's,
// such as PEFT's. One from [Adapters.Save] must have the same alpha.
func (a *Adapters) Load(path string, options ...nn.LoadOption) (err error) {
	defer fail.Guard("lora", &err)
	a.checkUsable()
	var saved settings
	if hasSettings := nn.LoadAttachment(path, attachment, &saved) == nil; hasSettings && saved.Alpha != a.settings.Alpha {
		fail.With("%s has rank %d and alpha %v, but these adapters %d and %v; lora.Open takes a file's settings",
			path, saved.Rank, saved.Alpha, a.settings.Rank, a.settings.Alpha)
	}
	return a.trained.Load(path, options...)
}

// Open is [New] with the settings and the values in a file from [Adapters.Save]. After an error the model is unchanged.
func Open(model *nn.Model, path string) (_ *Adapters, err error) {
	defer fail.Guard("lora", &err)
	var s settings
	fail.Check(nn.LoadAttachment(path, attachment, &s))
	c := s.choose(model)
	checkShapes(path, c.factors)
	a := s.adapt(model, c)
	fail.Check(a.trained.Load(path))
	a.core().FreezeBase()
	return a, nil
}

// checkShapes comes before the factors are allocated, since the rank that a file states may be corrupt.
func checkShapes(path string, factors []nn.NamedParam) {
	f := fail.Must(weightfile.Open(path))
	fail.Check(f.Close())
	var slots []weightfile.Slot[*nn.Param]
	for _, p := range factors {
		slots = append(slots, weightfile.Slot[*nn.Param]{Name: p.Name, Param: p.Param, Shape: p.Param.Shape()})
	}
	weightfile.Match(f, slots, weightfile.Matching{Partial: true})
}

package released

import (
	"encoding/json"
	"os"
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/data"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

// program is a fit of three epochs, of four steps each.
type program struct {
	model   *nn.Model
	trainer *train.Trainer
	loader  *data.Loader
	options []train.FitOption
}

func classifier(model *nn.Model, cost loss.Loss, s *solver.Solver, options ...train.Option) program {
	loader := shuffled(wave(model.Dtype(), 14, 2), labels(14, classes))
	return program{model: model, trainer: train.New(model, cost, s, options...), loader: loader}
}

func plain(s *solver.Solver, options ...train.Option) program {
	return classifier(mlp(), loss.CrossEntropy(), s, options...)
}

func validated(options ...nn.Option) program {
	p := classifier(normed(options...), loss.CrossEntropy(), solver.NewAdam(0.05), train.Metrics(
		train.Accuracy(), train.TopK(2), train.Perplexity(), train.Confusion(),
		train.Average("smoothed", loss.CrossEntropy(loss.Smoothing(0.1))),
	))
	p.options = []train.FitOption{train.Validate(shuffled(wave(p.model.Dtype(), 6, 2), labels(6, classes)))}
	return p
}

func withSoftTargets(cost loss.Loss, metrics ...train.Metric) program {
	p := classifier(mlp(), cost, solver.NewAdam(0.05), train.Metrics(metrics...))
	rows := slices.Repeat([]float32{0.25, 0.625, 0.125, 0.75, 0, 0.25}, 7)
	p.loader = shuffled(wave(tensor.Float32, 14, 2), tensor.New(tensor.WithShape(14, classes), tensor.WithBacking(rows)))
	return p
}

func stopAtStep(last int) train.FitOption {
	return train.AfterStep(func(step int, _ float64) error {
		if step == last {
			return train.ErrStop
		}
		return nil
	})
}

func stopAtEpoch(last int) train.FitOption {
	return train.AfterEpoch(func(e train.Epoch) error {
		if e.Number == last {
			return train.ErrStop
		}
		return nil
	})
}

// Each checkpoint is from a fit that the option stop ended; nil is after step 6, in the middle of epoch 2.
var fits = map[string]struct {
	stop  train.FitOption
	build func(t *testing.T) program
}{
	"mid-epoch":         {nil, func(*testing.T) program { return validated() }},
	"before-validation": {stopAtStep(8), func(*testing.T) program { return validated() }},
	"epoch-end":         {stopAtEpoch(1), func(*testing.T) program { return validated() }},
	"more-epochs":       {train.Epochs(2), func(*testing.T) program { return validated() }},
	"float64":           {nil, func(*testing.T) program { return validated(nn.Float64()) }},

	"sgd":      {nil, func(*testing.T) program { return plain(solver.NewSGD(0.1)) }},
	"momentum": {nil, func(*testing.T) program { return plain(solver.NewSGD(0.1, solver.Momentum(0.8))) }},
	"nesterov": {nil, func(*testing.T) program {
		return plain(solver.NewSGD(0.1, solver.Momentum(0.8), solver.Nesterov(), solver.WeightDecay(0.01)))
	}},
	"adamw": {nil, func(*testing.T) program {
		return plain(solver.NewAdamW(0.05, solver.Betas(0.8, 0.9)), train.Clip(0.3))
	}},
	"rmsprop": {nil, func(*testing.T) program { return plain(solver.NewRMSProp(0.01, solver.Alpha(0.9))) }},
	"lazy-adam": {nil, func(*testing.T) program {
		model := embedded()
		trainer := train.New(model, loss.CrossEntropy(), solver.NewLazyAdam(0.05))
		return program{model: model, trainer: trainer, loader: shuffled(labels(14, 9), labels(14, classes))}
	}},
	"groups": {nil, func(t *testing.T) program {
		s := solver.NewAdamW(0.05, solver.WeightDecay(0.1))
		p := plain(s)
		check(t, addGroups(s, p.model.Params()))
		return p
	}},
	"schedule": {nil, func(*testing.T) program {
		return plain(solver.NewAdam(1e-3), train.Rates(train.WarmUp(2, train.Cosine(0.1, 0.01, 10))))
	}},
	"rate-from-callback": {nil, func(*testing.T) program {
		s := solver.NewSGD(0.4)
		p := plain(s)
		p.options = []train.FitOption{train.AfterEpoch(func(train.Epoch) error {
			s.SetRate(s.Rate() / 2)
			return nil
		})}
		return p
	}},

	"tied": {nil, func(*testing.T) program { return classifier(tied(), loss.CrossEntropy(), solver.NewAdam(0.05)) }},
	"frozen": {nil, func(*testing.T) program {
		model := mlp()
		model.Params()[0].Param.Frozen = true
		return classifier(model, loss.CrossEntropy(), solver.NewAdam(0.05))
	}},
	"carried-state": {nil, func(*testing.T) program {
		model := stateful()
		trainer := train.New(model, loss.CrossEntropy(), solver.NewAdam(0.05), train.Metrics(train.Perplexity()))
		return program{model: model, trainer: trainer, loader: must(data.Streams(labels(26, classes), 2, 3, data.StepsFirst))}
	}},
	"sum": {nil, func(*testing.T) program { return classifier(mlp(), loss.CrossEntropy(loss.Sum), solver.NewSGD(0.05)) }},
	"accumulate": {nil, func(*testing.T) program {
		cost := loss.CrossEntropy(loss.Ignore(2), loss.ClassWeights(1, 2, 1))
		return classifier(mlp(), cost, solver.NewSGD(0.2), train.Accumulate(2), train.Metrics(train.Accuracy()))
	}},
	"accumulate-sum": {nil, func(*testing.T) program {
		return classifier(mlp(), loss.CrossEntropy(loss.Sum), solver.NewSGD(0.05), train.Accumulate(2))
	}},
	"soft-targets": {nil, func(*testing.T) program {
		return withSoftTargets(loss.CrossEntropy(), train.Accuracy(), train.Average("kl", loss.KL()))
	}},
	"soft-ignored": {nil, func(*testing.T) program {
		return withSoftTargets(loss.CrossEntropy(loss.Ignore(0)), train.Perplexity())
	}},
	"soft-perplexity": {nil, func(*testing.T) program { return withSoftTargets(loss.CrossEntropy(), train.Perplexity()) }},
	"bce": {nil, func(*testing.T) program {
		return withSoftTargets(loss.BCEWithLogits(), train.Average("mse", loss.MSE()))
	}},
	"also": {nil, func(*testing.T) program {
		model := must(nn.NewNetworkModel(&twoHeads{layers.NewDense(2, classes), layers.NewDense(2, 1)}))
		trainer := train.New(model, loss.CrossEntropy(), solver.NewAdam(0.05),
			train.Also(loss.MSE(), 0.5), train.Metrics(train.Accuracy()))
		loader := shuffled(wave(tensor.Float32, 14, 2), labels(14, classes), wave(tensor.Float32, 14, 1))
		return program{model: model, trainer: trainer, loader: loader}
	}},
}

// fit returns the results, and the loss of each step that it took.
func (p program) fit(t *testing.T, options ...train.FitOption) (record, map[int]float64) {
	losses := map[int]float64{}
	note := train.AfterStep(func(step int, loss float64) error {
		losses[step] = loss
		return nil
	})
	options = append(append(p.options, train.Epochs(3), note), options...)
	history, err := p.trainer.Fit(t.Context(), p.loader, options...)
	check(t, err)
	return record{}.addHistory(history).addWeights(p.model), losses
}

func TestFitsResume(t *testing.T) {
	for name, c := range fits {
		t.Run(name, func(t *testing.T) {
			if *write {
				stop := c.stop
				if stop == nil {
					stop = stopAtStep(6)
				}
				check(t, os.RemoveAll(stored(name)))
				c.build(t).fit(t, train.Checkpoint(stored(name), 0), stop)
			}
			p := c.build(t)
			wipe(t, p.model)
			results, losses := p.fit(t, train.Checkpoint(copyOf(t, name), 5))
			for step := p.trainer.Steps() - len(losses) + 1; step <= p.trainer.Steps(); step++ {
				results["later steps"] = append(results["later steps"], float64(step), losses[step])
			}
			results.compare(t, name, p.model.Dtype())
		})
	}
}

// The best epoch is the first, which ended before the checkpoint was written.
func TestBestWeightsSurviveAResume(t *testing.T) {
	firstIsBest := train.JudgeBy(func(e train.Epoch) float64 { return float64(e.Number) })
	if *write {
		check(t, os.RemoveAll(stored("best-run")))
		validated().fit(t, train.Checkpoint(stored("best-run"), 0), train.KeepBest(stored("best")), firstIsBest, stopAtStep(6))
	}
	p := validated()
	wipe(t, p.model)
	results, _ := p.fit(t, train.Checkpoint(copyOf(t, "best-run"), 0), train.KeepBest(copyOf(t, "best")), firstIsBest)
	results.compare(t, "best", tensor.Float32)
}

func TestCheckpointLoadsAsWeights(t *testing.T) {
	model := normed()
	check(t, model.Load(stored("mid-epoch")))
	record{}.addWeights(model).compare(t, "mid-epoch-weights", tensor.Float32)
}

func TestObjectiveResumes(t *testing.T) {
	type position struct{ Step int }
	x, y := wave(tensor.Float32, 8, 2), labels(8, classes)
	build := func(note *string) (*nn.Model, *nn.Objective, *solver.Solver) {
		model := normed(nn.Seed(7))
		check(t, model.Attach("note", note))
		return model, must(model.Objective(func(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) {
			cost, err := loss.CrossEntropy()(must(s.Forward(in[0]))[0], in[1])
			return []*nn.Node{cost}, err
		})), solver.NewAdam(0.05)
	}
	path := stored("objective")
	if *write {
		_, objective, adam := build(new("kept"))
		for range 3 {
			must(objective.Step(adam, x, y))
		}
		check(t, objective.SaveCheckpoint(path, adam, position{3}))
	}
	var note string
	var at position
	model, objective, adam := build(&note)
	wipe(t, model)
	check(t, objective.LoadCheckpoint(path, adam, func(text []byte) error { return json.Unmarshal(text, &at) }))
	if at.Step != 3 || note != "kept" {
		t.Errorf("got step %d and the note %q, want 3 and \"kept\"", at.Step, note)
	}
	results := record{}
	for range 3 {
		results["losses"] = append(results["losses"], must(objective.Step(adam, x, y)).Cost)
	}
	results.addWeights(model).compare(t, "objective", tensor.Float32)
}

func TestAChangedRateIsHonoured(t *testing.T) {
	for _, rate := range []float64{0.01, 0.5} { // the file has 0.1
		s := solver.NewSGD(rate)
		p := plain(s)
		must(p.trainer.Fit(t.Context(), p.loader, train.Epochs(3), train.Checkpoint(copyOf(t, "sgd"), 0)))
		if s.Rate() != rate || p.trainer.Steps() != 12 {
			t.Errorf("the fit went on to step %d at rate %v, want 12 and %v", p.trainer.Steps(), s.Rate(), rate)
		}
	}
}

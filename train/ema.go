package train

import (
	"github.com/nn/nn"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/learn"
)

// ema is the settings of an average of the weights.
type ema struct {
	model   *nn.Model
	decay   Schedule
	trainer *Trainer // that evaluates the model
}

// EMA keeps an exponential moving average of the weights and statistics in a second model, made of new layers.
// The first update copies them, and each later one sets average = decay·average + (1-decay)·weights.
// A checkpoint holds the average.
func EMA(average *nn.Model, decay float64) Option { return ScheduledEMA(average, Constant(decay)) }

// ScheduledEMA is [EMA] with a decay for each update, which lets a young average forget faster.
func ScheduledEMA(average *nn.Model, decay Schedule) Option {
	return func(t *Trainer) {
		if average == nil || decay == nil {
			fail.With("train.EMA got a nil model or schedule")
		}
		t.ema = &ema{model: average, decay: decay}
	}
}

// ValidateAverage has [Validate] score the model of [EMA] in place of the trained one, and [KeepBest] keep it.
func ValidateAverage() FitOption {
	return func(f *fit) {
		if f.err == nil && f.ema == nil {
			fail.With("train.ValidateAverage needs a trainer with train.EMA")
		}
		f.ofAverage = true
	}
}

// judged returns the trainer of the model that validation scores.
func (f *fit) judged() *Trainer {
	if f.ofAverage {
		return f.ema.trainer
	}
	return f.Trainer
}

func (t *Trainer) startAverage() {
	if t.ema == nil {
		return
	}
	t.nextDecay()
	average := (*engine.Model)(t.ema.model).Made()
	if err := fail.Try(func() { t.objective.AverageInto(average) }); err != nil {
		fail.With("train.EMA: %w", err)
	}
	twin := new(*t)
	twin.model, t.ema.trainer = t.ema.model, twin
	twin.objective = learn.New(average, learn.Config{Func: twin.measure, Reducer: t.group.Reducer()})
}

// nextDecay comes before the update, so that a bad one changes nothing.
func (t *Trainer) nextDecay() float64 {
	if t.ema == nil {
		return 0
	}
	decay := t.ema.decay(t.updates)
	if inRange := decay >= 0 && decay <= 1; !inRange {
		fail.With("the decay of train.EMA is %v for update %d, want 0 to 1", decay, t.updates)
	}
	return decay
}

// updated follows each update.
func (t *Trainer) updated(decay float64) {
	t.updates++
	if t.ema != nil {
		t.objective.Average(decay)
	}
}

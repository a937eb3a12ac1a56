package train

import (
	"fmt"
	"math"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/option"
)

// PlateauOption is a setting of [ReduceOnPlateau].
type PlateauOption func(*plateau)

// plateau has no state. Its best score and counts follow from the history, which a checkpoint has.
type plateau struct {
	factor, threshold, floor float64
	patience, cooldown       int
}

// Threshold sets by what share of its size an epoch must beat the best score. The default is 0.0001.
func Threshold(share float64) PlateauOption { return func(p *plateau) { p.threshold = share } }

// Cooldown sets the epochs after a reduction that do not count against patience. The default is 0.
func Cooldown(epochs int) PlateauOption { return func(p *plateau) { p.cooldown = epochs } }

// MinRate sets the rate below which no reduction goes. The default is 0.
func MinRate(rate float64) PlateauOption { return func(p *plateau) { p.floor = rate } }

// ReduceOnPlateau multiplies the learning rate by factor once more than patience epochs in a row have not
// beaten the best, as PyTorch's ReduceLROnPlateau does. It goes by the validation loss, or as [JudgeBy] says.
// With [Rates], it scales the rest of the schedule. Without, the solver needs the methods Rate and SetRate.
func ReduceOnPlateau(factor float64, patience int, options ...PlateauOption) FitOption {
	p := plateau{factor: factor, patience: patience, threshold: 1e-4}
	for set := range option.Given(options) {
		set(&p)
	}
	return func(f *fit) {
		_, hasRate := f.solver.(adjustable)
		switch {
		case !(factor > 0 && factor < 1):
			fail.With("the factor for a plateau is %v, want more than 0 and less than 1", factor)
		case min(patience, p.cooldown) < 0 || !(p.threshold >= 0 && p.floor >= 0):
			fail.With("got %v; none may be negative", &p)
		case !hasRate && f.schedule == nil && f.err == nil:
			fail.With("train.ReduceOnPlateau cannot read the learning rate of a %T; give it with train.Rates", f.solver)
		}
		f.judge.plateau = &p
	}
}

type adjustable interface {
	Rate() float64
	SetRate(float64)
}

func (p *plateau) String() string {
	if p == nil {
		return "no reduction on a plateau"
	}
	return fmt.Sprintf("a reduction by %v on a plateau, with patience %d, cooldown %d, threshold %v and least rate %v",
		p.factor, p.patience, p.cooldown, p.threshold, p.floor)
}

// reached reports whether the last epoch calls for a reduction.
func (p *plateau) reached(h History, score func(Epoch) float64) (reduces bool) {
	toBeat, stale, cooling := math.Inf(1), 0, 0
	for _, e := range h {
		stale++
		if s := score(e); s < toBeat {
			toBeat, stale = s-p.threshold*math.Abs(s), 0
		}
		if cooling > 0 {
			cooling, stale = cooling-1, 0
		}
		if reduces = stale > p.patience; reduces {
			cooling, stale = p.cooldown, 0
		}
	}
	return reduces
}

func (p *plateau) reduced(rate float64) float64 { return min(rate, max(rate*p.factor, p.floor)) }

// reduceRate follows an epoch.
func (f *fit) reduceRate() {
	p := f.judge.plateau
	if p == nil || !p.reached(f.history, f.judge.score) {
		return
	}
	if f.schedule == nil {
		s := f.solver.(adjustable)
		s.SetRate(p.reduced(s.Rate()))
	} else if rate := f.scheduledRate(); rate > 0 {
		f.damping *= p.reduced(rate) / rate
	}
}

// scheduledRate is the rate of the next update.
func (t *Trainer) scheduledRate() float64 { return t.damping * fail.Must(t.schedule.at(t.updates)) }

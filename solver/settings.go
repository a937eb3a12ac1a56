package solver

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/option"
)

type settings struct {
	rateFactor, decay, beta1, beta2, epsilon float64
	nesterov, decoupled                      bool
}

// SGDOption is a setting of [NewSGD]: [Momentum], [Nesterov] or [WeightDecay].
type SGDOption interface{ setSGD(*settings) }

// AdamOption is a setting of [NewAdam] and [NewAdamW]: [Betas], [Epsilon] or [WeightDecay].
type AdamOption interface{ setAdam(*settings) }

// RMSPropOption is a setting of [NewRMSProp]: [Alpha], [Epsilon] or [WeightDecay].
type RMSPropOption interface{ setRMSProp(*settings) }

// NewSGD returns stochastic gradient descent: w -= rate·g.
func NewSGD(rate float64, options ...SGDOption) *Solver {
	var s settings
	for o := range option.Given(options) {
		o.setSGD(&s)
	}
	rule := kernel.SGD
	if s.nesterov {
		rule = kernel.Nesterov
	} else if s.beta1 != 0 {
		rule = kernel.Momentum
	}
	return newSolver("SGD", rule, rate, s)
}

// NewAdam returns Adam, by default with betas 0.9 and 0.999, epsilon 1e-8 and no weight decay.
func NewAdam(rate float64, options ...AdamOption) *Solver {
	return newAdam("Adam", rate, settings{}, options)
}

// NewAdamW returns Adam whose weight decay, by default 0.01, shrinks the weights directly.
func NewAdamW(rate float64, options ...AdamOption) *Solver {
	return newAdam("AdamW", rate, settings{decay: 0.01, decoupled: true}, options)
}

func newAdam(name string, rate float64, s settings, options []AdamOption) *Solver {
	s.beta1, s.beta2, s.epsilon = 0.9, 0.999, 1e-8
	for o := range option.Given(options) {
		o.setAdam(&s)
	}
	return newSolver(name, kernel.Adam, rate, s)
}

// NewRMSProp returns RMSProp, by default with alpha 0.99 and epsilon 1e-8, outside the root.
func NewRMSProp(rate float64, options ...RMSPropOption) *Solver {
	s := settings{beta2: 0.99, epsilon: 1e-8}
	for o := range option.Given(options) {
		o.setRMSProp(&s)
	}
	return newSolver("RMSProp", kernel.RMSProp, rate, s)
}

type setter func(*settings)

func (f setter) setSGD(s *settings)     { f(s) }
func (f setter) setAdam(s *settings)    { f(s) }
func (f setter) setRMSProp(s *settings) { f(s) }
func (f setter) setGroup(s *settings)   { f(s) }

// Momentum steps along the velocity v = momentum·v + g. The default is 0.
func Momentum(momentum float64) SGDOption { return setter(func(s *settings) { s.beta1 = momentum }) }

// Nesterov looks ahead along the velocity. It needs [Momentum].
func Nesterov() SGDOption { return setter(func(s *settings) { s.nesterov = true }) }

// Betas sets how slowly the means of the gradient and of its square change.
// Each is in [0, 1), by default 0.9 and 0.999.
func Betas(beta1, beta2 float64) AdamOption {
	return setter(func(s *settings) { s.beta1, s.beta2 = beta1, beta2 })
}

// Alpha sets how slowly the mean of the squared gradient changes. The default is 0.99.
func Alpha(alpha float64) RMSPropOption { return setter(func(s *settings) { s.beta2 = alpha }) }

// AdaptiveOption is a setting of Adam, AdamW and RMSProp.
type AdaptiveOption interface {
	AdamOption
	RMSPropOption
}

// Epsilon sets the term that keeps a step finite where gradients are 0. The default is 1e-8.
func Epsilon(epsilon float64) AdaptiveOption {
	return setter(func(s *settings) { s.epsilon = epsilon })
}

// Option is a setting of every solver, and of a group.
type Option interface {
	SGDOption
	AdaptiveOption
	GroupOption
}

// WeightDecay adds decay·w to each gradient, or in AdamW multiplies w by 1 - rate·decay.
// The default is 0, and 0.01 in AdamW.
func WeightDecay(decay float64) Option { return setter(func(s *settings) { s.decay = decay }) }

func (s *settings) check() error {
	if s.nesterov && s.beta1 == 0 {
		return errors.New("solver.Nesterov needs solver.Momentum above 0")
	}
	return cmp.Or(
		checkRange("the rate factor", s.rateFactor, math.Inf(1)),
		checkRange("weight decay", s.decay, math.Inf(1)),
		checkRange("epsilon", s.epsilon, math.Inf(1)),
		checkRange("momentum or beta1", s.beta1, 1),
		checkRange("alpha or beta2", s.beta2, 1),
	)
}

func checkRange(name string, value, below float64) error {
	if value >= 0 && value < below {
		return nil
	}
	return fmt.Errorf("%s is %v, want at least 0 and below %v", name, value, below)
}

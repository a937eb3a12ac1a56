package layers

import (
	"fmt"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/internal/option"
	"github.com/nn/nn/op"
)

// BatchNormOption is a setting of [NewBatchNorm]: a [NormOption], [Momentum], [FixedStatistics] or [NoStatistics].
type BatchNormOption interface{ setBatchNorm(*normSettings) }

func (f NormOption) setBatchNorm(s *normSettings) { f(s) }

type batchNormOption func(*normSettings)

func (f batchNormOption) setBatchNorm(s *normSettings) { f(s) }

// Momentum is the share, from 0 to 1, by which a batch moves the running statistics. The default is 0.1.
func Momentum(share float64) BatchNormOption {
	return batchNormOption(func(s *normSettings) { s.momentum = share })
}

// FixedStatistics uses the running statistics in training too, and leaves them alone, as for
// fine-tuning on small batches.
func FixedStatistics() BatchNormOption {
	return batchNormOption(func(s *normSettings) { s.statistics = fixedStatistics })
}

// NoStatistics keeps no running statistics, and uses the batch's own in evaluation too.
// It is PyTorch's track_running_stats=False.
func NoStatistics() BatchNormOption {
	return batchNormOption(func(s *normSettings) { s.statistics = noStatistics })
}

type statistics int

const (
	runningStatistics statistics = iota
	fixedStatistics
	noStatistics
)

// BatchNorm normalises each channel of [batch, channels, ...], then applies Weight and Bias. It is
// PyTorch's BatchNorm1d, 2d and 3d. Training uses the batch's mean and variance, which takes at least
// 2 values a channel, and updates the running ones. Evaluation uses those, and has gradients too;
// so does training while both are frozen.
type BatchNorm struct {
	Weight, Bias            *nn.Param // [channels], or nil
	RunningMean, RunningVar *nn.Param // [channels], starting at 0 and 1; the variance is unbiased
	NumBatchesTracked       *nn.Param // an int64

	channels int
	settings normSettings
}

// NewBatchNorm returns a batch normalisation.
func NewBatchNorm(channels int, options ...BatchNormOption) *BatchNorm {
	l := &BatchNorm{channels: channels, settings: normSettings{affine: true, momentum: 0.1}}
	for o := range option.Given(options) {
		o.setBatchNorm(&l.settings)
	}
	l.Weight, l.Bias = l.settings.params(channels)
	if l.settings.statistics != noStatistics {
		l.RunningMean, l.RunningVar = nn.NewStatistic(nil, channels), nn.NewStatistic(nn.Constant(1), channels)
		l.NumBatchesTracked = nn.NewCounter()
	}
	return l
}

// Params implements nn.Layer.
func (l *BatchNorm) Params() []nn.NamedParam { return nn.ParamsOf(l) }

// Forward implements nn.Layer.
func (l *BatchNorm) Forward(s *nn.Scope, x *nn.Node) (_ *nn.Node, err error) {
	defer fail.Locate(&err)
	tracks := l.RunningMean != nil && l.RunningVar != nil && l.NumBatchesTracked != nil
	fail.UnlessMade(tracks || l.settings.statistics == noStatistics, "layers.NewBatchNorm")
	requireChannels(x, l.channels)
	weight, bias, epsilon := s.Param(l.Weight), s.Param(l.Bias), l.settings.epsilonOr(defaultEpsilon)
	switch share := l.settings.momentum; {
	case !(share >= 0 && share <= 1):
		return nil, fmt.Errorf("momentum is %v, want 0 to 1", share)
	case l.settings.statistics == noStatistics:
		return op.BatchNorm(x, weight, bias, epsilon)
	case l.settings.statistics == fixedStatistics || !s.Training() || stays(s, l.RunningMean) && stays(s, l.RunningVar):
		return op.BatchNormWith(x, s.Param(l.RunningMean), s.Param(l.RunningVar), weight, bias, epsilon)
	}
	old := ops.Running{Mean: s.Param(l.RunningMean), Variance: s.Param(l.RunningVar), Count: s.Param(l.NumBatchesTracked)}
	y, updated := ops.BatchNorm(x, weight, bias, epsilon, old, l.settings.momentum)
	s.Update(l.RunningMean, updated.Mean)
	s.Update(l.RunningVar, updated.Variance)
	s.Update(l.NumBatchesTracked, updated.Count)
	return y, nil
}

func stays(s *nn.Scope, statistic *nn.Param) bool {
	return statistic.Frozen || (*engine.Scope)(s).Holds(statistic)
}

// String names the layer in errors and summaries: "BatchNorm 32".
func (l *BatchNorm) String() string { return fmt.Sprint("BatchNorm ", l.channels) }

// GroupNorm normalises groups of channels in each sample of [batch, channels, ...], then applies
// Weight and Bias. Training and evaluation are alike.
type GroupNorm struct {
	Weight, Bias *nn.Param // [channels], or nil

	groups, channels int
	epsilon          float64
	instance         bool
}

// NewGroupNorm returns a normalisation of groups equal runs of the channels.
func NewGroupNorm(groups, channels int, options ...NormOption) *GroupNorm {
	s := newNormSettings(true, options)
	weight, bias := s.params(channels)
	return &GroupNorm{Weight: weight, Bias: bias, groups: groups, channels: channels, epsilon: s.epsilonOr(defaultEpsilon)}
}

// NewInstanceNorm returns a normalisation of each channel in each sample, which must hold at least
// 2 values. As in PyTorch, it has parameters only with Affine(true).
func NewInstanceNorm(channels int, options ...NormOption) *GroupNorm {
	l := NewGroupNorm(channels, channels, append([]NormOption{Affine(false)}, options...)...)
	l.instance = true
	return l
}

// Params implements nn.Layer.
func (l *GroupNorm) Params() []nn.NamedParam { return nn.ParamsOf(l) }

// Forward implements nn.Layer.
func (l *GroupNorm) Forward(s *nn.Scope, x *nn.Node) (_ *nn.Node, err error) {
	defer fail.Locate(&err)
	fail.UnlessMade(l.groups != 0 || l.channels != 0, "layers.NewGroupNorm")
	requireChannels(x, l.channels)
	if l.instance {
		return op.InstanceNorm(x, s.Param(l.Weight), s.Param(l.Bias), l.epsilon)
	}
	return op.GroupNorm(x, l.groups, s.Param(l.Weight), s.Param(l.Bias), l.epsilon)
}

// String names the layer in errors and summaries: "GroupNorm 32 in 4 groups".
func (l *GroupNorm) String() string {
	if l.instance {
		return fmt.Sprint("InstanceNorm ", l.channels)
	}
	return fmt.Sprintf("GroupNorm %d in %d groups", l.channels, l.groups)
}

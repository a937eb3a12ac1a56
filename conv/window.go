package conv

import (
	"slices"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

// perAxis repeats a lone number for each axis.
func perAxis(values []int, rank int) []int {
	if len(values) == 1 {
		return slices.Repeat(values, rank)
	}
	return slices.Clone(values)
}

func (s *settings) groupsFor(inChannels int) int {
	if s.depthwise {
		return inChannels
	}
	return s.groups
}

// sliding returns checked settings, before any padding rule.
func (s *settings) sliding(size []int) kernel.Sliding {
	rank := len(size)
	w := kernel.Sliding{Kernel: size, Stride: perAxis(s.stride, rank), Dilation: perAxis(s.dilation, rank),
		PadBegin: perAxis(s.before, rank), PadEnd: perAxis(s.after, rank), Ceil: s.ceil}
	fail.Check(w.Check(rank))
	return w
}

// over returns the window of a kernel on an input with as many spatial axes.
func (s *settings) over(in, window []int) kernel.Window {
	w := s.sliding(window)
	for a, k := range window {
		switch reach := (k - 1) * w.Dilation[a]; s.rule {
		case same:
			total := max(reach-(in[a]-1)%w.Stride[a], 0)
			w.PadBegin[a], w.PadEnd[a], w.Ceil = total/2, total-total/2, false
		case causal:
			w.PadBegin[a], w.PadEnd[a], w.Ceil = reach, 0, false
		case explicit:
		}
	}
	return fail.Must(w.Over(in))
}

// onto returns the window of the convolution that a transposed one, with input in, is the gradient of.
func (s *settings) onto(in, window []int) kernel.Window {
	w, extra := s.sliding(window), make([]int, len(window))
	switch {
	case s.rule != explicit && s.outputPadding != nil:
		fail.With("output padding %v cannot go with Same or Causal, which fix the size of the output", s.outputPadding)
	case s.outputPadding != nil:
		extra = perAxis(s.outputPadding, len(window))
	case s.rule != explicit:
		for a, k := range window {
			excess := (k-1)*w.Dilation[a] + 1 - w.Stride[a]
			extra[a], w.PadBegin[a], w.PadEnd[a] = max(-excess, 0), 0, max(excess, 0)
			if s.rule == same {
				w.PadBegin[a] = w.PadEnd[a] / 2
				w.PadEnd[a] -= w.PadBegin[a]
			}
		}
	}
	return fail.Must(w.Onto(in, extra))
}

// Package band runs the blocks of mobile networks on a band of rows at a time.
//
// Such a block widens its input by a convolution, filters each channel, and narrows it again. Its wide arrays
// take longer to pass between cores than to compute, so each core keeps its band of them to itself.
// Like package chain, this works on a finished graph. It leaves a block alone if a backward pass reads into it.
package band

import (
	"slices"

	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ops"
)

// Fuse returns steps for the CPU that compute the same outputs. It joins only among the first head steps,
// and returns where they now end.
func Fuse(steps []*graph.Step, head int, outputs []*graph.Node) ([]*graph.Step, int) {
	if !slices.ContainsFunc(steps[:head], isDepthwise) {
		return steps, head
	}
	f := newFinder(steps, head, outputs)
	replaced := map[*graph.Step]*graph.Step{}
	for _, s := range steps[:head] {
		block := f.blockFrom(s)
		if _, taken := replaced[s]; taken || block == nil {
			continue
		}
		if joined := join(block); joined != nil {
			for _, s := range block {
				replaced[s] = nil
			}
			replaced[block[len(block)-1]] = joined
		}
	}
	fused := make([]*graph.Step, 0, len(steps))
	for _, s := range steps {
		if joined, taken := replaced[s]; !taken {
			fused = append(fused, s)
		} else if joined != nil {
			fused = append(fused, joined)
		}
	}
	return fused, head - (len(steps) - len(fused))
}

// finder knows the one step that reads a node, as its first input, if nothing else does.
type finder map[*graph.Node]*graph.Step

func newFinder(steps []*graph.Step, head int, outputs []*graph.Node) finder {
	f := make(finder, len(steps))
	for at, s := range steps {
		for i, n := range s.In {
			if _, read := f[n]; read || i > 0 || at >= head {
				f[n] = nil
			} else {
				f[n] = s
			}
		}
	}
	for _, n := range outputs {
		f[n] = nil
	}
	return f
}

// blockFrom returns the steps of the block that starts with s, or nil.
func (f finder) blockFrom(s *graph.Step) (block []*graph.Step) {
	for _, suits := range []func(*graph.Step) bool{widens, isDepthwise, narrows} {
		if s == nil || !suits(s) {
			return nil
		}
		for block = append(block, s); ; block = append(block, s) {
			if s = f[s.Out[0]]; s == nil || !isMap(s) {
				break
			}
		}
	}
	return block
}

func isMap(s *graph.Step) bool {
	_, ok := s.Op.(ops.MapOp)
	return ok
}

// convolutionOf returns that of a step that convolves images of floats.
func convolutionOf(s *graph.Step) (c ops.Convolution, ok bool) {
	switch op := s.Op.(type) {
	case ops.ConvOp:
		c, ok = op.Convolution, true
	case ops.ConvNormOp:
		c, ok = op.Convolution, true
	}
	return c, ok && c.Rank == 2 && dtype.IsFloat(s.Specs[0].Dtype) && !s.Specs[0].IsEmpty() && !graph.SpecOf(s.In[0]).IsEmpty()
}

func widens(s *graph.Step) bool {
	c, ok := convolutionOf(s)
	return ok && c.OutChannels >= 2*c.InChannels
}

func isDepthwise(s *graph.Step) bool {
	c, ok := convolutionOf(s)
	return ok && c.Groups > 1 && c.Groups == c.InChannels
}

func narrows(s *graph.Step) bool {
	c, ok := convolutionOf(s)
	return ok && c.Kernel.Volume() == 1 && c.OutChannels < c.InChannels
}

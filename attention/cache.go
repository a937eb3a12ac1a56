package attention

import (
	"github.com/nn/nn"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

func core(s *nn.Scope) *engine.Scope { return (*engine.Scope)(s).Made() }

// AttendCached is [Attend] for self-attention in a layer of your own. In an nn.Stream, the operands are the new steps:
// the stream adds their keys and values to its cache, and the queries attend to all of that.
func AttendCached(s *nn.Scope, query, key, value *nn.Node, heads int, mask Mask) (_ *nn.Node, err error) {
	defer fail.GuardOp("attention", &err)
	if !s.Streaming() {
		graph.Require(query, key, value)
		return ops.Attention(mask).Apply(query, key, value, heads), nil
	}
	g := ops.Attention(mask).Geometry(query, key, value, heads)
	if g.Queries != g.Keys {
		fail.Shape.With("there are %d new queries and %d new keys; a stream needs as many of each", g.Queries, g.Keys)
	}
	return attendPacked(s, ops.Attention(mask), g, ops.Concat(-1, query, key, value)), nil
}

// attendPacked is self-attention on queries, keys and values side by side, through the cache if there is a stream.
func attendPacked(s *nn.Scope, a ops.Attention, g kernel.AttentionGeometry, packed *nn.Node) *nn.Node {
	switch {
	case !s.Streaming():
		return a.ApplyPacked(g, packed)
	case !a.Causal:
		fail.With("attention that is not causal needs the whole sequence, so a stream cannot read it in pieces; " +
			"make it Causal, or put an encoder in Scope.Once")
	case a.Lengths != nil || a.Starts != nil || a.Offsets != nil:
		fail.With("a stream counts the steps of each sequence itself; give the lengths to its RunPadded, and not to the layer")
	case a.Bias != nil || a.Visible != nil || a.Dropout > 0:
		fail.With("attention in a stream takes no Bias, Visible or dropout, as its keys grow from run to run")
	}
	piece := core(s).Steps(g.Batch, g.Queries)
	keys, values := piece.Cache(packed, g.Groups, g.Depth, g.Window), piece.Cache(packed, g.Groups, g.ValueDepth, g.Window)
	ends := graph.Apply(ops.AppendOp{AttentionGeometry: g}, packed, keys, values, piece.Held(g.Window), piece.Lengths())
	piece.Fills(ends)
	return ops.AttendCached(g, packed, keys, values, piece.Held(g.Window), ends)
}

// onceIfFixed returns the result of f, which depends only on x.
func onceIfFixed(s *nn.Scope, x *nn.Node, f func() *nn.Node) *nn.Node {
	if core(s).Fixed(x) {
		return core(s).Once(f)
	}
	return f()
}

package quantise

import (
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// rewrite lowers one graph, from its outputs back.
type rewrite struct {
	*Int8
	*finder
	values map[*node]*value
	rows   map[*node]*bytes // new nodes, with a range for each row
}

// value is a node of the float graph in the forms that readers have asked for so far.
type value struct {
	plain *node  // floats, as the graph has them
	last  *node  // floats with channels last
	image *bytes // with channels last, and a range for all or for each image

	isImage bool // it was made with channels last
	inBytes bool // it was made as image
}

func (q *Int8) newRewrite(s *engine.Scope, roots []*node) *rewrite {
	return &rewrite{Int8: q, finder: findSites(s, roots), values: map[*node]*value{}, rows: map[*node]*bytes{}}
}

func (r *rewrite) plain(n *node) *node {
	if n == nil {
		return nil
	}
	v := r.valueOf(n)
	if v.plain == nil {
		r.labelled(originOf(n), n, func() { v.plain = channelsFirst(r.last(n)) })
	}
	return v.plain
}

func (r *rewrite) last(n *node) *node {
	v := r.valueOf(n)
	switch {
	case v.last != nil:
	case v.inBytes:
		v.last = v.image.floats()
	default:
		v.last = channelsLast(v.plain)
	}
	return v.last
}

func originOf(n *node) graph.Origin {
	if step := graph.OwnStep(n); step != nil {
		return step.Origin
	}
	return graph.Origin{}
}

// labelled gives an origin to the steps that build adds, unless they have one.
func (r *rewrite) labelled(origin graph.Origin, like *node, build func()) {
	before := len(like.Graph().AllNodes())
	build()
	for _, n := range like.Graph().AllNodes()[before:] {
		if step := graph.OwnStep(n); step != nil && step.Origin.Layer == nil {
			step.Origin.Layer = origin.Layer
		}
	}
}

func (r *rewrite) valueOf(n *node) *value {
	if r.values[n] != nil {
		return r.values[n]
	}
	if n.Op() == nil {
		r.values[n] = &value{plain: n}
		return r.values[n]
	}
	step := graph.StepOf(n)
	if n == step.Out[0] {
		r.labelled(step.Origin, n, func() { r.values[n] = r.narrowed(step) })
	}
	if r.values[n] == nil {
		r.carryOver(step)
	}
	return r.values[n]
}

// narrowed returns the first output of a step that changes, or else nil.
func (r *rewrite) narrowed(step *graph.Step) (v *value) {
	s := r.sites[step.Out[0]]
	if s == nil { // only a report asks for the product at the start of a longer site
		s = r.siteAt(step)
	}
	if s != nil {
		r.labelled(s.origin, s.x, func() { v = r.emit(s) })
		return v
	}
	if rows := r.lookUp(step); rows != nil {
		return &value{plain: rows}
	}
	return r.withChannelsLast(step)
}

// carryOver applies a step to the new forms of its inputs.
func (r *rewrite) carryOver(step *graph.Step) {
	in, out := make([]*node, len(step.In)), step.Out
	for i, n := range step.In {
		in[i] = r.plain(n)
	}
	if !slices.Equal(in, step.In) {
		out = graph.Reapply(step, in)
	}
	for i, n := range step.Out {
		if r.values[n] == nil {
			r.values[n] = &value{plain: out[i]}
		}
	}
}

// image returns n as bytes with channels last. Unless they are there, it uses the range of a name, if that is known.
func (r *rewrite) image(n *node, name string) *bytes {
	v := r.valueOf(n)
	if v.image == nil {
		v.image = r.quantised(r.last(n), name)
	}
	return v.image
}

func (r *rewrite) quantised(image *node, name string) *bytes {
	if given, known := r.ranges[name]; known {
		return bytesIn(graph.Apply(quantiseOp{given: given}, image), given)
	}
	return measured(image, image.Shape()[0])
}

// rowsOf quantises each row of a new node.
func (r *rewrite) rowsOf(x *node) *bytes {
	if r.rows[x] == nil {
		spec := graph.SpecOf(x)
		r.rows[x] = measured(x, spec.Len()/spec.Shape[spec.Rank()-1])
	}
	return r.rows[x]
}

// operand returns the x of a site. Products, and pointwise convolutions of floats, find a range for each row.
func (r *rewrite) operand(s *site) *bytes {
	g := s.ConvGeometry
	switch pointwise := g.Kernel.Volume() == 1 && g.In == g.Out && g.PadBegin == (kernel.Spatial{}) && g.Stride.Volume() == 1; {
	case s.rank == 0:
		return r.rowsOf(r.plain(s.x))
	case pointwise && g.InChannels >= fewestTerms && !r.valueOf(s.x).inBytes:
		return r.rowsOf(r.last(s.x))
	}
	return r.image(s.x, s.rangeName("input"))
}

// withChannelsLast returns the first output of a step that can leave channels where convolutions put them, or nil.
func (r *rewrite) withChannelsLast(step *graph.Step) *value {
	rank := step.Specs[0].Rank()
	isImage := func(n *node) bool { return n.Dims() == rank && r.valueOf(n).isImage }
	last := func(n *node) *node {
		if spec := graph.SpecOf(n); spec.Rank() < rank {
			return channelsLast(ops.Reshape(r.plain(n), array.Append(slices.Repeat([]int{1}, rank-spec.Rank()), spec.Shape...)...))
		}
		return r.last(n)
	}
	var y *node
	switch op := step.Op.(type) {
	case ops.MapOp:
		if isImage(step.In[0]) {
			y = ops.Map(op.Formula, last(step.In[0]))
		}
	case ops.BinaryOp:
		if slices.ContainsFunc(step.In, isImage) {
			y = ops.Binary(op.Fn, last(step.In[0]), last(step.In[1]))
		}
	case ops.ConcatOp:
		if op.Axis == 1 && slices.ContainsFunc(step.In, isImage) {
			parts := make([]*node, len(step.In))
			for i, n := range step.In {
				parts[i] = last(n)
			}
			y = ops.Concat(rank-1, parts...)
		}
	case ops.SumOp:
		if isImage(step.In[0]) && len(op.Axes) > 0 && op.Axes[0] > 1 {
			y = spatialSum(last(step.In[0]), op.Axes, op.Mean)
		}
	case ops.AvgPoolOp:
		whole := op.Adaptive || op.Kernel == op.In && op.PadBegin == (kernel.Spatial{}) && op.Dilation.Volume() == 1
		if whole && op.Out.Volume() == 1 && isImage(step.In[0]) {
			y = spatialSum(last(step.In[0]), []int{2, 3, 4}[:rank-2], true)
		}
	case ops.MaxPoolOp:
		if isImage(step.In[0]) && r.poolsBytes(step) {
			return &value{image: r.image(step.In[0], "").pooled(op.Window), isImage: true, inBytes: true}
		}
	}
	if y == nil {
		return nil
	}
	return &value{last: y, isImage: true}
}

// spatialSum reduces some axes to length 1. They are numbered as if the channels of image were first.
func spatialSum(image *node, axes []int, mean bool) *node {
	moved := make([]int, len(axes))
	for i, axis := range axes {
		moved[i] = axis - 1
	}
	return ops.Restored(ops.Sum(image, moved, mean), image, moved)
}

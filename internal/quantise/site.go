package quantise

import (
	"math"
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// A matrix with fewer weights or terms than these gains nothing. More terms than mostTerms might overflow a sum.
const (
	fewestWeights = 1 << 10
	fewestTerms   = kernel.BlockTerms
	mostTerms     = math.MaxInt32 / (math.MaxUint8 * -math.MinInt8)
)

// site is a product or a convolution, with the steps after it that its epilogue can take:
//
//	out = pool(fn(x·weights·scale + bias + residual)·gain + shift)
type site struct {
	product
	origin graph.Origin
	x, out *node
	pieces []piece

	scale, bias []float32 // of each channel
	residual    *node
	biasVaries  bool // residual is a bias that a run may change, as fusion makes of a residual with one row
	fn          kernel.Formula
	gain, shift float32
	pool        *kernel.Window
}

// rangeName is the key of a range from the samples, which is the same in graphs of any shapes.
// It is "" for weights that are no parameter.
func (s *site) rangeName(end string) string {
	if s.pieces[0].Param == nil {
		return ""
	}
	return s.pieces[0].Name + ":" + end
}

// outputName is the rangeName of out. Shapes decide which site takes a sum, if any, so a sum has a name of its own.
func (s *site) outputName() string {
	if s.residual != nil {
		return s.rangeName("sum")
	}
	return s.rangeName("output")
}

// finder finds the sites of a graph.
type finder struct {
	scope   *engine.Scope
	readers map[*node][]*graph.Step // nil stands for a reader outside the graph
	sites   map[*node]*site         // by their out
	taken   map[*graph.Step]bool
}

func findSites(s *engine.Scope, roots []*node) *finder {
	f := &finder{s, map[*node][]*graph.Step{}, map[*node]*site{}, map[*graph.Step]bool{}}
	steps := graph.Steps(roots, nil)
	for _, step := range steps {
		for _, in := range step.In {
			f.readers[in] = append(f.readers[in], step)
		}
	}
	for _, n := range roots {
		f.readers[n] = append(f.readers[n], nil)
	}
	for _, step := range slices.Backward(steps) {
		if at := f.siteAt(step); at != nil {
			for f.extend(at) {
			}
			f.sites[at.out] = at
		}
	}
	return f
}

// onlyFirstRead reports whether nothing reads a step's other outputs.
func (f *finder) onlyFirstRead(step *graph.Step) bool {
	return !slices.ContainsFunc(step.Out[1:], func(n *node) bool { return f.readers[n] != nil })
}

// product is a step that kernel.ByteConv can compute.
type product struct {
	kernel.ConvGeometry
	rank      int  // the spatial axes, or 0 for a dense layer
	byColumns bool // the output channels are the columns of its weights, and not their first axis
}

func productOf(step *graph.Step) (p product, ok bool) {
	dense := func(sizes ops.Product, byColumns bool) (product, bool) {
		return product{denseGeometry(sizes.M, sizes.K, sizes.N), 0, byColumns}, !sizes.OneHot
	}
	switch op := step.Op.(type) {
	case ops.LinearOp:
		p, ok = dense(op.Product, true)
	case ops.MatMulTOp:
		p, ok = dense(op.Product, false)
	case ops.ConvOp:
		p, ok = product{op.ConvGeometry, op.Rank, false}, true
	case ops.ConvNormOp:
		p, ok = product{op.ConvGeometry, op.Rank, false}, true
	case ops.ConvPoolOp:
		p, ok = product{op.ConvGeometry, op.Rank, false}, true
	}
	return p, ok && step.Specs[0].Dtype == tensor.Float32 && p.InChannels > 0 && p.OutChannels > 0 && p.Panels().Terms() <= mostTerms
}

// gains reports whether a product is large enough to be faster in 8 bits, for all its padding.
func (p product) gains() bool {
	if p.rank == 0 {
		return p.InChannels >= fewestTerms && p.InChannels*p.OutChannels >= fewestWeights
	}
	layout := p.Panels()
	return layout.Groups == 1 || layout.RunLen*layout.Columns >= kernel.BlockTerms*kernel.PanelColumns/4
}

// weightsIn returns the stored weights of a product that gains by 8 bits, or else nil.
func (f *finder) weightsIn(step *graph.Step) ([]piece, product) {
	if p, ok := productOf(step); ok && p.gains() {
		return f.piecesOf(step.In[1], p.byColumns), p
	}
	return nil, product{}
}

// piecesOf follows weights back through steps that only pick or join output channels. It returns nil if there are others.
func (f *finder) piecesOf(w *node, byColumns bool) (pieces []piece) {
	if stored := f.scope.StoredAt(w); stored != nil {
		s := source{stored, byColumns}
		return []piece{{s, 0, s.channels()}}
	}
	op, step := graph.MadeBy[graph.Op](w)
	isChannels := func(axis int) bool { return axis < 2 && (axis == 1) == byColumns }
	switch op := op.(type) {
	case ops.PermuteOp:
		if slices.Equal(op.Axes, []int{1, 0}) {
			return f.piecesOf(step.In[0], !byColumns)
		}
	case ops.SliceOp:
		if whole := f.piecesOf(step.In[0], byColumns); len(whole) == 1 && isChannels(op.Axis) {
			return []piece{{whole[0].source, whole[0].from + op.From, whole[0].from + op.To}}
		}
	case ops.ConcatOp:
		for _, part := range step.In {
			more := f.piecesOf(part, byColumns)
			if more == nil || !isChannels(op.Axis) {
				return nil
			}
			pieces = append(pieces, more...)
		}
	}
	return pieces
}

// siteAt returns the site of one step alone, or nil.
func (f *finder) siteAt(step *graph.Step) *site {
	pieces, g := f.weightsIn(step)
	if pieces == nil || step.Specs[0].IsEmpty() || graph.SpecOf(step.In[0]).IsEmpty() || !f.onlyFirstRead(step) {
		return nil
	}
	s := &site{origin: step.Origin, product: g, x: step.In[0], out: step.Out[0], pieces: pieces, gain: 1,
		scale: slices.Repeat([]float32{1}, g.OutChannels), bias: make([]float32, g.OutChannels)}
	if len(step.In) > 2 {
		if bias := f.vector(step.In[2], g.OutChannels); bias != nil {
			s.bias = bias
		} else {
			s.residual, s.biasVaries = step.In[2], true
		}
	}
	switch op := step.Op.(type) {
	case ops.LinearOp:
		s.fn.Fn = op.Fn
	case ops.ConvOp:
		s.fn.Fn = op.Fn
	case ops.ConvPoolOp:
		s.fn.Fn, s.pool = op.Fn, new(op.Squares().Window)
	case ops.ConvNormOp:
		if s.biasVaries || !f.foldNorm(s, op.Norm, step.In[3:]) {
			return nil
		}
	}
	return s
}

// vector returns n finite numbers for a node of 1 or n elements, and zeros for nil. It returns nil if a run may change them.
func (f *finder) vector(x *node, n int) []float32 { return rounded32(f.exactVector(x, n)) }

func rounded32(exact []float64) (values []float32) {
	for _, v := range exact {
		values = append(values, float32(v))
	}
	return values
}

func (f *finder) exactVector(x *node, n int) []float64 {
	if x == nil {
		return make([]float64, n)
	}
	a, ok := f.scope.Unchanging(x)
	if !ok {
		return nil
	}
	floats := fail.Must(a.Floats())
	if slices.ContainsFunc(floats, func(v float64) bool { return math.IsNaN(v) || math.IsInf(v, 0) }) {
		return nil
	}
	return slices.Repeat(floats, n/len(floats))
}

// foldNorm takes a normalisation with fixed statistics, given its inputs after x.
func (f *finder) foldNorm(s *site, op ops.PlaneNormOp, in []*node) bool {
	n := len(s.scale)
	mean, variance, weight, bias := f.vector(in[0], n), f.vector(in[1], n), f.vector(in[2], n), f.vector(in[3], n)
	if mean == nil || variance == nil || weight == nil || bias == nil {
		return false
	}
	for c := range s.scale {
		factor := weight[c] / float32(math.Sqrt(float64(variance[c])+op.Epsilon))
		s.scale[c], s.bias[c] = factor, (s.bias[c]-mean[c])*factor+bias[c]
	}
	if op.Residual {
		s.residual = in[4]
	}
	if op.ReLU {
		s.fn.Fn = kernel.ReLU
	}
	return true
}

// extend takes the only reader of a site's output into it, and reports whether it could.
func (f *finder) extend(s *site) (took bool) {
	readers := f.readers[s.out]
	if len(readers) != 1 || readers[0] == nil || f.taken[readers[0]] {
		return false
	}
	step := readers[0]
	if s.pool != nil && !keepsOrder(step) {
		return false
	}
	switch op := step.Op.(type) {
	case graph.ReshapeOp:
		took = s.rank == 0
	case ops.MapOp:
		if took = s.fn.Fn == kernel.Identity; took {
			s.fn = op.Formula
		}
	case ops.BinaryOp:
		took = slices.Equal(op.Shape, s.out.Shape()) && f.takeOperand(s, op.Fn, step.In[1-slices.Index(step.In, s.out)])
	case ops.MaxPoolOp:
		if took = s.rank > 0 && f.poolsBytes(step); took {
			s.pool = &op.Window
		}
	}
	if took {
		s.out, f.taken[step] = step.Out[0], true
	}
	return took
}

// keepsOrder reports whether a step only limits values, so that it may come before max pooling as well as after.
func keepsOrder(step *graph.Step) bool {
	op, isMap := step.Op.(ops.MapOp)
	_, _, limits := op.Bounds()
	return isMap && limits
}

// poolsBytes reports whether a step is max pooling that kernel.ByteMaxPool can do.
func (f *finder) poolsBytes(step *graph.Step) bool {
	op, ok := step.Op.(ops.MaxPoolOp)
	if !ok || op.Adaptive || step.Specs[0].IsEmpty() || !f.onlyFirstRead(step) {
		return false
	}
	for axis, n := range op.Out {
		for o := range n {
			if op.Taps(axis, o).Count == 0 {
				return false
			}
		}
	}
	return true
}

// takeOperand takes the sum or the product of a site's output and other.
func (f *finder) takeOperand(s *site, fn kernel.Operator, other *node) bool {
	if fn != kernel.Add && fn != kernel.Mul {
		return false
	}
	spec, linear := graph.SpecOf(other), s.fn.Fn == kernel.Identity && s.residual == nil
	var values []float32
	if spec.Len() == 1 || linear && s.isPerChannel(spec.Shape) {
		values = f.vector(other, len(s.scale))
	}
	switch {
	case values == nil && fn == kernel.Add && linear && slices.Equal(spec.Shape, s.out.Shape()):
		s.residual = other
	case values == nil:
		return false
	case linear:
		for c, v := range values {
			if fn == kernel.Mul {
				s.scale[c], s.bias[c] = s.scale[c]*v, s.bias[c]*v
			} else {
				s.bias[c] += v
			}
		}
	case s.fn.Fn == kernel.Identity: // a function may still come, which gain and shift would follow
		return false
	case fn == kernel.Add:
		s.shift += values[0]
	default:
		s.gain, s.shift = s.gain*values[0], s.shift*values[0]
	}
	return true
}

// isPerChannel reports whether an operand of this shape varies only along the channels of the site's output.
func (s *site) isPerChannel(shape []int) bool {
	axis, whole := len(shape)-1-s.rank, s.out.Shape()
	return axis >= 0 && shape[axis] == len(s.scale) && whole[len(whole)-1-s.rank] == len(s.scale) &&
		tensor.ProdInts(shape) == len(s.scale)
}

package loss

import (
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/internal/option"
)

// TripletLoss adds to a graph the cost of three arrays of embeddings.
type TripletLoss func(anchor, positive, negative *gorgonia.Node) (*gorgonia.Node, error)

// TripletOption is a setting of [Triplet]: a [Reduction], [Norm] or [Swap].
type TripletOption interface{ setTriplet(*tripletSettings) }

type tripletSettings struct {
	reductions []Reduction
	order      float64
	swap       bool
}

func (r Reduction) setTriplet(s *tripletSettings) { s.reductions = append(s.reductions, r) }

type tripletOption func(*tripletSettings)

func (f tripletOption) setTriplet(s *tripletSettings) { f(s) }

// Norm sets the order of the norm that measures distances. The default is 2.
func Norm(p float64) TripletOption { return tripletOption(func(s *tripletSettings) { s.order = p }) }

// Swap measures the negative from the anchor or from the positive, whichever is nearer.
func Swap() TripletOption { return tripletOption(func(s *tripletSettings) { s.swap = true }) }

// Triplet is max(0, d(anchor, positive) - d(anchor, negative) + margin), a term for each row of
// three arrays [..., width]. As in PyTorch, d(a, b) is the norm of a - b + 1e-6, and the usual margin is 1.
func Triplet(margin float64, options ...TripletOption) TripletLoss {
	s := tripletSettings{order: 2}
	for o := range option.Given(options) {
		o.setTriplet(&s)
	}
	return func(anchor, positive, negative *ops.Node) (_ *ops.Node, err error) {
		defer fail.GuardOp("triplet", &err)
		graph.Require(anchor, positive, negative)
		if ops.RequireFinite("the margin", margin); margin < 0 || !(s.order > 0) {
			fail.With("the margin is %v and the norm's order %v, want at least 0 and more than 0", margin, s.order)
		}
		a, p, n := graph.SpecOf(anchor).Shape, graph.SpecOf(positive).Shape, graph.SpecOf(negative).Shape
		if len(a) == 0 || !slices.Equal(a, p) || !slices.Equal(a, n) {
			fail.Shape.With("anchor, positive and negative have shapes %v, %v and %v, want one shape [..., width]", a, p, n)
		}
		far := s.distance(anchor, negative)
		if s.swap {
			far = ops.Binary(kernel.Minimum, far, s.distance(positive, negative))
		}
		excess := ops.Binary(kernel.Sub, s.distance(anchor, positive), far)
		terms := ops.Activate(kernel.ReLU, ops.Binary(kernel.Add, excess, graph.Scalar(excess, margin)))
		return chosen(s.reductions).of(terms), nil
	}
}

func (s tripletSettings) distance(a, b *ops.Node) *ops.Node {
	difference := ops.Binary(kernel.Sub, a, b)
	return ops.Norm(ops.Binary(kernel.Add, difference, graph.Scalar(difference, 1e-6)), s.order, []int{-1})
}

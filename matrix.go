package nn

import (
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/ops"
)

// Matrix is [Scope.Param] with the shape that [Param.Shape] reports, however p is stored. A layer that uses it
// or [Scope.MatrixT] works with a matrix from [NewParam] or [NewWeight], so it can be tied to any other.
func (s *Scope) Matrix(p *Param) *Node { return s.oriented(p, false) }

// MatrixT is the transpose of [Scope.Matrix]: [in, out] for a weight of shape [out, in], as op.Linear takes it.
func (s *Scope) MatrixT(p *Param) *Node { return s.oriented(p, true) }

func (s *Scope) oriented(p *Param, transposed bool) *Node {
	n := s.Param(p)
	if n == nil || p.Transposed() == transposed {
		return n
	}
	if n.Dims() != 2 {
		fail.Shape.With("a parameter has shape %v, want a matrix", p.Shape())
	}
	return ops.Permute(n, 1, 0) // a rewrite folds it into a product that reads it
}

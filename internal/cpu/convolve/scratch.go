package convolve

import (
	"slices"

	"github.com/nn/nn/internal/kernel"
)

// needs is the elements that a method takes for the parts of a scratch, and for one panel.
// Each is a whole number of lines.
type needs struct {
	source, operand, products, strip, out, pooled, panel int
	outs                                                 int // how many times out
}

// scratch is the memory of one task.
type scratch[T kernel.Float] struct {
	box    box
	source source[T]
	outs   []T // a box of dst for each bundle of a team
	out    []T // one of them
	panels []T // the packed weights of each bundle
	biases []T // a line for each bundle
	zeros  []T // a line

	// For Winograd's method: src and dst at the points, and tiles between two transforms.
	operand, products, strip []T
	support                  support
	overlap                  overlap[T]

	// For pooling: the largest of each square of out, and which it was.
	best, choice []T

	ahead [2]*T // where the worker will next touch src and dst

	panelSize, lanes int
}

func (n *needs) total(bundles, lanes int) int {
	return n.source + n.operand + n.products + n.strip + n.outs*n.out + 2*n.pooled + bundles*(n.panel+lanes) + lanes
}

// carve divides memory among the parts.
func (s *scratch[T]) carve(memory []T, n *needs, bundles, lanes int) {
	take := func(size int) (part []T) {
		part, memory = memory[:size:size], memory[size:]
		return part
	}
	s.source.elems, s.source.dirty = take(n.source), true
	s.strip, s.outs, s.products, s.operand = take(n.strip), take(n.outs*n.out), take(n.products), take(n.operand)
	s.out = s.outs[:n.out:n.out]
	s.best, s.choice = take(n.pooled), take(n.pooled)
	s.zeros, s.biases, s.panels = take(lanes), take(bundles*lanes), take(bundles*n.panel)
	s.panelSize, s.lanes = n.panel, lanes
	clear(s.zeros)
	clear(s.biases)
}

// resized returns n elements of any value, in the same memory if it has room.
func resized[V any](old []V, n int) []V { return slices.Grow(old[:0], n)[:n] }

func (s *scratch[T]) panel(i int) []T { return s.panels[i*s.panelSize:][:s.panelSize] }
func (s *scratch[T]) bias(i int) []T  { return s.biases[i*s.lanes:][:s.lanes] }

func (s *scratch[T]) panelsOf(u team) []T  { return s.panels[u.first*s.panelSize:][:u.size*s.panelSize] }
func (s *scratch[T]) biasesOf(u team) []T  { return s.biases[u.first*s.lanes:][:u.size*s.lanes] }
func (s *scratch[T]) outOf(member int) []T { return s.outs[member*len(s.out):][:len(s.out):len(s.out)] }

package op

import (
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// Equal returns 1 where a equals b and 0 elsewhere, broadcast as in [Add]. Like every comparison, it
// takes floats, integers or bools, gives their element type, and has no gradient. It is exact, also
// between integers and floats, and between signed and unsigned ones. Only [NotEqual] holds for NaN.
func Equal(a, b *Node) (*Node, error) { return compare("equal", kernel.Equal, a, b) }

// NotEqual returns 1 where a differs from b; see [Equal].
func NotEqual(a, b *Node) (*Node, error) { return compare("not equal", kernel.NotEqual, a, b) }

// Less returns 1 where a < b; see [Equal].
func Less(a, b *Node) (*Node, error) { return compare("less", kernel.Less, a, b) }

// LessOrEqual returns 1 where a ≤ b; see [Equal].
func LessOrEqual(a, b *Node) (*Node, error) {
	return compare("less or equal", kernel.LessOrEqual, a, b)
}

// Greater returns 1 where a > b; see [Equal].
func Greater(a, b *Node) (*Node, error) { return compare("greater", kernel.Less, b, a) }

// GreaterOrEqual returns 1 where a ≥ b; see [Equal].
func GreaterOrEqual(a, b *Node) (*Node, error) {
	return compare("greater or equal", kernel.LessOrEqual, b, a)
}

func compare(name string, relation kernel.Relation, a, b *Node) (*Node, error) {
	return build(name, func() *Node { return ops.Compare(relation, a, b) }, a, b)
}

// Where returns the elements of no where condition is 0 or false, and those of yes elsewhere. All three
// broadcast as in [Add]. An element that is not chosen, even NaN, has no effect and gets a gradient of 0.
func Where(condition, yes, no *Node) (*Node, error) {
	return build("where", func() *Node { return ops.Where(condition, yes, no) }, condition, yes, no)
}

// Max returns the largest float, integer or bool along the given axes, or all if there are none, and drops them.
// NaN propagates, ties share the gradient equally, and an axis of length 0 is an error, as in torch.amax.
func Max(x *Node, axes ...int) (*Node, error) {
	return reduction("max", x, axes, ops.Max)
}

// Min is [Max] for the smallest.
func Min(x *Node, axes ...int) (*Node, error) {
	return reduction("min", x, axes, ops.Min)
}

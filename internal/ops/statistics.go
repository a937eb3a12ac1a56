package ops

import (
	"math"
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// The functions here reduce the given axes, or all if there are none, and drop them.

// Restored gives y, a reduction of x, back its axes with length 1.
func Restored(y, x *Node, axes []int) *Node {
	kept, _ := Reduced(x.Shape(), axes)
	return graph.Reshape(y, kept)
}

// reducedLength returns how many elements of x go into each result.
func reducedLength(x *Node, axes []int) int {
	n := 1
	for axis, chosen := range chosenAxes(x.Shape(), axes) {
		if chosen {
			n *= x.Shape()[axis]
		}
	}
	return n
}

// powerOrZero is Pow for a positive exponent, with a gradient of 0 at 0.
func powerOrZero(x *Node, exponent float64) *Node {
	return Where(x, Pow(Where(x, x, graph.Scalar(x, 1)), exponent), graph.Scalar(x, 0))
}

// firstAlong keeps position 0 of the given axes.
func firstAlong(x *Node, axes []int) *Node {
	for axis, chosen := range chosenAxes(x.Shape(), axes) {
		if chosen {
			x = Slice(x, axis, 0, 1)
		}
	}
	return x
}

// Var returns the sum of squared deviations, divided by the count less correction.
func Var(x *Node, correction float64, axes []int) *Node {
	floatSpec(x)
	RequireFinite("the correction", correction)
	if reducedLength(x, axes) > 0 { // so that equal elements give exactly 0, however their mean rounds
		x = Binary(kernel.Sub, x, firstAlong(StopGradient(x), axes))
	}
	deviations := Binary(kernel.Sub, x, Restored(Sum(x, axes, true), x, axes))
	freedom := max(float64(reducedLength(x, axes))-correction, 0)
	return Binary(kernel.Div, Sum(Pow(deviations, 2), axes, false), graph.Scalar(x, freedom))
}

// Std is the square root of Var. It works in float64, where the square of any float32 fits.
func Std(x *Node, correction float64, axes []int) *Node {
	dt := floatSpec(x).Dtype
	return Convert(powerOrZero(Var(Convert(x, tensor.Float64), correction, axes), 0.5), dt)
}

// Norm returns the vector norm of order p.
func Norm(x *Node, p float64, axes []int) *Node {
	floatSpec(x)
	switch {
	case math.IsNaN(p):
		fail.With("the order of the norm is NaN")
	case p == 2:
		return powerOrZero(sumOfSquares(x, axes), 0.5)
	case p == 0:
		return Sum(Compare(kernel.NotEqual, x, graph.Scalar(x, 0)), axes, false)
	}
	sizes := Activate(kernel.Abs, x)
	switch {
	case p == 1:
		return Sum(sizes, axes, false)
	case math.IsInf(p, 1):
		return Max(sizes, axes)
	case math.IsInf(p, -1):
		return Min(sizes, axes)
	case p < 0:
		hasZero := Any(Compare(kernel.Equal, x, graph.Scalar(x, 0)), axes)
		total := Sum(Pow(Where(sizes, sizes, graph.Scalar(x, 1)), p), axes, false)
		infinite := Binary(kernel.Add, StopGradient(total), graph.Scalar(x, math.Inf(1))) // or NaN, if total is
		return Where(hasZero, Pow(infinite, 1/p), Pow(total, 1/p))
	}
	return powerOrZero(Sum(powerOrZero(sizes, p), axes, false), 1/p)
}

// sumOfSquares has a kernel of its own for rows, unless they are too short for a vector or too long for one core.
func sumOfSquares(x *Node, axes []int) *Node {
	const shortest, longest = 16, 1 << 16
	chosen, n := chosenAxes(x.Shape(), axes), reducedLength(x, axes)
	if n < shortest || n > longest || slices.Contains(chosen[slices.Index(chosen, true):], false) {
		return Sum(Pow(x, 2), axes, false)
	}
	return graph.Apply(rowSquaresOp{without(x.Shape(), chosen), n}, x)
}

// rowSquaresOp sums the squares along the axes that follow those of shape.
type rowSquaresOp struct {
	shape  []int
	length int
}

func (rowSquaresOp) Name() string                            { return "sum of squares" }
func (op rowSquaresOp) Outputs(in []array.Spec) []array.Spec { return shaped(in[0], op.shape) }

func (op rowSquaresOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.RowSquares{Dst: out[0], X: in[0], Len: op.length})
}

func (op rowSquaresOp) Grad(b graph.Backward) []*Node {
	kept := slices.Concat(op.shape, slices.Repeat([]int{1}, b.In[0].Dims()-len(op.shape)))
	return []*Node{product(b.In[0], graph.Reshape(Scale(b.Grad[0], 2), kept))}
}

// Normalize divides x by its norm along an axis, or by epsilon if that is larger.
func Normalize(x *Node, axis int, p, epsilon float64) *Node {
	RequireFinite("epsilon", epsilon)
	axes := []int{axis}
	return Binary(kernel.Div, x, Restored(clamped(Norm(x, p, axes), epsilon, math.Inf(1)), x, axes))
}

// CosineSimilarity returns a·b/(|a||b|) along an axis of their common shape, where a norm is at least epsilon.
func CosineSimilarity(a, b *Node, axis int, epsilon float64) *Node {
	Lift(&a, &b)
	shape := BroadcastShape(a.Shape(), b.Shape())
	axis = fail.Must(array.Axis(axis, shape))
	unit := func(x *Node) *Node { // only the axis itself need be broadcast first
		line := withLength(slices.Repeat([]int{1}, len(shape)), axis, shape[axis])
		return Normalize(BroadcastTo(x, BroadcastShape(x.Shape(), line)), axis, 2, epsilon)
	}
	return Sum(Binary(kernel.Mul, unit(a), unit(b)), []int{axis}, false)
}

// LogSumExp returns log Σ exp(x), with the largest finite term taken out first.
func LogSumExp(x *Node, axes []int) *Node {
	plainly := func(x *Node) *Node { return Activate(kernel.Log, Sum(Activate(kernel.Exp, x), axes, false)) }
	if floatSpec(x).IsEmpty() {
		return plainly(x)
	}
	largest := Max(StopGradient(x), axes)
	finite := Compare(kernel.Less, Activate(kernel.Abs, largest), graph.Scalar(x, math.Inf(1)))
	shift := Where(finite, largest, graph.Scalar(x, 0))
	return Binary(kernel.Add, plainly(Binary(kernel.Sub, x, Restored(shift, x, axes))), shift)
}

// Any returns whether some element is not zero.
func Any(x *Node, axes []int) *Node { return truth(x, axes, Max, 0) }

// All returns whether no element is zero.
func All(x *Node, axes []int) *Node { return truth(x, axes, Min, 1) }

func truth(x *Node, axes []int, extreme func(*Node, []int) *Node, ofNothing float64) *Node {
	if spec := orderedSpec(x); spec.IsEmpty() {
		_, shape := Reduced(spec.Shape, axes)
		return Full(x.Graph(), tensor.Bool, ofNothing, shape)
	}
	return extreme(Convert(x, tensor.Bool), axes)
}

// countable returns x, with bools as the integers that they are summed in.
func countable(x *Node) *Node {
	if dtype.Is(x.Dtype(), dtype.Bool) {
		return Convert(x, dtype.Info(x.Dtype()).Accumulator)
	}
	return x
}

// Prod returns the product.
func Prod(x *Node, axes []int) *Node {
	x = countable(x)
	_, result := Reduced(x.Shape(), axes)
	if reducedLength(x, axes) == 0 { // 1 + the sum of nothing, which keeps x in the graph
		return Binary(kernel.Add, Sum(x, axes, false), graph.Scalar(x, 1))
	}
	if dtype.IsFloat(x.Dtype()) {
		return graph.Reshape(reduce(x, chosenAxes(x.Shape(), axes), func(r Reduction) graph.Op { return prodOp{r} }), result)
	}
	for axis, chosen := range chosenAxes(x.Shape(), axes) {
		if chosen {
			x = productAlong(x, axis)
		}
	}
	return graph.Reshape(x, result)
}

// prodOp multiplies floats along Axes.
type prodOp struct{ Reduction }

func (prodOp) Name() string { return "prod" }

func (op prodOp) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.Product(op.arguments(out, in)))
}

func (op prodOp) Grad(b graph.Backward) []*Node {
	return gradOfComposed(b, func(in []*Node) []*Node {
		return []*Node{productAlong(Reshape(in[0], op.outer, op.length, op.inner), 1)}
	})
}

// productAlong multiplies halves until one element is left. Its gradients divide by nothing, so zeros are no special case.
func productAlong(x *Node, axis int) *Node {
	n := x.Shape()[axis]
	if n == 1 {
		return x
	}
	parts := Split(x, axis, n/2, n/2, n%2)
	y := productAlong(Binary(kernel.Mul, parts[0], parts[1]), axis)
	if n%2 == 1 {
		return Binary(kernel.Mul, y, parts[2])
	}
	return y
}

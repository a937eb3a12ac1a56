package ops

import (
	"cmp"
	"math"
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// Attention is the settings of attention. It converts to attention.Mask, which explains them.
type Attention struct {
	Causal          bool
	Lengths         *Node
	Dropout         float64
	Key             *Node
	Starts, Offsets *Node
	AlignEnd        bool
	Window          int
	Visible, Bias   *Node
	Groups          int
	Scale           float64
}

// Apply has query [batch, queries, heads·depth] attend to key [batch, keys, groups·depth] and
// value [batch, keys, groups·valueDepth], and returns [batch, queries, heads·valueDepth].
func (a Attention) Apply(query, key, value *Node, heads int) *Node {
	Lift(&query, &key, &value)
	return a.apply(a.Geometry(query, key, value, heads), query, key, value)
}

// ApplyPacked is Apply for the three side by side in one array, which have the geometry g.
func (a Attention) ApplyPacked(g kernel.AttentionGeometry, packed *Node) *Node {
	return a.apply(g, packed, nil, nil)
}

func (a Attention) apply(g kernel.AttentionGeometry, query, key, value *Node) *Node {
	bias := a.bias(g, query)
	if bias != nil {
		g.BiasStrides = [4]int(BroadcastStrides(bias.Shape(), scoresShape(g)))
	}
	if g.Rate == 0 {
		a.Key = nil
	}
	return graph.Apply(AttentionOp{AttentionGeometry: g}, query, key, value, bias, a.Lengths, a.Starts, a.Offsets, a.Key)
}

func scoresShape(g kernel.AttentionGeometry) []int { return []int{g.Batch, g.Heads, g.Queries, g.Keys} }

// Sequences returns the sizes of x, which must be [batch, steps, width]. A negative width stands for any.
func Sequences(name string, x *Node, width int) (batch, steps, found int) {
	if x == nil {
		fail.With("%s is nil", name)
	}
	shape := graph.SpecOf(x).Shape
	switch {
	case width < 0 && len(shape) != 3:
		fail.Shape.With("%s has shape %v, want [batch steps width]", name, shape)
	case width >= 0 && (len(shape) != 3 || shape[2] != width):
		fail.Shape.With("%s has shape %v, want [batch steps %d]", name, shape, width)
	}
	return shape[0], shape[1], shape[2]
}

// RequireFloats fails unless x has elements of type float32 or float64.
func RequireFloats(x *Node) {
	if !dtype.IsFloat(x.Dtype()) {
		fail.Type.With("the operands have elements of type %v, want float32 or float64", x.Dtype())
	}
}

// HeadDepth returns the width of one of some heads.
func HeadDepth(width, heads int) int {
	if heads < 1 || width%heads != 0 {
		fail.Shape.With("width %d does not divide into %d heads", width, heads)
	}
	return width / heads
}

// GroupsOf returns the heads of the keys and values.
func (a Attention) GroupsOf(heads int) int {
	groups := cmp.Or(a.Groups, heads)
	if groups < 1 || heads%groups != 0 {
		fail.Shape.With("%d heads do not divide into %d groups", heads, groups)
	}
	return groups
}

// Geometry checks the settings and the operands.
func (a Attention) Geometry(query, key, value *Node, heads int) kernel.AttentionGeometry {
	batch, queries, width := Sequences("query", query, -1)
	depth, groups := HeadDepth(width, heads), a.GroupsOf(heads)
	keyBatch, keys, _ := Sequences("key", key, groups*depth)
	valueBatch, values, valueWidth := Sequences("value", value, -1)
	if keyBatch != batch || valueBatch != batch || values != keys {
		fail.Shape.With("query, key and value have shapes %v, %v and %v; all need one batch size, and the last two one length",
			graph.SpecOf(query).Shape, graph.SpecOf(key).Shape, graph.SpecOf(value).Shape)
	}
	if valueWidth%groups != 0 {
		fail.Shape.With("the value's width %d does not divide into %d heads", valueWidth, groups)
	}
	RequireFloats(query)
	return a.Settle(kernel.AttentionGeometry{Batch: batch, Heads: heads, Groups: groups, Queries: queries, Keys: keys,
		Depth: depth, ValueDepth: valueWidth / groups})
}

// Settle checks the settings, and adds them to a geometry that has its sizes.
func (a Attention) Settle(g kernel.AttentionGeometry) kernel.AttentionGeometry {
	CheckPerSequence("lengths", a.Lengths, g.Batch)
	CheckPerSequence("starts", a.Starts, g.Batch)
	CheckPerSequence("offsets", a.Offsets, g.Batch)
	CheckRate(a.Dropout)
	switch {
	case a.Window < 0:
		fail.With("the window is %d, want at least 1, or 0 for none", a.Window)
	case !(a.Scale >= 0) || math.IsInf(a.Scale, 0):
		fail.With("the scale is %v, want a positive number, or 0 for 1/√depth", a.Scale)
	case a.AlignEnd && a.Offsets != nil:
		fail.With("both AlignEnd and Offsets say where the queries stand; set only one")
	case a.Dropout > 0 && a.Key == nil:
		fail.With("dropout %v needs a Key", a.Dropout)
	}
	g.Scale = cmp.Or(a.Scale, 1/math.Sqrt(float64(max(g.Depth, 1))))
	g.Causal, g.Window, g.Rate = a.Causal, a.Window, a.Dropout
	if a.AlignEnd {
		g.Shift = g.Keys - g.Queries
	}
	if a.Dropout > 0 {
		g.Salt = SaltOf(a.Key)
	}
	return g
}

// bias returns Bias, in the type of like and with -Inf wherever Visible hides a key. It is nil without either.
func (a Attention) bias(g kernel.AttentionGeometry, like *Node) (bias *Node) {
	fitted := func(name string, n *Node) *Node {
		graph.Require(n)
		shape, want := graph.SpecOf(n).Shape, scoresShape(g)
		fits := len(shape) <= len(want)
		for i := 1; fits && i <= len(shape); i++ {
			fits = shape[len(shape)-i] == 1 || shape[len(shape)-i] == want[len(want)-i]
		}
		if !fits {
			fail.Shape.With("%s has shape %v, which does not broadcast to [batch heads queries keys], %v", name, shape, want)
		}
		return inGraph(like, n)[1]
	}
	if a.Bias != nil {
		if bias = fitted("the bias", a.Bias); !dtype.IsFloat(bias.Dtype()) {
			fail.Type.With("the bias is %v, want floats; a mask of bools or integers goes in Visible", graph.SpecOf(bias))
		}
		bias = Convert(bias, like.Dtype())
	}
	if a.Visible != nil {
		bias = Where(fitted("the mask", a.Visible), cmp.Or(bias, graph.Scalar(like, 0)), graph.Scalar(like, math.Inf(-1)))
	}
	return bias
}

// Weights returns the softmax [batch, heads, queries, keys] that Apply never holds, before any dropout.
func (a Attention) Weights(query, key *Node, heads int) *Node {
	Lift(&query, &key)
	g := a.Geometry(query, key, key, heads)
	zero, hidden := graph.Scalar(query, 0), graph.Scalar(query, math.Inf(-1))
	query = Permute(Reshape(query, g.Batch, g.Queries, g.Groups, heads/g.Groups, g.Depth), 0, 2, 3, 1, 4)
	key = Permute(Reshape(key, g.Batch, g.Keys, g.Groups, 1, g.Depth), 0, 2, 3, 4, 1)
	scores := Scale(Reshape(BatchMatMul(query, key), scoresShape(g)...), g.Scale)
	visible := a.Reached(g, query)
	if bias := a.bias(g, query); bias != nil {
		scores, visible = Binary(kernel.Add, scores, bias), Where(Compare(kernel.NotEqual, bias, hidden), visible, zero)
	}
	if g.Keys == 0 {
		return scores
	}
	seesAny := Unsqueeze(Any(visible, []int{-1}), -1)
	return Where(visible, Softmax(Where(visible, scores, Where(seesAny, hidden, zero)), -1, false), zero)
}

// Reached returns [batch, 1, queries, keys] in the type of like, with 1 where all settings but the bias show the key.
func (a Attention) Reached(g kernel.AttentionGeometry, like *Node) *Node {
	keys := counting(like, g.Keys)
	perSequence := func(indices *Node, otherwise int) *Node {
		if indices == nil {
			return Full(like.Graph(), tensor.Float64, float64(otherwise), []int{g.Batch, 1, 1, 1})
		}
		return Reshape(IndexSelect(counting(like, g.Keys+1), 0, indices), g.Batch, 1, 1, 1) // which checks their range
	}
	place := Binary(kernel.Add, Reshape(counting(like, g.Queries), g.Queries, 1), perSequence(a.Offsets, 0))
	moved := func(by int) *Node { return Binary(kernel.Add, place, graph.Scalar(place, float64(g.Shift+by))) }
	behind, ahead := g.Reach()
	from := Binary(kernel.Maximum, moved(-behind), perSequence(a.Starts, 0))
	to := Binary(kernel.Minimum, moved(ahead+1), perSequence(a.Lengths, g.Keys))
	return Convert(Binary(kernel.Mul, Compare(kernel.LessOrEqual, from, keys), Compare(kernel.Less, keys, to)), like.Dtype())
}

// counting adds 0 to n-1, as float64, to the graph of like.
func counting(like *Node, n int) *Node {
	return Arange(like.Graph(), tensor.Float64, 0, float64(n), 1)
}

// CheckPerSequence fails unless n is nil or [batch] indices.
func CheckPerSequence(name string, n *Node, batch int) {
	const mismatch = "the %s are %v, want integers of shape [%d]"
	switch got := graph.SpecOf(n); {
	case n == nil:
	case !dtype.IsIndex(got.Dtype):
		fail.Type.With(mismatch, name, got, batch)
	case !slices.Equal(got.Shape, []int{batch}):
		fail.Shape.With(mismatch, name, got, batch)
	}
}

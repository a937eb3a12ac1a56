package kernel

// AttentionGeometry is the sizes and settings of scaled dot-product attention. A head of the queries or
// the keys is Depth neighbouring elements of a row, and one of the values ValueDepth. Keys and values have
// Groups heads, each of which serves Heads/Groups neighbouring heads of the queries.
type AttentionGeometry struct {
	Batch, Heads, Groups, Queries, Keys, Depth, ValueDepth int

	Scale float64 // of the scores; positive
	// Query i stands at key i + Shift. With Causal it sees no later key, and with a
	// Window above 0 only the keys that are less than so many away.
	Shift, Window int
	Causal        bool
	// Cached says that K and V are [Batch, Groups, Keys, depth], and that a row of Q may have more columns.
	Cached bool
	// BiasStrides is the distances in the bias between sequences, heads, queries and keys; 0 where it is broadcast.
	BiasStrides [4]int

	Rate float64 // of dropout; above 0 it needs Key
	Salt uint64
}

// Attention is the arguments that the passes of scaled dot-product attention share. Each head computes
// Y = dropout(softmax(Scale·Q·Kᵀ + Bias))·V. No pass may take memory in proportion to Queries·Keys.
//
// Sequence b has the keys from Starts[b] to before Lengths[b]; the others have no effect, whatever they hold.
// Offsets[b] adds to Shift. Any of the three outside [0, Keys] is an *IndexError. A bias of -Inf hides its key,
// and a query that sees no key gives zeros. A finite key or value that is hidden changes no gradient, and
// neither does a finite query whose DY is zeros.
// The weight of query i on key j in head h is dropped as Dropout would drop element
// ((b·Heads + h)·Keys + j)·Queries + i.
type Attention struct {
	AttentionGeometry

	In                       QKV
	Lengths, Starts, Offsets Buffer // [Batch] indices, optional
	Bias                     Buffer // optional
	Key                      Buffer
	MayRound                 bool // see Rounder

	// These pass from forward to backward.
	Y Buffer // [Batch, Queries, Heads·ValueDepth]
	// Softmax is [Batch, Heads, 2, Queries]: the largest score of each query, which is scaled only if there
	// is a Bias, and the reciprocal of the sum of its exponentials. Both are 0 for a query that sees no key.
	// Forward writes it if it is present.
	Softmax Buffer
}

// QKV is queries [Batch, Queries, Heads·Depth], keys [Batch, Keys, Groups·Depth] and values
// [Batch, Keys, Groups·ValueDepth]. If K and V are absent, each row of Q holds all three side by side.
type QKV struct{ Q, K, V Buffer }

// Attend computes Y and Softmax.
type Attend struct{ Attention }

// AttendGrad computes the gradients of In, laid out as In is. It is not Cached.
type AttendGrad struct {
	Attention
	DY  Buffer
	DIn QKV
}

// AttendBiasGrad adds the gradient of Bias to DBias. The bias is not broadcast over the keys.
type AttendBiasGrad struct {
	Attention
	DY, DBias Buffer
}

// Elem implements Kernel.
func (k Attention) Elem() Dtype { return k.Y.Dtype }

// Widths returns the length of all heads of one position, for the queries, the keys and the values.
func (g AttentionGeometry) Widths() (q, k, v int) {
	return g.Heads * g.Depth, g.Groups * g.Depth, g.Groups * g.ValueDepth
}

// Reach returns how many keys before and after its own place a query sees.
func (g AttentionGeometry) Reach() (behind, ahead int) {
	behind = 2 * (g.Keys + g.Queries)
	if g.Window > 0 {
		behind = min(behind, g.Window-1)
	}
	if g.Causal {
		return behind, 0
	}
	return behind, behind
}

// BiasShape returns the shape of the bias, with 1 where it is broadcast.
func (g AttentionGeometry) BiasShape() [4]int {
	shape := [4]int{g.Batch, g.Heads, g.Queries, g.Keys}
	for axis, stride := range g.BiasStrides {
		if stride == 0 {
			shape[axis] = 1
		}
	}
	return shape
}

// Sharpness returns the factor of a score, as Softmax has it, in the exponent.
func (k Attention) Sharpness() float64 {
	if k.Bias.IsZero() {
		return k.Scale
	}
	return 1
}

// Headed is an operand of attention, with the distances between its sequences, heads and rows.
type Headed struct {
	Data                Buffer
	Sequence, Head, Row int
}

func sideBySide(data Buffer, rows, depth, width int) Headed {
	return Headed{data, rows * width, depth, width}
}

// Output returns the layout of Y or DY.
func (g AttentionGeometry) Output(y Buffer) Headed {
	return sideBySide(y, g.Queries, g.ValueDepth, g.Heads*g.ValueDepth)
}

// Apart returns the layouts of In or DIn.
func (g AttentionGeometry) Apart(x QKV) (q, k, v Headed) {
	qWidth, kWidth, vWidth := g.Widths()
	row := x.Q.Len / (g.Batch * g.Queries)
	q = sideBySide(x.Q, g.Queries, g.Depth, row)
	switch {
	case g.Cached:
		return q, Headed{x.K, g.Keys * kWidth, g.Keys * g.Depth, g.Depth},
			Headed{x.V, g.Keys * vWidth, g.Keys * g.ValueDepth, g.ValueDepth}
	case x.K.IsZero():
		return q, sideBySide(x.Q.Slice(qWidth, x.Q.Len), g.Keys, g.Depth, row),
			sideBySide(x.Q.Slice(qWidth+kWidth, x.Q.Len), g.Keys, g.ValueDepth, row)
	}
	return q, sideBySide(x.K, g.Keys, g.Depth, kWidth), sideBySide(x.V, g.Keys, g.ValueDepth, vWidth)
}

// Append writes new steps into a cache [Batch, Heads, capacity, Depth], and leaves the rest of that alone.
// Src is [Batch, Steps, any], with the heads side by side from column First. The first Counts[b] steps of
// sequence b go to the rows from Offsets[b] on, and Ends[b] is set to the row after them.
// The caller has checked that they fit.
type Append struct {
	Cache, Src                        Buffer
	Offsets, Counts, Ends             Buffer // [Batch] int32; without Counts every step is taken
	Batch, Steps, Heads, Depth, First int
}

// Elem implements Kernel.
func (k Append) Elem() Dtype { return k.Src.Dtype }

// Capacity returns the rows of each head in the cache.
func (k Append) Capacity() int { return k.Cache.Len / (k.Batch * k.Heads * k.Depth) }

// Rotate turns pairs of elements in the first Heads heads of each row [Width] of Src, and copies the rest.
// Pair i of a head is its elements i and Pairs + i, or 2i and 2i + 1 if Interleaved, and (a, b) becomes
// (a·cos - b·sin, b·cos + a·sin). The rows of Cos and Sin, [any, Pairs], repeat down those of Src. Dst may be Src.
type Rotate struct {
	Dst, Src, Cos, Sin         Buffer
	Width, Heads, Depth, Pairs int
	Interleaved                bool
	Back                       bool // negates Sin
}

// Elem implements Kernel.
func (k Rotate) Elem() Dtype { return k.Dst.Dtype }

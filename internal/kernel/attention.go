package kernel

import "math"

// Attention is the arguments that both passes of scaled dot-product attention share. Each head
// has Depth neighbouring elements of a row, and computes Y = dropout(softmax(Q·Kᵀ/√Depth))·V.
// Neither pass may take memory in proportion to Queries·Keys.
//
// Sequence b has the keys before Lengths[b]; the others are never read. A length outside
// [0, Keys] is an *IndexError, and a length of 0 gives zeros. With Causal, query i sees keys 0 to i.
// The weight of query i on key j in head h is dropped as Dropout would drop element
// ((b·Heads + h)·Keys + j)·Queries + i.
type Attention struct {
	Batch, Heads, Queries, Keys, Depth int
	Causal                             bool
	Rate                               float64 // of dropout; above 0 it needs Key
	Salt                               uint64

	In      QKV
	Lengths Buffer // [Batch] indices, optional
	Key     Buffer

	// These pass from forward to backward.
	Y Buffer // [Batch, Queries, Width]
	// Softmax is [Batch, Heads, 2, Queries]: the largest Q·Kᵀ of each query, and the reciprocal
	// of the sum of its exponentials. Both are 0 without keys. Forward writes it if it is present.
	Softmax Buffer
}

// QKV is queries [Batch, Queries, Width], and keys and values [Batch, Keys, Width].
// If K and V are absent, Q is [Batch, Queries, 3·Width] and holds all three side by side.
type QKV struct{ Q, K, V Buffer }

// Attend computes Y and Softmax.
type Attend struct{ Attention }

// AttendGrad computes the gradients of In, laid out as In is.
type AttendGrad struct {
	Attention
	DY  Buffer
	DIn QKV
}

// Width returns the length of all heads of one position.
func (k Attention) Width() int { return k.Heads * k.Depth }

// Scale returns the factor of the scores.
func (k Attention) Scale() float64 { return 1 / math.Sqrt(float64(k.Depth)) }

// Apart returns three buffers that each start at their first element, and the distance between rows.
func (x QKV) Apart(width int) (apart QKV, stride int) {
	if !x.K.IsZero() {
		return x, width
	}
	return QKV{x.Q, x.Q.Slice(width, x.Q.Len), x.Q.Slice(2*width, x.Q.Len)}, 3 * width
}

// Elem implements Kernel.
func (k Attention) Elem() Dtype { return k.Y.Dtype }

package kernel

// Cell is the arithmetic of one step of a recurrence. With x the step's input product and
// p = h·Weight + HiddenBias, each cut into one block of Hidden elements a gate:
//
//	TanhCell  h = tanh(x + p)
//	ReLUCell  h = max(x + p, 0)
//	LSTMCell  i, f, o = σ(x + p); g = tanh(x + p); c = f·c + i·g; h = o·tanh(c)
//	GRUCell   r, z = σ(x + p); n = tanh(x + r·p); h = n + z·(h - n)
//
// The blocks lie in the order i, f, g, o and r, z, n.
type Cell int

// The cells.
const (
	TanhCell Cell = iota
	ReLUCell
	LSTMCell
	GRUCell
)

// Gates returns the number of blocks.
func (c Cell) Gates() int { return [...]int{1, 1, 4, 3}[c] }

// Recurrence is the arguments that both passes over a batch of sequences share.
// Below, Width is Cell.Gates()·Hidden.
//
// Sequence b takes the steps before Lengths[b], from the last if Reverse is set. At its other
// steps, the padding, no input is read and the state stays as it is. A length outside
// [0, Steps] is an *IndexError.
type Recurrence struct {
	Cell                 Cell
	Steps, Batch, Hidden int
	Reverse              bool
	MayRound             bool   // see Rounder
	Weight               Buffer // [Hidden, Width]
	Lengths              Buffer // [Batch] indices, optional

	// These pass from forward to backward. Forward writes those that are present.
	Gates    Buffer // [Steps, Batch, Width]: the gates' values, unspecified in the padding
	Extra    Buffer // [Steps, Batch, Hidden]: likewise an LSTM's earlier c or a GRU's p of n; other cells have none
	Previous Buffer // [Steps, Batch, Hidden]: the h that each step starts from, 0 in the padding
}

// Recur runs the sequences. The input product of step t of sequence b is InputBias plus
// row t·Batch+b of X [Steps·Batch, Width] or, given Index, row Index[t, b] of X [any, Width].
// X and Weight may be bfloat16.
type Recur struct {
	Recurrence
	X, Index              Buffer
	InputBias, HiddenBias Buffer // [Width], each optional
	H0, C0                Buffer // [Batch, Hidden], each zero if absent
	Y                     Buffer // [Steps, Batch, Hidden]: h after each step, 0 in the padding
	H, C                  Buffer // [Batch, Hidden]: the last state; only an LSTM has C
}

// RecurGrad runs the sequences backwards, from the gradients of Y, H and C, each zero if absent.
// It reads Gates, Extra where the cell has it, and Previous for a GRU.
type RecurGrad struct {
	Recurrence
	DY, DH, DC Buffer
	DX         Buffer // [Steps, Batch, Width]: of the input products, 0 in the padding; may be Gates
	DProduct   Buffer // likewise of p; optional, and only for a GRU, since for other cells it is DX
	DH0, DC0   Buffer // each optional
}

// Width returns the length of all gates of one step of one sequence.
func (k Recurrence) Width() int { return k.Cell.Gates() * k.Hidden }

// Elem implements Kernel.
func (k Recurrence) Elem() Dtype { return k.Weight.Dtype }

// Elem implements Kernel.
func (k Recur) Elem() Dtype { return k.Y.Dtype }

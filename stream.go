package nn

import (
	"cmp"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
)

// Stream runs a model over a batch of sequences, a piece at a time, in evaluation mode. It holds what the
// layers remember: attention's keys and values, recurrent state, positions and each [State]. The outputs for
// a piece are those that the whole sequences so far would give at its steps.
//
// A stream belongs to its caller, and any number may run on one model at once. A run that fails leaves it as it was.
type Stream engine.Stream

// NewStream returns a stream that has read nothing.
func (m *Model) NewStream() *Stream { return (*Stream)((*engine.Model)(m).NewStream()) }

// NewStream is [Model.NewStream].
func (f *Frozen) NewStream() *Stream { return (*Model)(f).NewStream() }

func (st *Stream) core() *engine.Stream { return (*engine.Stream)(st) }

// Predict is [Model.Predict] for the next piece.
func (st *Stream) Predict(x Value) (_ *tensor.Dense, err error) {
	defer fail.Recover(&err)
	return onlyTensor(st.core().Run(engine.Piece{Inputs: []Value{x}}, array.Host))
}

// Run is [Model.Run] for the next piece.
func (st *Stream) Run(dst []Value, inputs ...Value) ([]Value, error) {
	return st.RunPadded(dst, nil, inputs...)
}

// RunPadded is Run for a piece of which only the first lengths[i] steps belong to sequence i; that may be none.
// The padding leaves no trace in the stream, and its outputs mean nothing. With nil lengths there is none.
func (st *Stream) RunPadded(dst []Value, lengths []int, inputs ...Value) (_ []Value, err error) {
	defer fail.Recover(&err)
	piece := engine.Piece{Dst: dst, Inputs: inputs, Lengths: lengths}
	return valuesOf(st.core().Run(piece, st.core().Model().Backend()), dst), nil
}

// Read is RunPadded without outputs, for a prompt. It skips the work that only they need.
func (st *Stream) Read(lengths []int, inputs ...Value) (err error) {
	defer fail.Recover(&err)
	st.core().Run(engine.Piece{Inputs: inputs, Lengths: lengths, Quiet: true}, array.Host)
	return nil
}

// Lengths returns how many steps of each sequence the stream has read. It is nil at the start.
func (st *Stream) Lengths() []int { return cmp.Or(st, new(Stream)).core().Lengths() }

// Reset makes the stream as new, for any batch size. It keeps its caches' memory for the next sequences.
func (st *Stream) Reset() { cmp.Or(st, new(Stream)).core().Reset() }

// Clone returns a copy that goes on from the same place, as after a prompt that several conversations share.
func (st *Stream) Clone() (_ *Stream, err error) {
	defer fail.Recover(&err)
	return (*Stream)(st.core().Clone()), nil
}

// Streaming reports whether the graph reads the next piece of a [Stream].
func (s *Scope) Streaming() bool { return s.core().Streaming() }

// Steps is for a layer that depends on where a [Stream] is, and whose input has so many sequences and steps.
// positions [batch, steps] is the number of each step within its sequence. lengths [batch] is the steps that
// are not padding, or nil if all are. Outside a stream both are nil.
func (s *Scope) Steps(batch, steps int) (positions, lengths *Node) {
	if !s.Streaming() {
		return nil, nil
	}
	piece := s.core().Steps(batch, steps)
	return piece.Positions(), piece.Lengths()
}

// Once returns the result of f. A [Stream] computes it in its first run and keeps it, and the layers within f
// read whole sequences. It is for an encoder, whose input stays the same while the decoder's goes on.
func (s *Scope) Once(f func() (*Node, error)) (_ *Node, err error) {
	defer fail.Locate(&err)
	if f == nil {
		fail.With("the function is nil")
	}
	return s.core().Once(func() *Node { return fail.Must(f()) }), nil
}

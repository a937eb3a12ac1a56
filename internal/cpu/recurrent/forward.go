package recurrent

import (
	"github.com/nn/nn/internal/cpu/gemm"
	"github.com/nn/nn/internal/kernel"
)

type forward[T kernel.Float] struct {
	schedule
	inputRow func(position int) int
	// weights is one matrix for all gates or, where the units are divided, one for each.
	weights []gemm.Matrix[T]

	x, inputBias, hiddenBias, h0, c0 matrix[T]
	y, h, c, gates, extra, previous  matrix[T]

	hidden        [2]matrix[T] // shared: a step reads one and writes the other
	product, cell matrix[T]    // each part's own
	spares        matrix[T]
}

// Forward runs k, given the length of each sequence and the row of k.X for each position
// of [Steps, Batch], both checked.
func Forward[T kernel.Float](k kernel.Recur, length, inputRow func(int) int) {
	var work workspace[T]
	defer work.release()
	hidden, width := k.Hidden, k.Width()
	f := &forward[T]{schedule: newSchedule[T](k.Recurrence, length), inputRow: inputRow,
		x: matrixOf[T](k.X, width), inputBias: matrixOf[T](k.InputBias, width), hiddenBias: matrixOf[T](k.HiddenBias, width),
		h0: matrixOf[T](k.H0, hidden), c0: matrixOf[T](k.C0, hidden),
		y: matrixOf[T](k.Y, hidden), h: matrixOf[T](k.H, hidden), c: matrixOf[T](k.C, hidden),
		gates: matrixOf[T](k.Gates, width), extra: matrixOf[T](k.Extra, hidden), previous: matrixOf[T](k.Previous, hidden),
		hidden: [2]matrix[T]{work.matrix(k.Batch, hidden), work.matrix(k.Batch, hidden)},
	}
	f.product, f.cell = work.matrix(f.ownRows(), width), work.matrix(f.ownRows(), hidden)
	if k.InputBias.IsZero() {
		f.inputBias = work.matrix(1, width)
		clear(f.inputBias.data)
	}
	columns := width
	if f.parts > 1 {
		columns = hidden
	}
	for from := 0; from < width; from += columns {
		f.weights = append(f.weights, work.weights(&k.Recurrence, gemm.Part{K: hidden, N: columns, First: from, Stride: width}))
	}
	f.spares = work.spares(&f.schedule, f.weights[0])
	f.run(1+k.Steps, func(phase int, b *block) {
		if phase == 0 {
			f.start(b)
		} else {
			f.step(phase-1, b)
		}
	})
}

// start puts the initial state wherever a sequence's first step, or its lack of one, will look for it.
func (f *forward[T]) start(b *block) {
	for i, s := range b.slots {
		h0, c0 := f.h0.at(s.sequence, b), f.c0.at(s.sequence, b)
		assign(f.hidden[0].at(b.first+i, b), h0)
		assign(f.hidden[1].at(b.first+i, b), h0)
		assign(f.cell.at(b.own+i, b), c0)
		assign(f.h.at(s.sequence, b), h0)
		assign(f.c.at(s.sequence, b), c0)
	}
}

func (f *forward[T]) step(n int, b *block) {
	t, before, after := f.time(n), f.hidden[n%2], f.hidden[(n+1)%2]
	active := b.active(t)
	f.multiply(n, active, b)
	var starts [longestRun]int
	for i, rows := 0, 0; i < active; i += rows {
		rows = b.run(i, active)
		at := t*f.Batch + b.slots[i].sequence
		for j := range rows {
			starts[j] = f.inputRow(at+j) * f.x.stride
		}
		r := forwardRows[T]{
			span: span{rows, b.units, f.Hidden}, starts: starts[:rows], table: f.x.from(0, b), bias: f.inputBias.from(0, b),
			product: f.product.below(b.own+i, b), previous: before.below(b.first+i, b),
			h: after.below(b.first+i, b), c: f.cell.below(b.own+i, b), gates: f.gates.below(at, b), extra: f.extra.below(at, b),
		}
		if r.gates.data == nil {
			r.gates = r.product
		}
		if r.extra.data == nil {
			r.extra = f.y.below(at, b) // overwritten below
		}
		r.apply(f.Cell)
		f.y.below(at, b).take(r.h, rows, b.units)
		f.previous.below(at, b).take(r.previous, rows, b.units)
	}
	for i := active - 1; i >= 0 && (n == f.Steps-1 || !f.Reverse && t == b.slots[i].length-1); i-- {
		copy(f.h.at(b.slots[i].sequence, b), after.at(b.first+i, b))
		copy(f.c.at(b.slots[i].sequence, b), f.cell.at(b.own+i, b))
	}
	for _, s := range b.slots[active:] {
		clear(f.y.at(t*f.Batch+s.sequence, b))
		clear(f.previous.at(t*f.Batch+s.sequence, b))
	}
}

// multiply computes the block's share of h·Weight + HiddenBias for its first rows.
func (f *forward[T]) multiply(n, rows int, b *block) {
	h := f.hidden[n%2]
	p := gemm.Product[T]{M: rows, N: b.units * f.Cell.Gates() / len(f.weights), K: f.Hidden,
		A: gemm.Rows(h.data[b.first*h.stride:], h.stride), CStride: f.product.stride, MayRound: f.MayRound}
	for gate := range f.weights {
		if n%2 == 1 { // start with the weights that are still in the cache
			gate = len(f.weights) - 1 - gate
		}
		p.B, p.C = f.weights[gate].From(0, b.unit), f.product.from(b.own, b)[gate*f.Hidden:]
		if bias := f.hiddenBias.from(0, b); bias != nil {
			p.Bias = bias[gate*f.Hidden:][:p.N]
		}
		p.RunSerialIn(f.spares.of(b))
	}
}

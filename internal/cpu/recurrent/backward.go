package recurrent

import (
	"github.com/nn/nn/internal/cpu/gemm"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/kernel"
)

type backward[T kernel.Float] struct {
	schedule
	weight gemm.Matrix[T] // transposed

	gates, extra, previous, dy, dhLast, dcLast matrix[T]
	dx, dProduct, dh0, dc0                     matrix[T]

	spares matrix[T]
	dh, dc matrix[T]    // each part's own
	dp     [2]matrix[T] // shared: a step writes one, and the step before it reads that
}

// Backward runs k, given the checked length of each sequence.
func Backward[T kernel.Float](k kernel.RecurGrad, length func(int) int) {
	var work workspace[T]
	defer work.release()
	hidden, width := k.Hidden, k.Width()
	g := &backward[T]{schedule: newSchedule[T](k.Recurrence, length),
		weight: work.weights(&k.Recurrence, gemm.Part{K: width, N: hidden, Stride: width, Layout: gemm.Transposed}),
		gates:  matrixOf[T](k.Gates, width), extra: matrixOf[T](k.Extra, hidden), previous: matrixOf[T](k.Previous, hidden),
		dy: matrixOf[T](k.DY, hidden), dhLast: matrixOf[T](k.DH, hidden), dcLast: matrixOf[T](k.DC, hidden),
		dx: matrixOf[T](k.DX, width), dProduct: matrixOf[T](k.DProduct, width),
		dh0: matrixOf[T](k.DH0, hidden), dc0: matrixOf[T](k.DC0, hidden),
	}
	g.dh, g.dc = work.matrix(g.ownRows(), hidden), work.matrix(g.ownRows(), hidden)
	g.dp[0] = work.matrix(k.Batch, width)
	if g.dp[1] = g.dp[0]; g.parts > 1 { // a single part has read it all before it writes
		g.dp[1] = work.matrix(k.Batch, width)
	}
	if k.DY.IsZero() {
		g.dy = matrix[T]{work.take(hidden), 0}
		clear(g.dy.data)
	}
	g.spares = work.spares(&g.schedule, g.weight)
	g.run(k.Steps+1, g.phase)
}

// phase brings dh through the product of step n+1 and the gates of step n, from the last step down.
func (g *backward[T]) phase(phase int, b *block) {
	n := g.Steps - 1 - phase
	if phase == 0 {
		g.start(b)
	} else if n >= 0 || len(g.dh0.data) > 0 {
		dp := g.dp[(n+1)%2]
		gemm.Product[T]{M: b.active(g.time(n + 1)), N: b.units, K: g.Width(),
			A: gemm.Rows(dp.data[b.first*dp.stride:], dp.stride), B: g.weight.From(0, b.unit),
			C: g.dh.from(b.own, b), CStride: g.dh.stride, Accumulate: true, MayRound: g.MayRound}.RunSerialIn(g.spares.of(b))
	}
	if n >= 0 {
		g.step(n, b)
	} else {
		g.finish(b)
	}
}

func (g *backward[T]) start(b *block) {
	for i, s := range b.slots {
		assign(g.dh.at(b.own+i, b), g.dhLast.at(s.sequence, b))
		assign(g.dc.at(b.own+i, b), g.dcLast.at(s.sequence, b))
	}
}

func (g *backward[T]) step(n int, b *block) {
	t := g.time(n)
	active := b.active(t)
	for i, rows := 0, 0; i < active; i += rows {
		rows = b.run(i, active)
		at := t*g.Batch + b.slots[i].sequence
		r := backwardRows[T]{
			span:  span{rows, b.units, g.Hidden},
			gates: g.gates.below(at, b), extra: g.extra.below(at, b), previous: g.previous.below(at, b), dy: g.dy.below(at, b),
			dh: g.dh.below(b.own+i, b), dc: g.dc.below(b.own+i, b), dx: g.dx.below(at, b), dp: g.dp[n%2].below(b.first+i, b),
		}
		r.apply(g.Cell)
		for from := 0; len(g.dProduct.data) > 0 && from < g.Width(); from += g.Hidden {
			vec.CopyRows(g.dProduct.from(at, b)[from:], g.dProduct.stride, r.dp.data[from:], r.dp.stride, rows, b.units)
		}
	}
	for _, s := range b.slots[active:] {
		g.clearGates(g.dx.from(t*g.Batch+s.sequence, b), b)
		g.clearGates(g.dProduct.from(t*g.Batch+s.sequence, b), b)
	}
}

// clearGates clears the block's units of each gate in a row that may be absent.
func (g *backward[T]) clearGates(row []T, b *block) {
	for from := 0; row != nil && from < g.Width(); from += g.Hidden {
		clear(row[from:][:b.units])
	}
}

func (g *backward[T]) finish(b *block) {
	for i, s := range b.slots {
		copy(g.dh0.at(s.sequence, b), g.dh.at(b.own+i, b))
		copy(g.dc0.at(s.sequence, b), g.dc.at(b.own+i, b))
	}
}

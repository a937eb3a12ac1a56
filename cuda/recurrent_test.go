//go:build gpu

package cuda

import (
	"math"
	"math/rand/v2"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/cpu"
	"github.com/nn/nn/internal/kernel"
)

var cells = []kernel.Cell{kernel.TanhCell, kernel.ReLUCell, kernel.LSTMCell, kernel.GRUCell}

// randomRecur has each optional argument half of the time.
func randomRecur(r *rand.Rand, dt kernel.Dtype, cell kernel.Cell, steps, batch, hidden int) kernel.Recur {
	k := kernel.Recur{Recurrence: kernel.Recurrence{Cell: cell, Steps: steps, Batch: batch, Hidden: hidden, Reverse: r.IntN(2) == 0}}
	width, rows := k.Width(), steps*batch
	k.Weight = generated(dt, hidden*width, func() float64 { return r.NormFloat64() / math.Sqrt(float64(2*hidden)) })
	k.Lengths = maybe(r, randomIndices(r, tensor.Int32, batch, steps+1))
	if k.Index = maybe(r, randomIndices(r, tensor.Uint16, rows, 7)); !k.Index.IsZero() {
		rows = 7
	}
	k.X, k.InputBias, k.HiddenBias = random(r, dt, rows*width), maybe(r, random(r, dt, width)), maybe(r, random(r, dt, width))
	k.H0, k.H = maybe(r, random(r, dt, batch*hidden)), blank(dt, batch*hidden)
	k.Y, k.Previous, k.Gates = blank(dt, steps*batch*hidden), blank(dt, steps*batch*hidden), blank(dt, steps*batch*width)
	if cell.Gates() > 1 {
		k.Extra = blank(dt, k.Y.Len)
	}
	if cell == kernel.LSTMCell {
		k.C0, k.C = maybe(r, random(r, dt, k.H.Len)), blank(dt, k.H.Len)
	}
	return k
}

func maybe(r *rand.Rand, b kernel.Buffer) kernel.Buffer {
	return []kernel.Buffer{b, {}}[r.IntN(2)]
}

// randomRecurGrad goes back over a forward pass that has run, and overwrites its gates.
func randomRecurGrad(r *rand.Rand, k kernel.Recur) kernel.RecurGrad {
	dt := k.Elem()
	g := kernel.RecurGrad{Recurrence: k.Recurrence, DX: k.Gates,
		DY: maybe(r, random(r, dt, k.Y.Len)), DH: random(r, dt, k.H.Len), DH0: maybe(r, blank(dt, k.H.Len))}
	switch k.Cell {
	case kernel.LSTMCell:
		g.DC, g.DC0 = maybe(r, random(r, dt, k.H.Len)), blank(dt, k.H.Len)
	case kernel.GRUCell:
		g.DProduct = maybe(r, blank(dt, k.Gates.Len))
	default:
	}
	return g
}

// bothPassesMatch runs with the residence that choose returns.
func bothPassesMatch(t *testing.T, r *rand.Rand, k kernel.Recur, c comparison, choose func(*queue, kernel.Recurrence) residence) {
	t.Helper()
	matchesCPUWith(t, c, k, func(q *queue, k kernel.Recur) { q.recur(k, choose(q, k.Recurrence)) })
	matchesCPUWith(t, c, randomRecurGrad(r, k), func(q *queue, k kernel.RecurGrad) { q.recurGrad(k, choose(q, k.Recurrence)) })
	k.Gates, k.Extra, k.Previous = kernel.Buffer{}, kernel.Buffer{}, kernel.Buffer{}
	matchesCPUWith(t, c, k, func(q *queue, k kernel.Recur) { q.recur(k, choose(q, k.Recurrence)) })
}

func TestRecurrence(t *testing.T) {
	shapes := [][3]int{{1, 1, 1}, {5, 5, 5}, {3, 2, 141}, {2, 70, 20}}
	if onHardware() {
		shapes = append(shapes, [][3]int{{64, 32, 256}, {35, 64, 512}, {200, 1, 300}, {9, 67, 129}, {3, 9, 1500}, {4, 700, 100}}...)
	}
	forFloats(t, func(t *testing.T, dt kernel.Dtype, r *rand.Rand) {
		for _, cell := range cells {
			for _, s := range shapes {
				var c comparison
				if dt == tensor.Float32 && s[1]*s[2]*s[2]*cell.Gates() > maxOwnProduct {
					c.tolerance = 5e-3 // cuBLAS may round to TF32
				}
				bothPassesMatch(t, r, randomRecur(r, dt, cell, s[0], s[1], s[2]), c, (*queue).residenceFor)
			}
		}
	})
}

// TestEveryWayToRecur does not leave the choice to the shape.
func TestEveryWayToRecur(t *testing.T) {
	const steps, batch, hidden, depth = 4, 7, 27, 32
	forFloats(t, func(t *testing.T, dt kernel.Dtype, r *rand.Rand) {
		for _, cell := range cells {
			for _, plan := range []residence{{}, {1, 4, depth}, {2, 2, depth}, {2, 3, depth}, {1, 1, depth}, {4, 4, depth}} {
				bothPassesMatch(t, r, randomRecur(r, dt, cell, steps, batch, hidden), comparison{},
					func(*queue, kernel.Recurrence) residence { return plan })
			}
		}
	})
}

func TestRecurrenceChecksIndices(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, bad := range []struct{ lengths, index []float64 }{
		{[]float64{2, 3}, []float64{0, 1, 2, 3}},
		{[]float64{-1, 2}, []float64{0, 1, 2, 3}},
		{[]float64{2, 2}, []float64{0, 4, -1, 3}},
	} {
		k := randomRecur(r, tensor.Float32, kernel.GRUCell, 2, 2, 3)
		k.X, k.Lengths, k.Index = random(r, tensor.Float32, 4*k.Width()), numbers(tensor.Int, bad.lengths...), numbers(tensor.Int, bad.index...)
		if kernel.Run(cpu.Backend, k) == nil {
			t.Fatalf("the CPU accepts %v", bad)
		}
		matchesCPU(t, k)
	}
}

func TestCommonSizesStayOnAnH100sChip(t *testing.T) {
	q := &queue{gpu: &gpu{processors: 132, maxSharedBytes: 227 << 10, cooperative: true}}
	for _, s := range [][2]int{{1, 256}, {32, 256}, {64, 512}, {256, 256}, {32, 1024}} {
		k := kernel.Recurrence{Cell: kernel.LSTMCell, Steps: 50, Batch: s[0], Hidden: s[1], Weight: blank(tensor.Float32, 1)}
		plan := q.residenceFor(k)
		if plan == (residence{}) {
			t.Fatalf("batch %d, hidden %d has no residence", s[0], s[1])
		}
		if blocks := plan.grid(k).blocks; blocks[0]*blocks[1] > q.processors {
			t.Errorf("batch %d, hidden %d: %v blocks cannot run together", s[0], s[1], blocks)
		}
	}
}

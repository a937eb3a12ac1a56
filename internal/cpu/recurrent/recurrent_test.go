package recurrent

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/kernel"
)

// bothPasses returns the outputs and gradients for inputs that depend only on g.
func bothPasses[T kernel.Float](g kernel.Recurrence) (results []T, s schedule) {
	r := rand.New(rand.NewPCG(1, 2))
	random := func(n int, scale float64) kernel.Buffer {
		values := make([]T, n)
		for i := range values {
			values[i] = T(float32(scale * r.NormFloat64()))
		}
		return kernel.HostBuffer(values)
	}
	blank := func(n int) kernel.Buffer { return kernel.HostBuffer(slices.Repeat([]T{T(math.NaN())}, n)) }
	lengths := make([]int, g.Batch)
	for i := range lengths {
		lengths[i] = g.Steps - i*5%(g.Steps+1)
	}
	length := func(i int) int { return lengths[i] }
	state, width := g.Batch*g.Hidden, g.Width()
	g.Weight, g.Lengths = random(g.Hidden*width, 1/math.Sqrt(float64(2*g.Hidden))), kernel.HostBuffer(lengths)
	g.Gates, g.Extra, g.Previous = blank(g.Steps*g.Batch*width), blank(g.Steps*state), blank(g.Steps*state)

	f := kernel.Recur{Recurrence: g, X: random(g.Gates.Len, 1), InputBias: random(width, 1), HiddenBias: random(width, 1),
		H0: random(state, 1), C0: random(state, 1), Y: blank(g.Steps * state), H: blank(state), C: blank(state)}
	Forward[T](f, length, func(i int) int { return i })
	b := kernel.RecurGrad{Recurrence: g, DY: random(f.Y.Len, 1), DH: random(state, 1), DC: random(state, 1),
		DX: g.Gates, DProduct: blank(g.Gates.Len), DH0: blank(state), DC0: blank(state)}
	Backward[T](b, length)
	for _, out := range []kernel.Buffer{f.Y, f.H, f.C, g.Previous, b.DX, b.DProduct, b.DH0, b.DC0} {
		results = append(results, kernel.Elems[T](out)...)
	}
	return results, newSchedule[T](g, length)
}

func wantClose[T kernel.Float](t *testing.T, what string, got []T, want []float64, tolerance float64) {
	t.Helper()
	for i, w := range want {
		if near := math.Abs(float64(got[i])-w) <= tolerance*max(1, math.Abs(w)); !near {
			t.Fatalf("%s: element %d is %v, want %v", what, i, got[i], w)
		}
	}
}

func TestGatesAroundEachUnrolling(t *testing.T) {
	for cell := kernel.TanhCell; cell <= kernel.GRUCell; cell++ {
		for _, hidden := range []int{1, 8, 15, 16, 48, 71} {
			g := kernel.Recurrence{Cell: cell, Steps: 2, Batch: 2, Hidden: hidden}
			var want []float64
			isa.Portably(func() { want, _ = bothPasses[float64](g) })
			for path := range isa.Paths {
				wantAgreement(t, path, g, want)
			}
		}
	}
}

func wantAgreement(t *testing.T, path string, g kernel.Recurrence, want []float64) schedule {
	t.Helper()
	what := fmt.Sprintf("%s, cell %d, size %v", path, g.Cell, []int{g.Steps, g.Batch, g.Hidden})
	double, s := bothPasses[float64](g)
	wantClose(t, what, double, want, 1e-12)
	single, _ := bothPasses[float32](g)
	wantClose(t, what, single, want, 2e-5)
	return s
}

// Package rnn checks small sizes, which stay on one core, against the equations.
func TestEverySchedulePathAndTypeAgree(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	seen := map[[2]bool]bool{}
	for cell := kernel.TanhCell; cell <= kernel.GRUCell; cell++ {
		for i, size := range [][3]int{{2, 3, 5}, {6, 1, 203}, {4, 2, 150}, {5, 11, 61}, {3, 25, 117}} {
			g := kernel.Recurrence{Cell: cell, Steps: size[0], Batch: size[1], Hidden: size[2], Reverse: (i+int(cell))%2 == 0}
			var want []float64
			runtime.GOMAXPROCS(1)
			isa.Portably(func() { want, _ = bothPasses[float64](g) })
			for path := range isa.Paths {
				runtime.GOMAXPROCS(5)
				s := wantAgreement(t, path, g, want)
				seen[[2]bool{s.groups > 1, s.parts > 1}] = true
			}
		}
	}
	if len(seen) != 4 {
		t.Errorf("the sizes divide the batch and the units only in the ways %v", seen)
	}
}

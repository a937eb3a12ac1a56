//go:build gpu

package cuda

import (
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/kernel"
)

func TestAGateOpensOnlyForASoundReport(t *testing.T) {
	for _, dt := range floats {
		g := ownGPU(t)
		l := must(g.NewLane()).(*ownedLane)
		report, index := must(g.Alloc(dt, 300)), must(g.Alloc(tensor.Int, 1))
		w, slope, want := uploaded(g, numbers(dt, 0)), uploaded(g, numbers(dt, -1)), 0.0
		for _, c := range []struct {
			first, last, limit, index float64
			opens                     bool
		}{
			{-5, 2, inf, 0, true}, {nan, 2, inf, 0, false}, {1, inf, inf, 0, false}, {-inf, 2, inf, 0, false},
			{1e101, 2, inf, 0, false}, {50, 2, 3, 0, true}, {50, 2, 2.5, 0, false}, {1, 2, inf, 7, false}, {1, 2, inf, 0, true},
		} {
			values := make([]float64, report.Len)
			values[0], values[298], values[299] = c.first, 1, c.last
			check(t, g.Upload(report, numbers(dt, values...)))
			check(t, g.Upload(index, numbers(tensor.Int, c.index)))
			gate := &kernel.Gate{Limited: 2, Limit: c.limit, Queue: func(word kernel.Buffer) error {
				if onStandIn() && l.flag.Load() != 0 {
					t.Error("the host has waited for the job")
				}
				return kernel.Run(g.main.backend, kernel.SolverStep{Coefficients: kernel.Coefficients{Rate: 1, Shrink: 1},
					Slots: []kernel.Slot{{W: w, G: slope}}, Gate: word})
			}}
			err := l.Run(kernel.Job{ID: 1, Buffers: []kernel.Buffer{report, index}, Report: report, Host: blank(dt, report.Len), Gate: gate,
				Head: func(b *kernel.Backend) error { return kernel.Run(b, kernel.CheckIndex{Index: index, Limit: 1}) }})
			if c.opens {
				want++
			}
			if got := floatsOf(downloaded(g, w))[0]; gate.Opened != c.opens || got != want || (err != nil) != (c.index != 0) {
				t.Fatalf("%v %+v: opened is %v and the weight %v, want %v; error %v", dt, c, gate.Opened, got, want, err)
			}
		}
	}
}

package dist

import (
	"fmt"
	"slices"
	"testing"

	"github.com/nn/nn/cuda"
	"github.com/nn/nn/internal/testkit/optest"
)

func TestSum(t *testing.T) {
	onRanks(t, func(t *testing.T, g *Group) {
		n := float64(g.Size())
		if got, want := optest.Must(g.Sum(1, float64(g.Rank()))), []float64{n, n * (n - 1) / 2}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
		_, err := g.Sum(make([]float64, g.Rank())...)
		optest.WantError(t, err, "values, but rank")
	})
}

func TestRanksShareTheirMachines(t *testing.T) {
	all, low, high := []int{0, 1, 2, 3, 4, 5}, []int{0, 1, 2}, []int{3, 4, 5}
	for _, c := range []struct {
		places          [3]place
		locals, threads [3]int
	}{
		{[3]place{{0, all, 6}, {0, all, 6}, {0, all, 6}}, [3]int{0, 1, 2}, [3]int{2, 2, 2}},
		{[3]place{{0, all, 6}, {1, all, 6}, {0, all, 6}}, [3]int{0, 0, 1}, [3]int{3, 6, 3}},
		{[3]place{{0, low, 3}, {0, high, 3}, {0, low, 3}}, [3]int{0, 1, 2}, [3]int{1, 3, 1}},
		{[3]place{{0, all, 4}, {0, all, 4}, {2, all, 4}}, [3]int{0, 1, 0}, [3]int{2, 2, 4}},
		{[3]place{{0, low[:1], 2}, {0, low[:1], 2}, {0, high[:1], 2}}, [3]int{0, 1, 2}, [3]int{1, 1, 1}},
	} {
		inProcess(t, 3, func(t *testing.T, g *Group, _ *wire) {
			placed, threads := join(g.all(), c.places[g.Rank()])
			if placed.LocalRank() != c.locals[g.Rank()] || threads != c.threads[g.Rank()] {
				t.Errorf("among %v it has local rank %d and %d threads", c.places, placed.LocalRank(), threads)
			}
		})
	}
}

func TestTheGPUFollowsTheLocalRank(t *testing.T) {
	onRanks(t, func(t *testing.T, g *Group) {
		if cuda.Count() == 0 {
			_, err := g.GPU()
			optest.WantError(t, err, "cannot open cuda:0")
		} else if got, want := deviceOf(t, g).String(), fmt.Sprint("cuda:", g.Rank()%cuda.Count()); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	})
}

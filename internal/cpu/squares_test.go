package cpu

import (
	"math"
	"runtime"
	"slices"
	"testing"

	"github.com/nn/nn/internal/kernel"
)

func TestSumSquaresIsTheSameOnAnyNumberOfWorkers(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, lengths := range [][]int{{1}, {100_001}, {3, 1024, 1025, 1_200_000, 7}} {
		var arrays []kernel.Buffer
		want := make([]float64, len(lengths))
		for i, n := range lengths {
			x := make([]float32, n)
			for j := range x {
				x[j] = float32(math.Sin(float64(i + j + 1)))
				want[i] += float64(x[j]) * float64(x[j])
			}
			arrays = append(arrays, kernel.HostBuffer(x))
		}
		on := func(workers int) []float32 {
			runtime.GOMAXPROCS(workers)
			got := make([]float32, len(lengths))
			if err := kernel.Run(Backend, kernel.SumSquares{Dst: kernel.HostBuffer(got), X: arrays}); err != nil {
				t.Fatal(err)
			}
			return got
		}
		near := func(got float32, want float64) bool { return math.Abs(float64(got)-want) < 1e-6*want }
		if one, three := on(1), on(3); !slices.Equal(one, three) || !slices.EqualFunc(one, want, near) {
			t.Fatalf("lengths %v give %v and %v, want %v", lengths, one, three, want)
		}
	}
}

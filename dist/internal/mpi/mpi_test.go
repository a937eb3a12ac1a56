//go:build mpi

package mpi

import (
	"math"
	"os"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/nn/nn/internal/kernel"
)

func TestSums(t *testing.T) {
	if os.Getenv("OMPI_COMM_WORLD_SIZE") == "" {
		t.Skip("scripts/test-mpi runs it under mpirun")
	}
	check := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	w, err := Open()
	check(err)
	var arrays [][]float64
	for n := 1; n < 100; n++ { // more than can be pending, and some shorter than there are ranks
		arrays = append(arrays, make([]float64, n))
		for i := range n {
			arrays[n-1][i] = float64(i<<w.Size + 1<<w.Rank)
		}
		check(w.StartSum(kernel.HostBuffer(arrays[n-1])))
	}
	check(w.Wait())
	for _, sums := range arrays {
		for i, got := range sums {
			if want := float64(w.Size*i<<w.Size + 1<<w.Size - 1); got != want {
				t.Fatalf("sum %d of %d is %v, want %v", i, len(sums), got, want)
			}
		}
	}

	// This one must arrive without any further call.
	floats := make([]float32, 1<<20)
	floats[len(floats)-1] = 1
	check(w.StartSum(kernel.HostBuffer(floats)))
	last := (*uint32)(unsafe.Pointer(&floats[len(floats)-1]))
	for waits := 0; math.Float32frombits(atomic.LoadUint32(last)) != float32(w.Size); waits++ {
		if time.Sleep(time.Millisecond); waits == 60_000 {
			t.Fatal("the sum has not arrived")
		}
	}
	check(w.Wait())
	check(w.Close(true))
}

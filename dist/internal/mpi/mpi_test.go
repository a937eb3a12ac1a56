//go:build mpi

package mpi

import (
	"bytes"
	"log"
	"math"
	"os"
	"os/signal"
	"runtime/debug"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/nn/nn/internal/kernel"
)

var world *World

func TestMain(m *testing.M) {
	if os.Getenv("OMPI_COMM_WORLD_SIZE") == "" {
		return // scripts/test-mpi runs these under mpirun, with the mock network in testdata
	}
	var err error
	if world, err = Open(); err != nil {
		log.Fatal(err)
	}
	code := m.Run()
	debug.FreeOSMemory() // the mock then fails the end of MPI, if it was given memory that has gone
	if err := world.Close(true); err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

func noError(t *testing.T, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

func TestGoKeepsItsSignals(t *testing.T) {
	hungUp := make(chan os.Signal, 1)
	signal.Notify(hungUp, syscall.SIGHUP)
	defer signal.Stop(hungUp)
	noError(t, syscall.Kill(os.Getpid(), syscall.SIGHUP))
	<-hungUp
}

func TestShortLivedBuffers(t *testing.T) {
	w := world
	for _, n := range []int{0, 1, 100 << 10, maxBroadcastBytes + 5} {
		data := bytes.Repeat([]byte{byte(7 + w.Rank)}, n)
		if noError(t, w.Broadcast(data)); bytes.Count(data, []byte{7}) != n {
			t.Fatalf("a broadcast of %d bytes has not all arrived", n)
		}
		var sizes []int
		var want []byte
		for rank := range w.Size {
			sizes = append(sizes, n/8*rank)
			want = append(want, bytes.Repeat([]byte{byte(rank)}, sizes[rank])...)
		}
		all := make([]byte, len(want))
		if noError(t, w.Gather(all, sizes, bytes.Repeat([]byte{byte(w.Rank)}, sizes[w.Rank]))); !bytes.Equal(all, want) {
			t.Fatalf("a gather of %v bytes differs", sizes)
		}
	}
}

func TestSums(t *testing.T) {
	w := world
	var arrays [][]float64
	for n := 1; n < 100; n++ { // more than can be pending, and some shorter than there are ranks
		arrays = append(arrays, make([]float64, n))
		for i := range n {
			arrays[n-1][i] = float64(i<<w.Size + 1<<w.Rank)
		}
		noError(t, w.StartSum(kernel.HostBuffer(arrays[n-1])))
	}
	noError(t, w.Wait())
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
	noError(t, w.StartSum(kernel.HostBuffer(floats)))
	last := (*uint32)(unsafe.Pointer(&floats[len(floats)-1]))
	for waits := 0; math.Float32frombits(atomic.LoadUint32(last)) != float32(w.Size); waits++ {
		if time.Sleep(time.Millisecond); waits == 60_000 {
			t.Fatal("the sum has not arrived")
		}
	}
	noError(t, w.Wait())
}

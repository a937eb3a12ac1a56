//go:build mpi

// Package mpi is the ranks.Transport on Open MPI.
package mpi

// #cgo pkg-config: ompi-c
// #include "world.h"
import "C"

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/nn/nn/internal/kernel"
)

// MaxBytes is the most that one call takes, as MPI counts in ints. Tests lower it.
var MaxBytes = 1 << 30

// maxBroadcastBytes bounds the copy that MPI is given.
const maxBroadcastBytes = 8 << 20

// World is this process among all those of the job.
type World struct {
	Rank, Size int
	Machine    int // the first rank that shares memory with this one

	finalized chan error
	lent      map[unsafe.Pointer]bool // the buffers in held
}

var (
	opened atomic.Bool
	// held keeps every buffer of a sum until MPI has ended, since a network card may remember its pages.
	held runtime.Pinner
)

// Open starts MPI, which a process can do only once.
func Open() (*World, error) {
	if opened.Swap(true) {
		return nil, errors.New("a process can open only one group, once")
	}
	w, started := &World{finalized: make(chan error, 1), lent: map[unsafe.Pointer]bool{}}, make(chan error)
	go func() {
		runtime.LockOSThread() // the thread that starts MPI must be the one to end it
		var rank, size, machine C.int
		err := check("starting", C.world_open(&rank, &size, &machine))
		w.Rank, w.Size, w.Machine = int(rank), int(size), int(machine)
		if started <- err; err == nil {
			w.finalized <- check("ending", C.world_serve())
		}
	}()
	return w, <-started
}

func check(doing string, code C.int) error {
	if code == C.MPI_SUCCESS {
		return nil
	}
	var text [C.MPI_MAX_ERROR_STRING]C.char
	var length C.int
	C.MPI_Error_string(code, &text[0], &length)
	return fmt.Errorf("MPI failed in %s: %s", doing, C.GoStringN(&text[0], length))
}

func address(b []byte) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(b)) }

// Gather implements ranks.Transport.
func (w *World) Gather(all []byte, sizes []int, mine []byte) error {
	if len(all) > math.MaxInt32 {
		return fmt.Errorf("the ranks have %d bytes of metrics, rows or state to gather; the limit is %d", len(all), math.MaxInt32)
	}
	counts, starts := make([]C.int, w.Size), make([]C.int, w.Size+1)
	for rank, n := range sizes {
		counts[rank], starts[rank+1] = C.int(n), starts[rank]+C.int(n)
	}
	return check("a gather", C.world_gather(address(all), &counts[0], &starts[0], address(mine)))
}

// Broadcast implements ranks.Transport.
func (w *World) Broadcast(data []byte) error {
	for part := range slices.Chunk(data, min(MaxBytes, maxBroadcastBytes)) {
		if err := check("a broadcast", C.world_broadcast(address(part), C.int(len(part)))); err != nil {
			return err
		}
	}
	return nil
}

// StartSum implements ranks.Transport.
func (w *World) StartSum(floats kernel.Buffer) error {
	if !w.lent[floats.Host] {
		held.Pin(floats.Host)
		w.lent[floats.Host] = true
	}
	width := int(floats.Dtype.Size())
	for part := range slices.Chunk(floats.Bytes(), MaxBytes) {
		if err := check("a sum", C.world_start_sum(address(part), C.int(len(part)/width), C.int(width))); err != nil {
			return err
		}
	}
	return nil
}

// Wait implements ranks.Transport.
func (w *World) Wait() error { return check("a sum", C.world_wait()) }

// Close implements ranks.Transport. The launcher ends a job once a process exits without having
// ended MPI, and by then that process has had the time to print its error.
func (w *World) Close(together bool) error {
	if !together {
		return nil
	}
	C.world_stop()
	err := <-w.finalized
	if err == nil {
		held.Unpin()
		clear(w.lent)
	}
	return err
}

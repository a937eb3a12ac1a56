//go:build gpu

package cuda

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"runtime"
	"weak"

	"gorgonia.org/cu"

	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

// heap caches the driver's allocations, which are slow to make and to release. All work is on
// one stream, so a block can be handed out again while kernels that used it are still queued.
type heap struct {
	live      map[uint64]allocation  // by address
	idle      map[int][]uint64       // addresses by size
	unswept   weak.Pointer[[64]byte] // gone once the collector has run since the last sweep
	collectAt int64                  // the bytes in use at which to run the collector
}

type allocation struct {
	block weak.Pointer[kernel.Block]
	bytes int
}

// minGarbage is the least growth in device memory that is worth a run of the collector, which
// sees only the few bytes of each Block and would otherwise let the device fill up.
const minGarbage = 256 << 20

func newHeap() heap {
	return heap{live: map[uint64]allocation{}, idle: map[int][]uint64{}, collectAt: minGarbage}
}

// sizeClass rounds a size up by at most an eighth, so that similar requests share blocks.
func sizeClass(bytes int) int {
	step := min(max(1<<bits.Len(uint(bytes))/16, 256), 32<<20)
	return ints.RoundUp(bytes, step)
}

// Alloc implements kernel.Memory.
func (g *gpu) Alloc(dt kernel.Dtype, n int) (b kernel.Buffer, err error) {
	if err := g.main.backend.Holds(dt); err != nil {
		return b, err
	}
	err = g.do(func() error {
		b, err = g.alloc(dt, n)
		return err
	})
	return b, err
}

func (g *gpu) alloc(dt kernel.Dtype, n int) (kernel.Buffer, error) {
	if n == 0 {
		return kernel.Buffer{Dtype: dt}, nil
	}
	if n > math.MaxInt/2/int(dt.Size()) {
		return kernel.Buffer{}, g.outOfMemory("%d elements of %v", n, dt)
	}
	bytes := sizeClass(n * int(dt.Size()))
	address, err := g.obtain(bytes)
	if err != nil {
		return kernel.Buffer{}, err
	}
	block := &kernel.Block{Addr: address, Bytes: bytes, Owner: g}
	g.heap.live[address] = allocation{weak.Make(block), bytes}
	g.counts.BytesInUse += int64(bytes)
	return kernel.Buffer{Dtype: dt, Len: n, Block: block}, nil
}

// memoryError is cu.OutOfMemory with a message of ours.
type memoryError string

func (e memoryError) Error() string { return string(e) }
func (e memoryError) Unwrap() error { return cu.OutOfMemory }

func (g *gpu) outOfMemory(request string, args ...any) error {
	return memoryError(g.name + " is out of memory: asked for " + fmt.Sprintf(request, args...))
}

// obtain tries ever slower ways to find a block.
func (g *gpu) obtain(bytes int) (uint64, error) {
	h := &g.heap
	if len(h.idle[bytes]) == 0 {
		if g.counts.BytesInUse > h.collectAt {
			g.collect()
		}
		g.sweep()
	}
	if idle := h.idle[bytes]; len(idle) > 0 {
		h.idle[bytes] = idle[:len(idle)-1]
		return idle[len(idle)-1], nil
	}
	address, err := makeWithRoom(g, func() (cu.DevicePtr, error) { return cu.MemAlloc(int64(bytes)) })
	if lacksMemory(err) {
		free, total, _ := cu.MemInfo() // only for the message
		return 0, g.outOfMemory("%d MiB, with %d of %d MiB free and %d MiB held by this program's arrays",
			(bytes+1<<20-1)>>20, free>>20, total>>20, g.counts.BytesInUse>>20)
	}
	if err != nil {
		return 0, g.failed("an allocation", err)
	}
	g.counts.BytesReserved += int64(bytes)
	return uint64(address), nil
}

// Free implements kernel.Memory.
func (g *gpu) Free(b kernel.Buffer) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.free(b)
}

func (g *gpu) free(b kernel.Buffer) {
	if b.Block != nil && b.Block.Owner == g && b.Block.Addr != 0 {
		g.retire(b.Block.Addr)
	}
}

// retire makes a live block idle.
func (g *gpu) retire(address uint64) {
	a := g.heap.live[address]
	if block := a.block.Value(); block != nil {
		block.Addr = 0
	}
	delete(g.heap.live, address)
	g.heap.idle[a.bytes] = append(g.heap.idle[a.bytes], address)
	g.counts.BytesInUse -= int64(a.bytes)
}

// sweep takes back the blocks that the collector has found unreachable.
func (g *gpu) sweep() {
	if g.heap.unswept.Value() != nil {
		return
	}
	g.heap.unswept = weak.Make(new([64]byte))
	for address, a := range g.heap.live {
		if a.block.Value() == nil {
			g.retire(address)
		}
	}
}

func (g *gpu) collect() {
	runtime.GC()
	g.sweep()
	g.heap.collectAt = g.counts.BytesInUse + max(g.counts.BytesInUse/2, minGarbage)
}

// releaseIdle gives the idle blocks back to the driver.
func (g *gpu) releaseIdle() error {
	var errs []error
	if g.main != nil && !g.closed {
		errs = append(errs, g.main.stream.Synchronize())
	}
	for bytes, addresses := range g.heap.idle {
		for _, address := range addresses {
			errs = append(errs, cu.MemFree(cu.DevicePtr(address)))
			g.counts.BytesReserved -= int64(bytes)
		}
	}
	clear(g.heap.idle)
	return errors.Join(errs...)
}

func (g *gpu) releaseHeap() error {
	for address := range g.heap.live {
		g.retire(address)
	}
	return g.releaseIdle()
}

// address returns where a buffer starts, or 0 for the zero Buffer, after checking that it is this device's to use.
func (g *gpu) address(b kernel.Buffer) (uint64, error) {
	switch {
	case b.Len == 0:
		return 0, nil
	case b.Block == nil:
		return 0, fmt.Errorf("%s was given an array in host memory; copy it there with Upload", g.name)
	case b.Block.Owner != g:
		return 0, fmt.Errorf("%s was given an array on another device; copy it there with Upload", g.name)
	case b.Block.Addr == 0:
		return 0, fmt.Errorf("%s was given an array that has been freed", g.name)
	}
	return b.Addr(), nil
}

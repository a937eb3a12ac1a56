//go:build gpu

package cuda

import (
	"fmt"
	"runtime"

	"gorgonia.org/cu"
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
)

// queue is what the implementation of a kernel works with: a stream, and the first error in
// its launches. After an error its methods do nothing, so an implementation need not check each.
type queue struct {
	*gpu
	backend *kernel.Backend
	inJob   *kernel.Backend // the same for a lane, which holds the lock already; it has no Memory
	stream  cu.Stream
	status  *status

	err           error
	checksIndices bool     // whether a launch has been given the status
	scratchUsed   int      // bytes of the workspace
	arguments     []uint64 // of the launch being packed
}

// Sets of element types, for implement.
var (
	floats     = dtype.All(dtype.Float)
	indexTypes = dtype.Indices()
	plainTypes = dtype.All(dtype.Plain)
)

// implementations each add one kernel to the backend of a queue.
var implementations []func(*queue)

// implement makes run the implementation of K for some element types. Each family calls it from init.
func implement[K kernel.Kernel](types []kernel.Dtype, run func(*queue, K)) {
	onEachBackend(run, func(b *kernel.Backend, run func(K) error) {
		for _, dt := range types {
			kernel.Implement(b, dt, run)
		}
	})
}

// implementMixed is implement for the combinations of operand types that each of types has.
func implementMixed[K kernel.Mixed](types []kernel.Dtype, combinations func(kernel.Dtype) []kernel.Types, run func(*queue, K)) {
	onEachBackend(run, func(b *kernel.Backend, run func(K) error) {
		for _, dt := range types {
			runs := map[kernel.Types]func(K) error{}
			for _, operands := range combinations(dt) {
				runs[operands] = run
			}
			kernel.ImplementMixed(b, dt, runs)
		}
	})
}

// onEachBackend has every queue call add for its two backends, with the form of run that each needs.
func onEachBackend[K any](run func(*queue, K), add func(*kernel.Backend, func(K) error)) {
	implementations = append(implementations, func(q *queue) {
		unlocked := func(k K) error {
			q.err, q.scratchUsed = nil, 0
			run(q, k)
			runtime.KeepAlive(k) // or an allocation on the way could take back a block whose address is in use
			return q.err
		}
		add(q.inJob, unlocked)
		add(q.backend, func(k K) error { return q.do(func() error { return unlocked(k) }) })
	})
}

func (g *gpu) newQueue() (*queue, error) {
	stream, err := makeWithRoom(g, func() (cu.Stream, error) { return cu.MakeStream(cu.NonBlocking) })
	if err != nil {
		return nil, g.failed("making a stream", err)
	}
	g.onClose(stream.Destroy)
	q := &queue{gpu: g, backend: &kernel.Backend{Memory: g, Name: g.name}, inJob: &kernel.Backend{Name: g.name}, stream: stream}
	for _, add := range implementations {
		add(q)
	}
	return q, nil
}

// fail keeps err, which may be nil, if it is the first.
func (q *queue) fail(err error) {
	if q.err == nil {
		q.err = err
	}
}

// failf is fail with a message, which it prefixes with the device's name.
func (q *queue) failf(format string, args ...any) {
	q.fail(fmt.Errorf("%s: %w", q.name, fmt.Errorf(format, args...)))
}

// pointer returns the device address of a buffer, or 0 for the zero Buffer. Every address that
// goes to a kernel or a library must come from here.
func (q *queue) pointer(b kernel.Buffer) uintptr {
	address, err := q.address(b)
	q.fail(err)
	return uintptr(address)
}

// scratch returns n elements, with unspecified contents, that are the implementation's own until it returns.
func (q *queue) scratch(dt kernel.Dtype, n int) kernel.Buffer {
	if n == 0 {
		return kernel.Buffer{Dtype: dt}
	}
	start := q.scratchUsed
	q.scratchUsed += aligned(n * int(dt.Size()))
	if q.scratchUsed > q.workspace.Len {
		// The old one may be in use here or in a recording, so it is left to the collector.
		larger, err := q.alloc(tensor.Uint8, max(q.scratchUsed, q.workspace.Len*3/2))
		if lacksMemory(err) {
			larger, err = q.alloc(tensor.Uint8, q.scratchUsed)
		}
		if err != nil {
			q.fail(err)
			return kernel.Buffer{Dtype: dt, Len: n, Block: new(kernel.Block)}
		}
		q.workspace = larger
	}
	return q.workspace.View(start, dt, n)
}

// releaseScratch takes back what scratch has handed out since scratchUsed was at mark, for use in a loop.
func (q *queue) releaseScratch(mark int) { q.scratchUsed = mark }

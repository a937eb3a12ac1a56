// Package kernel is the seam between ops and hardware: buffers, and the set of
// kernels that the CPU and CUDA backends implement.
//
// A kernel is a struct of arguments. Its doc comment is its contract, and every
// backend computes the same thing from it. Unless that comment says otherwise:
//
//   - arrays are dense, row-major and not empty, and the caller has checked their sizes;
//   - every output element is written and none is read first;
//   - outputs do not overlap inputs;
//   - a zero Buffer stands for an absent optional argument;
//   - operands other than indices have one element type, unless the kernel is Mixed;
//   - NaN propagates;
//   - an index buffer has any type that dtype.IsIndex accepts, and an index out of range
//     is an *IndexError, never a stray read or write.
//
// A device runs kernels in order but after Run has returned, so it reports their
// errors from the next Sync or Download.
package kernel

import (
	"fmt"
	"sync"

	"github.com/nn/nn/internal/fail"
)

// Memory manages the buffers of one backend.
type Memory interface {
	// Alloc returns n elements with unspecified contents. The garbage collector
	// releases a buffer that is never freed.
	Alloc(dt Dtype, n int) (Buffer, error)
	// Free releases a result of Alloc, and with it all its slices.
	Free(b Buffer)
	// Upload copies host memory, which the caller may reuse at once, into dst.
	Upload(dst, host Buffer) error
	// Download waits for earlier kernels and copies src into host memory.
	Download(host, src Buffer) error
	// Sync waits for earlier kernels.
	Sync() error
}

// Backend is a memory and the kernels that work on it. It is safe for concurrent use.
type Backend struct {
	Memory
	Name    string // "cpu", "cuda:0"
	OnHost  bool   // whether buffers are Go memory
	Device  any    // its *device.Device
	kernels sync.Map

	inner        *Backend // runs the kernels that this one lacks
	rounding     *Backend
	makeRounding sync.Once
}

// Host is the backend of Go's own memory. Package cpu gives it that memory and its kernels, and
// package device links that in, so that nothing else need depend on them.
var Host = &Backend{Name: "cpu", OnHost: true}

// IndexError reports an index outside [0, Limit).
type IndexError struct {
	Index    int64
	Position int // in the flattened index array
	Limit    int
}

func (e *IndexError) Error() string {
	return fmt.Sprintf("index %d at position %d is out of range [0, %d)", e.Index, e.Position, e.Limit)
}

// Unwrap gives the error its kind.
func (e *IndexError) Unwrap() error { return fail.Index.Err }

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
//   - NaN propagates;
//   - an index buffer has any type that dtype.IsIndex accepts, and an index out of range
//     is an *IndexError, never a stray read or write.
//
// A device runs kernels in order but after Run has returned, so it reports their
// errors from the next Sync or Download.
package kernel

import (
	"fmt"
	"reflect"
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
}

// Kernel is the arguments of one computation.
type Kernel interface {
	// Elem is the element type that selects the implementation.
	Elem() Dtype
}

// Signature identifies one implementation of a kernel.
type Signature struct {
	Kernel reflect.Type
	Elem   Dtype
}

// Implement makes run the implementation of K for elements of type dt.
func Implement[K Kernel](b *Backend, dt Dtype, run func(K) error) {
	b.kernels.Store(Signature{reflect.TypeFor[K](), dt}, run)
}

// Run runs a kernel.
func Run[K Kernel](b *Backend, k K) error {
	s := Signature{reflect.TypeFor[K](), k.Elem()}
	run, ok := b.kernels.Load(s)
	if !ok {
		return b.unsupported(s)
	}
	return run.(func(K) error)(k)
}

// Signatures lists what the backend implements, in no order.
func (b *Backend) Signatures() []Signature {
	var all []Signature
	for s := range b.kernels.Range {
		all = append(all, s.(Signature))
	}
	return all
}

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
func (e *IndexError) Unwrap() error { return fail.Index }

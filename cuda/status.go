//go:build gpu

package cuda

import (
	"errors"
	"math"
	"reflect"
	"unsafe"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/kernel"
)

// fault is Fault in index.cuh.
type fault struct {
	source                 uint64
	index, position, limit int64
}

// statusWords is Status in index.cuh.
type statusWords struct {
	mirror uintptr
	_      uint64 // the lock
	_      fault
}

// status is where kernels report a bad index, probability or divisor: in device memory, and mirrored in pinned memory.
type status struct {
	words  kernel.Buffer
	mirror *fault
}

func (g *gpu) newStatus() (*status, error) {
	mirror, err := g.pinned(int(unsafe.Sizeof(fault{})))
	if err != nil {
		return nil, err
	}
	s := &status{mirror: (*fault)(unsafe.Pointer(&mirror[0]))}
	if s.words, err = g.alloc(tensor.Uint8, int(unsafe.Sizeof(statusWords{}))); err != nil {
		return nil, err
	}
	return s, g.clearStatus(s)
}

func (g *gpu) clearStatus(s *status) error {
	*s.mirror = fault{}
	words := []statusWords{{mirror: uintptr(unsafe.Pointer(s.mirror))}}
	return g.failed("clearing its status", g.upload(s.words.Addr(), kernel.HostBuffer(words).Bytes()))
}

// takeFault returns and clears the error in a status that no kernel is using.
func (g *gpu) takeFault(s *status) error {
	f := *s.mirror
	if f.source == 0 {
		return nil
	}
	if err := g.clearStatus(s); err != nil {
		return err
	}
	if f.limit == math.MinInt64 { // see integer_arithmetic in numbers.cu
		return errors.New("integer divide by zero")
	}
	if f.limit == blankFault {
		return &kernel.BlankError{Blank: int(f.index), Position: int(f.position)}
	}
	if f.limit == logitsFault {
		return &kernel.LogitsError{Row: int(f.position), Peak: math.Float64frombits(uint64(f.index))}
	}
	if f.limit < 0 { // see report_probability in loss.cu
		return &kernel.ProbabilityError{Value: math.Float64frombits(uint64(f.index)), Position: int(f.position), Classes: int(^f.limit)}
	}
	return &kernel.IndexError{Index: f.index, Position: int(f.position), Limit: int(f.limit)}
}

// indices is Indices in index.cuh.
type indices struct {
	data   kernel.Buffer
	kind   reflect.Kind
	status kernel.Buffer
}

// indices returns the argument for an index buffer, which may be zero.
func (q *queue) indices(b kernel.Buffer) indices {
	if b.IsZero() {
		return indices{}
	}
	return indices{b, b.Dtype.Kind(), q.reporting()}
}

// reporting returns the argument through which a kernel reports a fault.
func (q *queue) reporting() kernel.Buffer {
	q.checksIndices = true
	return q.status.words
}

// checkIndices reports any index outside [0, limit). Later launches can ask Indices.faulted, and write nothing.
func (q *queue) checkIndices(index kernel.Buffer, limit int) {
	q.launch("rows.check_indices", untyped, q.flat(index.Len), q.indices(index), index.Len, limit)
}

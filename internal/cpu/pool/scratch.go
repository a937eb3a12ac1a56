package pool

import (
	"math/bits"
	"slices"
	"strings"
	"sync"
	"time"
	"unsafe"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/ints"
)

// Loan is scratch memory.
type Loan[T any] struct {
	Data  []T
	block []byte
	from  *store
}

// Borrow lends n elements, aligned to a cache line, with unspecified contents.
// T must hold no pointers.
func Borrow[T any](n int) Loan[T] { return borrowFrom[T](&shelf, n) }

func borrowFrom[T any](from *store, n int) Loan[T] {
	if n == 0 {
		return Loan[T]{}
	}
	var elem T
	if err := CheckMemory(n, unsafe.Sizeof(elem)); err != nil {
		fail.Check(err)
	}
	block := from.take(n * int(unsafe.Sizeof(elem)))
	return Loan[T]{unsafe.Slice((*T)(unsafe.Pointer(&block[0])), n), block, from}
}

// Return ends the loan. Call it once.
func (l Loan[T]) Return() {
	if l.block != nil {
		l.from.put(l.block)
	}
}

const hugePage = 2 << 20

// Aligned returns n new zero bytes that start on a cache line.
func Aligned(n int) []byte { return align(make([]byte, n+cacheLine)) }

// Uncleared is Aligned with unspecified contents, for a caller that fills all of it. Clearing takes as
// long as reading a cached file does, and a strings.Builder is Go's one public way to skip it.
func Uncleared(n int) []byte {
	var b strings.Builder
	b.Grow(n + cacheLine)
	b.WriteByte(0)
	return align(unsafe.Slice(unsafe.StringData(b.String()), n+cacheLine))
}

func align(raw []byte) []byte {
	n := len(raw) - cacheLine
	if n >= 2*hugePage {
		skip := -uintptr(unsafe.Pointer(&raw[0])) % hugePage
		preferHugePages(raw[skip:][:(n-int(skip))&^(hugePage-1)])
	}
	skip := -uintptr(unsafe.Pointer(&raw[0])) % cacheLine
	return raw[skip:][:n]
}

// New is Aligned for n elements, which must hold no pointers.
func New[T any](n int) []T {
	var elem T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(Aligned(n*int(unsafe.Sizeof(elem)))))), n)
}

// idleTime is how long an unused block is kept. A sync.Pool would not do: it drops blocks
// at collections and hides them from other threads, so steady steps would allocate.
const idleTime = 30 * time.Second

type spare struct {
	block []byte
	stale bool // unused since the last sweep
}

type store struct {
	sync.Mutex
	spares   []spare
	sweeping bool
}

var shelf store

// workerShelves keep each worker's scratch apart, as writing what another core holds is slow.
var workerShelves [maxWorkers]struct {
	store
	_ [cacheLine]byte
}

// take returns the smallest block that is large enough, the latest used among equals.
func (s *store) take(size int) []byte {
	s.Lock()
	best := -1
	for i, c := range s.spares {
		if len(c.block) >= size && (best < 0 || len(c.block) <= len(s.spares[best].block)) {
			best = i
		}
	}
	if best < 0 {
		s.Unlock()
		// Four sizes an octave bound what a series of growing requests leaves behind.
		step := max(4096, 1<<bits.Len(uint(size))>>3)
		return Aligned(ints.RoundUp(size, step))
	}
	block := s.spares[best].block
	s.spares = slices.Delete(s.spares, best, best+1)
	s.Unlock()
	return block
}

func (s *store) put(block []byte) {
	s.Lock()
	defer s.Unlock()
	s.spares = append(s.spares, spare{block: block})
	if !s.sweeping {
		s.sweeping = true
		time.AfterFunc(idleTime, s.sweep)
	}
}

func (s *store) sweep() {
	s.Lock()
	defer s.Unlock()
	s.spares = slices.DeleteFunc(s.spares, func(c spare) bool { return c.stale })
	for i := range s.spares {
		s.spares[i].stale = true
	}
	if s.sweeping = len(s.spares) > 0; s.sweeping {
		time.AfterFunc(idleTime, s.sweep)
	}
}

package kernel

import (
	"unsafe"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/dtype"
)

// Dtype is an element type.
type Dtype = tensor.Dtype

// Float is the element types with vector kernels.
type Float interface{ float32 | float64 }

// Index is the element types of index buffers.
type Index interface {
	uint8 | uint16 | uint32 | int32 | int64 | int
}

// Block is one allocation of device memory. The backend may release it once it is unreachable.
type Block struct {
	Addr  uint64 // 0 after Free
	Bytes int
	Owner any // the backend's own record
}

// Buffer is a run of elements in host or device memory.
type Buffer struct {
	Dtype  Dtype
	Len    int
	Host   unsafe.Pointer // the first element, in host memory
	Block  *Block         // or its block of device memory
	Offset int            // and its distance into that block, in bytes
	Memo   *Memo          // set if the elements never change
}

// HostBuffer returns a buffer that shares the memory of s, or the zero Buffer if s is nil.
func HostBuffer[T any](s []T) Buffer {
	if s == nil {
		return Buffer{}
	}
	return Buffer{Dtype: dtype.Of[T](), Len: len(s), Host: unsafe.Pointer(unsafe.SliceData(s))}
}

// Elems returns the elements of a host buffer of T, or nil for the zero Buffer.
func Elems[T any](b Buffer) []T { return unsafe.Slice((*T)(b.Host), b.Len) }

// IsZero reports whether b is the zero Buffer, which stands for an absent operand. An empty one has a type.
func (b Buffer) IsZero() bool { return b.Dtype.Type == nil }

// IsBFloat16 reports whether that is the type of the elements. The weights of a float32 kernel may have it where the
// kernel says so, if they have a Memo.
func (b Buffer) IsBFloat16() bool { return b.Dtype == dtype.Of[dtype.BFloat16]() }

// Size returns the length in bytes.
func (b Buffer) Size() int {
	if b.IsZero() {
		return 0
	}
	return b.Len * int(b.Dtype.Size())
}

// Bytes returns the memory of a host buffer.
func (b Buffer) Bytes() []byte { return unsafe.Slice((*byte)(b.Host), b.Size()) }

// Addr returns the device address of the first element, or 0 for the zero Buffer.
func (b Buffer) Addr() uint64 {
	if b.Block == nil {
		return 0
	}
	return b.Block.Addr + uint64(b.Offset)
}

// Slice returns elements [from, to).
func (b Buffer) Slice(from, to int) Buffer {
	return b.View(from*int(b.Dtype.Size()), b.Dtype, to-from)
}

// View returns n elements of type dt, starting offset bytes into b.
func (b Buffer) View(offset int, dt Dtype, n int) Buffer {
	if offset < 0 || n < 0 || offset+n*int(dt.Size()) > b.Size() {
		panic("kernel: view outside its buffer")
	}
	switch {
	case n == 0:
		return Buffer{Dtype: dt}
	case b.Block != nil:
		return Buffer{Dtype: dt, Len: n, Block: b.Block, Offset: b.Offset + offset, Memo: b.Memo}
	}
	return Buffer{Dtype: dt, Len: n, Host: unsafe.Add(b.Host, offset), Memo: b.Memo}
}

// Overlaps reports whether two buffers share memory.
func (b Buffer) Overlaps(c Buffer) bool {
	if b.Len == 0 || c.Len == 0 || b.Block != c.Block {
		return false
	}
	p, q := uintptr(b.Host)+uintptr(b.Offset), uintptr(c.Host)+uintptr(c.Offset)
	return p < q+uintptr(c.Size()) && q < p+uintptr(b.Size())
}

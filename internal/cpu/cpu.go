// Package cpu implements the kernels of package kernel on host memory.
package cpu

//go:generate go run -C gen .

import (
	"reflect"
	"unsafe"

	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
)

// Backend is the host. Each file of this package adds its kernels to it.
var Backend = kernel.Host

func init() { Backend.Memory = memory{} }

type memory struct{}

// Alloc returns zeroed memory, aligned to a cache line for plain types.
func (memory) Alloc(dt kernel.Dtype, n int) (kernel.Buffer, error) {
	if err := pool.CheckMemory(n, dt.Size()); err != nil {
		return kernel.Buffer{}, err
	}
	if !dtype.IsPlain(dt) {
		return kernel.Buffer{Dtype: dt, Len: n, Host: reflect.MakeSlice(reflect.SliceOf(dt.Type), n, n).UnsafePointer()}, nil
	}
	raw := pool.Aligned(n * int(dt.Size()))
	return kernel.Buffer{Dtype: dt, Len: n, Host: unsafe.Pointer(unsafe.SliceData(raw))}, nil
}

func (memory) Free(kernel.Buffer) {}

func (memory) Upload(dst, host kernel.Buffer) error {
	return kernel.Run(Backend, kernel.Copy{Dst: dst, Src: host})
}

func (m memory) Download(host, src kernel.Buffer) error { return m.Upload(host, src) }

func (memory) Sync() error { return nil }

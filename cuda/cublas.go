//go:build gpu

package cuda

import (
	"errors"
	"math"
	"unsafe"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/kernel"
)

var cuBLAS = &librarySpec{
	name: "cuBLAS", files: []string{"libcublas.so.13", "libcublas.so.12"}, outOfMemory: cublasAllocFailed,
	create: "cublasCreate_v2", destroy: "cublasDestroy_v2", statusText: "cublasGetStatusString",
	functions: []string{"cublasSetStream_v2", "cublasSetWorkspace_v2", "cublasGemmStridedBatchedEx"},
	barred: func(s settings, file string) error {
		if file == "libcublas.so.12" && !s.cuBLAS12 {
			return errors.New("the device was opened without cuda.CuBLAS12")
		}
		return nil
	},
}

// Values from cublas_api.h and library_types.h.
const (
	cublasAllocFailed                                     = 3
	cublasOpN, cublasOpT                                  = 0, 1
	cudaFloat32, cudaFloat64, cudaBFloat16                = 0, 1, 14
	cublasCompute32F, cublasCompute64F, cublasComputeTF32 = 68, 70, 77
	cublasDefaultAlgorithm                                = math.MaxUint32 // -1 as an int
	cublasWorkspaceBytes                                  = 32 << 20       // what NVIDIA advises for Hopper
)

// columnMajor says how cuBLAS reads the transpose of a [rows, columns] matrix.
func (m matrix) columnMajor(rows, columns int) (operation, leading uintptr) {
	if m.column == 1 && (rows == 1 || m.row >= columns) {
		return cublasOpN, uintptr(max(m.row, columns))
	}
	return cublasOpT, uintptr(max(m.column, rows))
}

// multiplyWithCuBLAS reports whether it could take the product. cuBLAS is column-major, so it computes cᵀ = bᵀ·aᵀ.
func (q *queue) multiplyWithCuBLAS(p *product) bool {
	opA, leadingA := p.a.columnMajor(p.m, p.k)
	opB, leadingB := p.b.columnMajor(p.k, p.n)
	_, leadingC := p.c.columnMajor(p.m, p.n)
	l := q.library(cuBLAS)
	if l.unused != nil || max(p.batches, p.m, p.n, p.k, int(max(leadingA, leadingB, leadingC))) > math.MaxInt32 {
		return false
	}
	dt := p.c.data.Dtype
	elem, compute := uintptr(cudaFloat32), uintptr(cublasCompute32F)
	operand := elem
	switch {
	case dt == tensor.Float64:
		elem, operand, compute = cudaFloat64, cudaFloat64, cublasCompute64F
	case p.b.data.IsBFloat16(): // and so is a
		operand = cudaBFloat16
	case p.tf32 && !q.noTF32 || q.tensorCores:
		compute = cublasComputeTF32
	}
	alpha, beta := patternOf(dt, 1), pattern{}
	if p.accumulate {
		beta = alpha
	}
	// A workspace of ours keeps allocations out of recorded graphs. Setting the stream resets it.
	q.call(l, "cublasSetStream_v2", l.handle, q.streamHandle())
	q.call(l, "cublasSetWorkspace_v2", l.handle, q.pointer(q.scratch(tensor.Uint8, cublasWorkspaceBytes)), cublasWorkspaceBytes)
	q.call(l, "cublasGemmStridedBatchedEx", l.handle, opB, opA, uintptr(p.n), uintptr(p.m), uintptr(p.k),
		uintptr(unsafe.Pointer(&alpha)),
		q.pointer(p.b.data), operand, leadingB, uintptr(p.b.batch),
		q.pointer(p.a.data), operand, leadingA, uintptr(p.a.batch),
		uintptr(unsafe.Pointer(&beta)),
		q.pointer(p.c.data), elem, leadingC, uintptr(p.c.batch),
		uintptr(p.batches), compute, cublasDefaultAlgorithm)
	q.countLaunch()
	if out := p.output(); !p.bias.IsZero() || p.fn != kernel.Identity {
		out.accumulate = false
		q.finishProduct(out, kernel.Buffer{}, 0)
	}
	return true
}

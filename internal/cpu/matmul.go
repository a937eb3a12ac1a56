package cpu

import (
	"github.com/nn/nn/internal/cpu/gemm"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/kernel"
)

// productGrain is the multiply-adds that are worth handing to another core.
const productGrain = 1 << 17

type matMulWork[T kernel.Float] kernel.MatMul

func matMul[T kernel.Float](k kernel.MatMul) error {
	work := matMulWork[T](k)
	// Whole products go to each core if they share out evenly or are too small to cut.
	size := max(k.M*k.N*k.K, 1)
	if k.Batch > 1 && (size < 8*productGrain || k.Batch%pool.Workers() == 0 || k.Batch >= 8*pool.Workers()) {
		split(k.Batch, productGrain/size, work)
		return nil
	}
	for i := range k.Batch {
		work.product(i).Run()
	}
	return nil
}

func (k matMulWork[T]) run(from, to int) {
	for i := from; i < to; i++ {
		k.product(i).RunSerial()
	}
}

func (k matMulWork[T]) product(i int) gemm.Product[T] {
	operand := func(b kernel.Buffer, rows, cols int, transposed bool) gemm.Matrix[T] {
		data := kernel.Elems[T](b)[i*rows*cols:]
		if transposed {
			return gemm.Columns(data, rows)
		}
		return gemm.Rows(data, cols)
	}
	var b gemm.Matrix[T]
	if k.B.Memo != nil && k.Batch == 1 && (k.N >= gemm.PanelWidth[T]() || k.B.IsBFloat16()) {
		part := gemm.Part{K: k.K, N: k.N, Stride: k.N}
		if k.TransB {
			part.Stride, part.Layout = k.K, gemm.Transposed
		}
		b = gemm.PackOnce[T](k.B, part, k.MayRound)
	} else {
		b = operand(k.B, k.K, k.N, k.TransB)
	}
	return gemm.Product[T]{
		M: k.M, N: k.N, K: k.K,
		A: operand(k.A, k.M, k.K, k.TransA), B: b,
		C: kernel.Elems[T](k.C)[i*k.M*k.N:], CStride: k.N,
		Bias: kernel.Elems[T](k.Bias), Fn: k.Fn, Cold: b.Layout >= gemm.Panels, MayRound: k.MayRound,
	}
}

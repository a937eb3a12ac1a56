package cpu

import (
	"fmt"

	"github.com/nn/nn/internal/cpu/attend"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
)

func init() {
	addAttention[float32]()
	addAttention[float64]()
}

func addAttention[T kernel.Float]() {
	dt := dtype.Of[T]()
	kernel.Implement(Backend, dt, func(k kernel.Attend) error { return withExtents(k, &k.Attention, attend.Forward[T]) })
	kernel.Implement(Backend, dt, func(k kernel.AttendGrad) error { return withExtents(k, &k.Attention, attend.Backward[T]) })
	kernel.Implement(Backend, dt, func(k kernel.AttendBiasGrad) error { return withExtents(k, &k.Attention, attend.BiasGrad[T]) })
	kernel.Implement(Backend, dt, func(k kernel.Rotate) error {
		split(k.Dst.Len/k.Width, moveGrain/k.Width, rotateWork[T](k))
		return nil
	})
	kernel.Implement(Backend, dt, func(k kernel.Append) error {
		split(k.Batch, moveGrain/(k.Steps*k.Heads*k.Depth), appendWork[T](k))
		return nil
	})
}

// withExtents checks the indices of a, which is part of k, and runs a pass.
func withExtents[K any](k K, a *kernel.Attention, pass func(K, func(sequence int) attend.Extent)) error {
	var at [3]func(int) int
	for i, indices := range [...]kernel.Buffer{a.Lengths, a.Starts, a.Offsets} {
		var err error
		if at[i], err = lookUp(indices, a.Keys+1, nil); err != nil {
			return fmt.Errorf("the %s of sequences of %d keys: %w", [...]string{"lengths", "starts", "offsets"}[i], a.Keys, err)
		}
	}
	lookUps, whole := at, [3]int{a.Keys}
	pass(k, func(sequence int) attend.Extent {
		found := whole
		for i, at := range lookUps {
			if at != nil {
				found[i] = at(sequence)
			}
		}
		return attend.Extent{Length: found[0], Start: found[1], Offset: found[2]}
	})
	return nil
}

type rotateWork[T kernel.Float] kernel.Rotate

func (k rotateWork[T]) run(from, to int) { attend.Rotate[T]((*kernel.Rotate)(&k), from, to) }

type appendWork[T kernel.Float] kernel.Append

func (k appendWork[T]) run(from, to int) {
	cache, src := kernel.Elems[T](k.Cache), kernel.Elems[T](k.Src)
	capacity, width := kernel.Append(k).Capacity(), len(src)/(k.Batch*k.Steps)
	for b := from; b < to; b++ {
		offset, count := int(kernel.Elems[int32](k.Offsets)[b]), k.Steps
		if !k.Counts.IsZero() {
			count = int(kernel.Elems[int32](k.Counts)[b])
		}
		kernel.Elems[int32](k.Ends)[b] = int32(offset + count)
		for head := 0; head < k.Heads && count > 0; head++ {
			vec.CopyRows(cache[((b*k.Heads+head)*capacity+offset)*k.Depth:], k.Depth,
				src[b*k.Steps*width+k.First+head*k.Depth:], width, count, k.Depth)
		}
	}
}

package cpu

import "github.com/nn/nn/internal/kernel"

type uniformWork[T kernel.Float] struct {
	y    []T
	seed uint64
}

func uniform[T kernel.Float](k kernel.Uniform) error {
	split(k.Y.Len, moveGrain, uniformWork[T]{kernel.Elems[T](k.Y), kernel.DropoutSeed(kernel.Elems[int64](k.Key), k.Salt)})
	return nil
}

func (w uniformWork[T]) run(from, to int) {
	y := w.y[from:to]
	for i := range y {
		y[i] = kernel.UniformAt[T](w.seed, from+i)
	}
}

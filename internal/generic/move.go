package generic

import "github.com/nn/nn/internal/kernel"

func (g *kernels[T]) fill(k kernel.Fill) error {
	value, err := g.constant(k.Value)
	if err != nil {
		return err
	}
	dst := kernel.Elems[T](k.Dst)
	for i := range dst {
		dst[i] = value()
	}
	return nil
}

func (g *kernels[T]) copy(k kernel.Copy) error {
	dst := kernel.Elems[T](k.Dst)
	for i, x := range kernel.Elems[T](k.Src) {
		dst[i] = g.Copy(x)
	}
	return nil
}

func (g *kernels[T]) copyStrided(k kernel.CopyStrided) error {
	dst, src := kernel.Elems[T](k.Dst), kernel.Elems[T](k.Src)
	walk(k.Shape, k.DstStrides, k.SrcStrides, 0, 0, func(to, from int) { dst[to] = g.Copy(src[from]) })
	return nil
}

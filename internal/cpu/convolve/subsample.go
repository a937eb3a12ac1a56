package convolve

import (
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/kernel"
)

// suitsSubsampling reports whether a 1x1 filter skips elements, and has enough outputs to repay copying the others.
func suitsSubsampling(g *kernel.ConvGeometry) bool {
	const fewestOutputs = 64
	for a := range g.In {
		if g.Kernel[a] > 1 || g.PadBegin[a] > 0 || (g.Out[a]-1)*g.Stride[a] >= g.In[a] {
			return false
		}
	}
	return g.Stride[2] > 1 && g.GroupOut() >= fewestOutputs
}

// convSubsampled runs the pass with stride 1, on a copy of the elements that it reads.
func (k *Kernels[T]) convSubsampled(c kernel.Conv) error {
	const grain = 1 << 13
	in, out, stride, planes := c.In, c.Out, c.Stride, c.Batch*c.InChannels
	x, kept := kernel.Elems[T](c.X), pool.Borrow[T](planes*out.Volume())
	defer kept.Return()
	pool.For(planes, grain/out.Volume(), func(from, to int) {
		dst := kept.Data[from*out.Volume():]
		for slice := from * out[0]; slice < to*out[0]; slice++ {
			src := x[(slice/out[0]*in[0]+slice%out[0]*stride[0])*in[1]*in[2]:]
			for y := range out[1] {
				everyNth(dst[:out[2]], src[y*stride[1]*in[2]:], stride[2])
				dst = dst[out[2]:]
			}
		}
	})
	c.X, c.In, c.Stride, c.PadEnd = kernel.HostBuffer(kept.Data), out, kernel.Spatial{1, 1, 1}, kernel.Spatial{}
	return k.Conv(c)
}

func everyNth[T any](dst, src []T, n int) {
	for i := range dst {
		dst[i] = src[i*n]
	}
}

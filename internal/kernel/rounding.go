package kernel

import "gorgonia.org/tensor"

// Rounder is the Memory of a backend that may have fast products of bfloat16.
//
// A float32 kernel with MayRound may round the operands of any of its products to bfloat16 or a finer type, and
// still adds in float32. The backend chooses, by sizes alone, where that is faster.
type Rounder interface {
	// WhyNotRound returns why the backend ignores MayRound, or "" if it does not.
	WhyNotRound() string
}

// WhyNotRound is that of the backend's Rounder.
func (b *Backend) WhyNotRound() string {
	if r, ok := b.Memory.(Rounder); ok {
		return r.WhyNotRound()
	}
	return b.Name + " has no bfloat16 products"
}

// Rounding returns a backend that runs b's kernels, and sets MayRound in each that has it.
func (b *Backend) Rounding() *Backend {
	b.makeRounding.Do(func() {
		r := &Backend{Memory: b.Memory, Name: b.Name, OnHost: b.OnHost, Device: b.Device, inner: b}
		allow(r, func(k MatMul) MatMul { k.MayRound = true; return k })
		allow(r, func(k Conv) Conv { k.MayRound = true; return k })
		allow(r, func(k ConvInputGrad) ConvInputGrad { k.MayRound = true; return k })
		allow(r, func(k ConvWeightGrad) ConvWeightGrad { k.MayRound = true; return k })
		allow(r, func(k ConvPool) ConvPool { k.MayRound = true; return k })
		allow(r, func(k ConvPoolGrad) ConvPoolGrad { k.MayRound = true; return k })
		allow(r, func(k Attend) Attend { k.MayRound = true; return k })
		allow(r, func(k AttendGrad) AttendGrad { k.MayRound = true; return k })
		allow(r, func(k AttendBiasGrad) AttendBiasGrad { k.MayRound = true; return k })
		allow(r, func(k Recur) Recur { k.MayRound = true; return k })
		allow(r, func(k RecurGrad) RecurGrad { k.MayRound = true; return k })
		b.rounding = r
	})
	return b.rounding
}

func allow[K Kernel](r *Backend, toRound func(K) K) {
	Implement(r, tensor.Float32, func(k K) error { return Run(r.inner, toRound(k)) })
}

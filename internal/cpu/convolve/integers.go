package convolve

import (
	"cmp"

	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/generic/arith"
	"github.com/nn/nn/internal/generic/direct"
	"github.com/nn/nn/internal/kernel"
)

// Floats add and multiply whole numbers exactly while no sum outgrows their mantissa. So integers go through the
// narrowest float that holds every sum, and wrap at the end. Only the largest are left to the direct kernels.

// convolver is the three passes, for one type of element.
type convolver interface {
	Conv(kernel.Conv) error
	ConvInputGrad(kernel.ConvInputGrad) error
	ConvWeightGrad(kernel.ConvWeightGrad) error
}

var (
	exact32 = &Kernels[float32]{routines: floats32.routines, cache: planCache[float32]{exact: true}}
	exact64 = &Kernels[float64]{routines: floats64.routines, cache: planCache[float64]{exact: true}}
)

// RegisterInteger gives host the kernels for elements of type T.
func RegisterInteger[T dtype.Integers](host *kernel.Backend) {
	slow, dt := sharingSamples{direct.New(host, arith.Integers[T]())}, dtype.Of[T]()
	kernel.Implement(host, dt, func(c kernel.Conv) error {
		p := integerPass[T]{terms: c.GroupIn() * c.Kernel.Volume(), a: &c.X, b: &c.W, bias: &c.Bias, results: []*kernel.Buffer{&c.Y}}
		return p.runThen(host, &c.Fn, slow, func(k convolver) error { return k.Conv(c) })
	})
	kernel.Implement(host, dt, func(c kernel.ConvInputGrad) error {
		p := integerPass[T]{terms: c.GroupOut() * c.Kernel.Volume(), a: &c.DY, b: &c.W, bias: &c.Bias, results: []*kernel.Buffer{&c.DX}}
		return p.runThen(host, &c.Fn, slow, func(k convolver) error { return k.ConvInputGrad(c) })
	})
	kernel.Implement(host, dt, func(c kernel.ConvWeightGrad) error {
		p := integerPass[T]{terms: c.Batch * c.Out.Volume(), a: &c.DY, b: &c.X, bias: new(kernel.Buffer), results: []*kernel.Buffer{&c.DW, &c.DBias}}
		return p.run(slow, func(k convolver) error { return k.ConvWeightGrad(c) })
	})
}

// integerPass points at the buffers of a kernel, which it may replace by floats. Each result is a sum of
// so many terms, and perhaps a bias. A term is an element of a, perhaps times one of b.
type integerPass[T dtype.Integers] struct {
	terms      int
	a, b, bias *kernel.Buffer
	results    []*kernel.Buffer
}

// runThen is run with the kernel's activation put off until its results have wrapped.
func (p integerPass[T]) runThen(host *kernel.Backend, activation *kernel.Activation, slow convolver, pass func(convolver) error) error {
	fn, y := *activation, *p.results[0]
	*activation = kernel.Identity
	if err := p.run(slow, pass); err != nil {
		return err
	}
	return kernel.Activate(host, fn, y)
}

func (p integerPass[T]) run(slow convolver, pass func(convolver) error) error {
	switch largest := float64(p.terms)*magnitude[T](*p.a)*magnitude[T](*p.b) + magnitude[T](*p.bias); {
	case largest < 1<<24:
		return inFloats(p, exact32, pass)
	case largest < 1<<53:
		return inFloats(p, exact64, pass)
	}
	return pass(slow)
}

// magnitude returns the largest absolute value in b, and at least 1.
func magnitude[T dtype.Integers](b kernel.Buffer) float64 {
	var low, high T = 0, 1
	for _, v := range kernel.Elems[T](b) {
		low, high = min(low, v), max(high, v)
	}
	return max(-float64(low), float64(high))
}

func inFloats[T dtype.Integers, F kernel.Float](p integerPass[T], k *Kernels[F], pass func(convolver) error) error {
	var loans []pool.Loan[F]
	defer func() { release(loans...) }()
	replace := func(b *kernel.Buffer) (was []T, is []F) {
		if b.IsZero() {
			return nil, nil
		}
		was, loan := kernel.Elems[T](*b), pool.Borrow[F](b.Len)
		*b, loans = lent(loan), append(loans, loan)
		return was, loan.Data
	}
	for _, b := range []*kernel.Buffer{p.a, p.b, p.bias} {
		integers, floats := replace(b)
		convertWhole(floats, integers)
	}
	var integers [2][]T
	var floats [2][]F
	for i, b := range p.results {
		integers[i], floats[i] = replace(b)
	}
	err := pass(k)
	for i := range p.results {
		convertWhole(integers[i], floats[i])
	}
	return err
}

// convertWhole converts whole numbers by way of int64, from which a narrower integer wraps.
func convertWhole[D, S dtype.Reals](dst []D, src []S) {
	pool.For(len(dst), sumGrain/4, func(from, to int) {
		dst := dst[from:to]
		for i, v := range src[from:to] {
			dst[i] = D(int64(v))
		}
	})
}

// sharingSamples has the workers share the batch of a forward pass.
type sharingSamples struct{ convolver }

func (s sharingSamples) Conv(k kernel.Conv) error {
	const grain = 1 << 14 // multiply-adds
	x, y := k.X.Len/k.Batch, k.Y.Len/k.Batch
	failures := make([]error, min(pool.Parts(k.Batch, grain/k.W.Len/k.Out.Volume()), pool.Workers()))
	pool.Run(len(failures), func(i int) {
		part := k
		from, to := pool.Span(k.Batch, len(failures), i)
		part.Batch, part.X, part.Y = to-from, k.X.Slice(from*x, to*x), k.Y.Slice(from*y, to*y)
		failures[i] = s.convolver.Conv(part)
	})
	return cmp.Or(failures...)
}

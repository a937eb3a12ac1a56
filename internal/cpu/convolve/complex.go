package convolve

import (
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/kernel"
)

// A complex convolution is a real one with twice the channels: a plane of real parts and then one
// of imaginary parts for each, and a 2x2 block of filters for each filter. A bias is so already.

// registerComplex gives host the kernels for the type whose parts are T.
func registerComplex[T kernel.Float](host *kernel.Backend, dt kernel.Dtype, k *Kernels[T]) {
	kernel.Implement(host, dt, func(c kernel.Conv) error {
		x, w, y := split[T](c.X, c.In), blocks[T](c.W, &c.ConvGeometry, 1), pool.Borrow[T](2*c.Y.Len)
		defer release(x, w, y)
		err := k.Conv(kernel.Conv{ConvGeometry: doubled(c.ConvGeometry), Y: lent(y), X: lent(x), W: lent(w), Bias: kernel.HostBuffer(parts[T](c.Bias))})
		if join(c.Y, y.Data, c.Out); err != nil {
			return err
		}
		return kernel.Activate(host, c.Fn, c.Y)
	})
	kernel.Implement(host, dt, func(c kernel.ConvInputGrad) error {
		dy, w, dx := split[T](c.DY, c.Out), blocks[T](c.W, &c.ConvGeometry, -1), pool.Borrow[T](2*c.DX.Len) // transposing a block conjugates it
		defer release(dy, w, dx)
		err := k.ConvInputGrad(kernel.ConvInputGrad{ConvGeometry: doubled(c.ConvGeometry), DX: lent(dx), DY: lent(dy), W: lent(w)})
		join(c.DX, dx.Data, c.In)
		return err
	})
	kernel.Implement(host, dt, func(c kernel.ConvWeightGrad) error {
		x, dy, all := split[T](c.X, c.In), split[T](c.DY, c.Out), pool.Borrow[T](4*c.DW.Len)
		defer release(x, dy, all)
		err := k.ConvWeightGrad(kernel.ConvWeightGrad{ConvGeometry: doubled(c.ConvGeometry), DW: lent(all),
			DBias: kernel.HostBuffer(parts[T](c.DBias)), X: lent(x), DY: lent(dy)})
		dw, d := parts[T](c.DW), all.Data
		eachBlock(&c.ConvGeometry, func(i, at, right, below int) {
			dw[2*i], dw[2*i+1] = d[at]-d[at+right+below], d[at+right]+d[at+below]
		})
		return err
	})
}

func doubled(g kernel.ConvGeometry) kernel.ConvGeometry {
	g.InChannels, g.OutChannels = 2*g.InChannels, 2*g.OutChannels
	return g
}

func parts[T kernel.Float](b kernel.Buffer) []T {
	b.Len *= 2
	return kernel.Elems[T](b)
}

func lent[T kernel.Float](loan pool.Loan[T]) kernel.Buffer { return kernel.HostBuffer(loan.Data) }

func release[T kernel.Float](loans ...pool.Loan[T]) {
	for _, loan := range loans {
		loan.Return()
	}
}

// eachPlane calls do with each complex plane, and with where its two real ones go.
func eachPlane[T kernel.Float](b kernel.Buffer, planes []T, size kernel.Spatial, do func(pairs, re, im []T)) {
	n := size.Volume()
	pool.For(b.Len/n, sumGrain/4/n, func(from, to int) {
		for at := 2 * from * n; at < 2*to*n; at += 2 * n {
			do(parts[T](b)[at:][:2*n], planes[at:][:n], planes[at+n:][:n])
		}
	})
}

func split[T kernel.Float](b kernel.Buffer, size kernel.Spatial) pool.Loan[T] {
	loan := pool.Borrow[T](2 * b.Len)
	eachPlane(b, loan.Data, size, func(pairs, re, im []T) {
		for i := range re {
			re[i], im[i] = pairs[2*i], pairs[2*i+1]
		}
	})
	return loan
}

func join[T kernel.Float](b kernel.Buffer, planes []T, size kernel.Spatial) {
	eachPlane(b, planes, size, func(pairs, re, im []T) {
		for i := range re {
			pairs[2*i], pairs[2*i+1] = re[i], im[i]
		}
	})
}

// eachBlock calls do for weight i with the first corner of its block, and the distances to the others.
func eachBlock(g *kernel.ConvGeometry, do func(i, at, right, below int)) {
	taps, in, i := g.Kernel.Volume(), g.GroupIn(), 0
	for out := range g.OutChannels {
		for channel := range in {
			for tap := range taps {
				do(i, (4*out*in+2*channel)*taps+tap, taps, 2*in*taps)
				i++
			}
		}
	}
}

// blocks returns the real weights, with the imaginary parts times sign.
func blocks[T kernel.Float](b kernel.Buffer, g *kernel.ConvGeometry, sign T) pool.Loan[T] {
	loan, w := pool.Borrow[T](4*b.Len), parts[T](b)
	eachBlock(g, func(i, at, right, below int) {
		re, im, d := w[2*i], sign*w[2*i+1], loan.Data
		d[at], d[at+right], d[at+below], d[at+right+below] = re, -im, im, re
	})
	return loan
}

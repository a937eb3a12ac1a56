package direct

import "github.com/nn/nn/internal/kernel"

// padding is the position of a tap outside the input.
const padding = -1

// source returns where in a plane of the input a tap of an output lies.
func source(w *kernel.Window, out, tap kernel.Spatial) int {
	at := 0
	for axis, in := range w.In {
		p := w.Position(axis, out[axis], tap[axis])
		if p < 0 || p >= in {
			return padding
		}
		at = at*in + p
	}
	return at
}

// reader returns which output in a plane has the given tap on an input position, if any does.
func reader(w *kernel.Window, in, tap kernel.Spatial) (at int, ok bool) {
	for axis, out := range w.Out {
		distance := in[axis] - w.Position(axis, 0, tap[axis])
		o := distance / w.Stride[axis]
		if distance < 0 || distance%w.Stride[axis] != 0 || o >= out {
			return 0, false
		}
		at = at*out + o
	}
	return at, true
}

// gather reads the given positions of a plane, with zero for padding.
func gather[T any](dst, plane []T, positions []int, zero T) {
	for i, at := range positions {
		if at == padding {
			dst[i] = zero
		} else {
			dst[i] = plane[at]
		}
	}
}

// Conv implements kernel.Conv. Each output is the product of a patch of the input and a filter.
func (d *Kernels[T]) Conv(k kernel.Conv) error {
	y, x, w, bias := kernel.Elems[T](k.Y), kernel.Elems[T](k.X), kernel.Elems[T](k.W), kernel.Elems[T](k.Bias)
	taps, inPlane, outPlane := k.Kernel.Volume(), k.In.Volume(), k.Out.Volume()
	groupIn, groupOut, zero := k.GroupIn(), k.GroupOut(), d.Zero()
	positions, patch := make([]int, taps), make([]T, groupIn*taps)
	for o, out := range points(k.Out) {
		for t, tap := range points(k.Kernel) {
			positions[t] = source(&k.Window, out, tap)
		}
		for group := range k.Batch * k.Groups {
			for c := range groupIn {
				gather(nth(patch, c, taps), nth(x, group*groupIn+c, inPlane), positions, zero)
			}
			for plane := group * groupOut; plane < (group+1)*groupOut; plane++ {
				filter := plane % k.OutChannels
				sum := d.Dot(patch, nth(w, filter, len(patch)))
				if bias != nil {
					sum = d.Add(sum, bias[filter])
				}
				y[plane*outPlane+o] = sum
			}
		}
	}
	return kernel.Activate(d.host, k.Fn, k.Y)
}

// ConvInputGrad implements kernel.ConvInputGrad. Each input sums over the taps that lay on it.
func (d *Kernels[T]) ConvInputGrad(k kernel.ConvInputGrad) error {
	dx, dy, w := kernel.Elems[T](k.DX), kernel.Elems[T](k.DY), kernel.Elems[T](k.W)
	taps, inPlane, outPlane := k.Kernel.Volume(), k.In.Volume(), k.Out.Volume()
	groupIn, groupOut, zero := k.GroupIn(), k.GroupOut(), d.Zero()
	var readers, theirTaps []int
	grads, weights := make([]T, groupOut*taps), make([]T, groupOut*taps)
	for i, in := range points(k.In) {
		readers, theirTaps = readers[:0], theirTaps[:0]
		for t, tap := range points(k.Kernel) {
			if o, ok := reader(&k.Window, in, tap); ok {
				readers, theirTaps = append(readers, o), append(theirTaps, t)
			}
		}
		n := len(readers)
		for group := range k.Batch * k.Groups {
			for f := range groupOut {
				gather(nth(grads, f, n), nth(dy, group*groupOut+f, outPlane), readers, zero)
			}
			for c := range groupIn {
				for f := range groupOut {
					filter := group%k.Groups*groupOut + f
					gather(nth(weights, f, n), nth(w, filter*groupIn+c, taps), theirTaps, zero)
				}
				plane, sum := group*groupIn+c, d.Dot(grads[:groupOut*n], weights[:groupOut*n])
				if !k.Bias.IsZero() {
					sum = d.Add(sum, kernel.Elems[T](k.Bias)[plane%k.InChannels])
				}
				dx[plane*inPlane+i] = sum
			}
		}
	}
	return kernel.Activate(d.host, k.Fn, k.DX)
}

// ConvWeightGrad implements kernel.ConvWeightGrad. Each weight sums over the outputs of each
// sample, and then over the samples.
func (d *Kernels[T]) ConvWeightGrad(k kernel.ConvWeightGrad) error {
	dw, dbias, x, dy := kernel.Elems[T](k.DW), kernel.Elems[T](k.DBias), kernel.Elems[T](k.X), kernel.Elems[T](k.DY)
	taps, inPlane, outPlane := k.Kernel.Volume(), k.In.Volume(), k.Out.Volume()
	groupIn, groupOut, zero := k.GroupIn(), k.GroupOut(), d.Zero()
	positions, seen, shares := make([]int, outPlane), make([]T, outPlane), make([]T, groupOut*k.Batch)
	for t, tap := range points(k.Kernel) {
		for o, out := range points(k.Out) {
			positions[o] = source(&k.Window, out, tap)
		}
		for c := range k.InChannels {
			first := c / groupIn * groupOut // of the filters that read c
			for n := range k.Batch {
				gather(seen, nth(x, n*k.InChannels+c, inPlane), positions, zero)
				for f := range groupOut {
					shares[f*k.Batch+n] = d.Dot(seen, nth(dy, n*k.OutChannels+first+f, outPlane))
				}
			}
			for f := range groupOut {
				dw[((first+f)*groupIn+c%groupIn)*taps+t] = d.Sum(nth(shares, f, k.Batch))
			}
		}
	}
	for filter := range dbias {
		for n := range k.Batch {
			shares[n] = d.Sum(nth(dy, n*k.OutChannels+filter, outPlane))
		}
		dbias[filter] = d.Sum(shares[:k.Batch])
	}
	return nil
}

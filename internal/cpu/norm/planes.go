package norm

import (
	"iter"
	"math"
	"unsafe"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/kernel"
)

// Every pass here goes through the planes in order, so a core keeps the samples that the
// kernel before gave it. Sums over sets are taken in between, from a record for each plane.

// line is the function (x - mean)·slope + offset of one record. A residual, or dy, is added times gain.
type line[T kernel.Float] struct{ mean, slope, offset, gain T }

// The fields of a line, in order.
const (
	meanField = iota
	slopeField
	offsetField
	gainField
)

func (l *line[T]) at(x T) T { return (x-l.mean)*l.slope + l.offset }

func fields[T kernel.Float](lines []line[T]) []T { return unsafe.Slice(&lines[0].mean, 4*len(lines)) }

// from returns the elements of b from a position on, or nil if it is absent.
func from[T kernel.Float](b kernel.Buffer, position int) []T {
	if b.IsZero() {
		return nil
	}
	return kernel.Elems[T](b)[position:]
}

// orZero returns an element of an optional array.
func orZero[T kernel.Float](values []T, i int) T {
	if len(values) == 0 {
		return 0
	}
	return values[i]
}

// place is the set and channel of a plane.
type place struct{ set, channel int }

// inOrder yields each plane and its place.
func inOrder(p kernel.Planes) iter.Seq2[int, place] {
	return func(yield func(int, place) bool) {
		members, member, at := p.Members(), 0, place{}
		for plane := 0; plane < p.Batch*p.Channels && yield(plane, at); plane++ {
			if at.channel++; at.channel == p.Channels {
				at.channel = 0
			}
			if member++; p.Groups == 0 {
				at.set = at.channel
			} else if member == members {
				at.set, member = at.set+1, 0
			}
		}
	}
}

// zeros lends n zero values.
func zeros[V any](n int) pool.Loan[V] {
	loan := pool.Borrow[V](n)
	clear(loan.Data)
	return loan
}

func setMoments[T kernel.Float](k kernel.Moments) error {
	r, x := recordsOf(k.Planes), kernel.Elems[T](k.X)
	loan, totals := pool.Borrow[T](2*r.count()), zeros[struct{ means, squares float64 }](k.Sets())
	defer loan.Return()
	defer totals.Return()
	pairs, sets, share := loan.Data, totals.Data, 1/float64(k.Members())
	if r.byColumns {
		columnMoments(r, pairs, x)
	} else {
		forRows(r.count(), k.Plane, func(first, rows int) { moments(pairs[2*first:], x[first*k.Plane:], rows, k.Plane, true) })
	}
	samples, longer := r.samples/r.Batch, r.samples%r.Batch*r.Channels // the first records have one sample more
	for p, at := range inOrder(r.Planes) {
		sets[at.set].means += float64(samples+flag(p < longer)) * float64(pairs[2*p])
	}
	for p, at := range inOrder(r.Planes) {
		apart := float64(pairs[2*p]) - sets[at.set].means*share
		sets[at.set].squares += float64(samples+flag(p < longer)) * (float64(pairs[2*p+1]) + apart*apart)
	}
	for set, total := range sets {
		mean, variance := total.means*share, total.squares*share
		kernel.Elems[T](k.Mean)[set], kernel.Elems[T](k.Variance)[set] = T(mean), T(variance)
		if !k.Old.Mean.IsZero() {
			move := func(updated, old kernel.Buffer, to float64) {
				kernel.Elems[T](updated)[set] = T((1-k.Momentum)*float64(kernel.Elems[T](old)[set]) + k.Momentum*to)
			}
			values := float64(k.Members() * k.Plane)
			move(k.New.Mean, k.Old.Mean, mean)
			move(k.New.Variance, k.Old.Variance, variance*values/(values-1))
		}
	}
	if !k.Old.Count.IsZero() {
		kernel.Elems[int64](k.New.Count)[0] = kernel.Elems[int64](k.Old.Count)[0] + 1
	}
	return nil
}

func planeNorm[T kernel.Float](k kernel.PlaneNorm) error {
	r := recordsOf(k.Planes)
	loan := pool.Borrow[line[T]](r.count())
	defer loan.Return()
	scales := zeros[T](k.Sets())
	defer scales.Return()
	for set, variance := range kernel.Elems[T](k.Variance) {
		scales.Data[set] = T(inverseDeviation(variance, k.Epsilon))
	}
	lines, means, weight, bias := loan.Data, kernel.Elems[T](k.Mean), kernel.Elems[T](k.Weight), kernel.Elems[T](k.Bias)
	for p, at := range inOrder(r.Planes) {
		lines[p] = line[T]{orZero(means, at.set), scales.Data[at.set] * weight[at.channel], orZero(bias, at.channel), 1}
	}
	floor := T(math.Inf(-1))
	if k.ReLU {
		floor = 0
	}
	mapPlanes(r, lines, k.Y, k.X, k.Residual, floor)
	return nil
}

// mapPlanes sets y to the lines of x plus their gains times the optional other, and at least floor.
func mapPlanes[T kernel.Float](r records, lines []line[T], y, x, other kernel.Buffer, floor T) {
	if r.byColumns {
		mapColumns(r, lines, y, x, other, floor)
		return
	}
	forRows(len(lines), r.Plane, func(first, rows int) {
		at := first * r.Plane
		mapRows(from[T](y, at), from[T](x, at), from[T](other, at), lines[first:][:rows], r.Plane, floor)
	})
}

func mapRows[T kernel.Float](y, x, other []T, lines []line[T], width int, floor T) {
	if isa.Vector {
		mapRowsVector(y, x, other, fields(lines), len(lines), width, floor, flag(other != nil))
		return
	}
	for r := range lines {
		for i := r * width; i < (r+1)*width; i++ {
			y[i] = max(lines[r].at(x[i])+lines[r].gain*orZero(other, i), floor)
		}
	}
}

func planeNormGrad[T kernel.Float](k kernel.PlaneNormGrad) error {
	r := recordsOf(k.Planes)
	loan := pool.Borrow[line[T]](r.count())
	defer loan.Return()
	lines, width, dSum := loan.Data, k.Plane, k.DY
	if k.ReLU {
		dSum = k.DSum
	}
	means := kernel.Elems[T](k.Mean)
	for p, at := range inOrder(r.Planes) {
		lines[p].mean = orZero(means, at.set)
	}
	if r.byColumns {
		columnGradSums(r, lines, dSum, k.DY, k.Y, k.X, k.ReLU)
	} else {
		forRows(len(lines), width, func(first, rows int) {
			at := first * width
			gradSums(lines[first:][:rows], from[T](dSum, at), from[T](k.DY, at), from[T](k.Y, at), from[T](k.X, at), width, k.ReLU)
		})
	}
	if solveLines(&k, r, lines); k.Fixed {
		mapPlanes(r, lines, k.DX, dSum, kernel.Buffer{}, T(math.Inf(-1)))
	} else {
		mapPlanes(r, lines, k.DX, k.X, dSum, T(math.Inf(-1)))
	}
	return nil
}

// gradSums sets the offset of each row's line to Σ g, and its slope to Σ g·(x - mean).
// g is dy or, if masked, the gradient before y = ReLU(·), which then goes to dSum.
func gradSums[T kernel.Float](lines []line[T], dSum, dy, y, x []T, width int, masked bool) {
	if isa.Vector {
		gradSumsVector(fields(lines), dSum, dy, y, x, len(lines), width, flag(masked))
		return
	}
	for r := range lines {
		var sum, dot float64
		for i := r * width; i < (r+1)*width; i++ {
			g := dy[i]
			if masked {
				if y[i] <= 0 {
					g = 0
				}
				dSum[i] = g
			}
			sum, dot = sum+float64(g), dot+float64(g*(x[i]-lines[r].mean))
		}
		lines[r].offset, lines[r].slope = T(sum), T(dot)
	}
}

// solveLines turns the sums of gradSums into the gradients of the weight and bias, and the lines that give DX.
func solveLines[T kernel.Float](k *kernel.PlaneNormGrad, r records, lines []line[T]) {
	weight, dWeight, dBias := kernel.Elems[T](k.Weight), kernel.Elems[T](k.DWeight), kernel.Elems[T](k.DBias)
	loan := zeros[struct{ sum, dot, scale float64 }](k.Channels + k.Sets())
	defer loan.Return()
	channels, sets, share := loan.Data[:k.Channels], loan.Data[k.Channels:], 1/float64(k.Members()*k.Plane)
	for set, variance := range kernel.Elems[T](k.Variance) {
		sets[set].scale = inverseDeviation(variance, k.Epsilon)
	}
	for p, at := range inOrder(r.Planes) {
		channel, set, w := &channels[at.channel], &sets[at.set], float64(weight[at.channel])
		sum, dot := float64(lines[p].offset), float64(lines[p].slope)*set.scale
		channel.sum, channel.dot = channel.sum+sum, channel.dot+dot
		set.sum, set.dot = set.sum+w*sum, set.dot+w*dot
	}
	for c, total := range channels {
		dWeight[c], dBias[c] = T(total.dot), T(total.sum)
	}
	for p, at := range inOrder(r.Planes) {
		l, set := &lines[p], &sets[at.set]
		if gain := weight[at.channel] * T(set.scale); k.Fixed {
			*l = line[T]{slope: gain}
		} else {
			l.slope, l.offset, l.gain = T(-set.dot*set.scale*set.scale*share), T(-set.sum*set.scale*share), gain
		}
	}
}

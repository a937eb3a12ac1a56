package norm

import (
	"iter"
	"math"
	"unsafe"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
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

// measured is the moments of a set, after multiplying it by unit.
type measured struct{ mean, variance, unit float64 }

// measureSets sets the mean and variance of each set of x.
func measureSets[T kernel.Float](r records, sets []measured, x []T, members int) {
	loan := pool.Borrow[T](2 * r.count())
	defer loan.Return()
	pairs := loan.Data
	if r.byColumns {
		columnMoments(r, pairs, x)
	} else {
		forRows(r.count(), r.Plane, func(first, rows int) { moments(pairs[2*first:], x[first*r.Plane:], rows, r.Plane, true) })
	}
	samples, longer := r.samples/r.Batch, r.samples%r.Batch*r.Channels // the first records have one sample more
	for i := range sets {
		sets[i].mean, sets[i].variance = 0, 0
	}
	for p, at := range inOrder(r.Planes) {
		sets[at.set].mean += float64(samples+flag(p < longer)) * float64(pairs[2*p])
	}
	for i := range sets {
		sets[i].mean /= float64(members)
	}
	share := 1 / float64(members)
	for p, at := range inOrder(r.Planes) {
		apart := float64(pairs[2*p]) - sets[at.set].mean
		sets[at.set].variance += float64(samples+flag(p < longer)) * share * (float64(pairs[2*p+1]) + apart*apart)
	}
}

func setMoments[T kernel.Float](k kernel.Moments) error {
	loan := pool.Borrow[measured](k.Sets())
	defer loan.Return()
	r, sets, x, extreme := recordsOf(k.Planes), loan.Data, kernel.Elems[T](k.X), false
	measureSets(r, sets, x, k.Members())
	for i, set := range sets {
		sets[i].unit = unitFor[T](set.mean, set.variance, k.Epsilon)
		extreme = extreme || sets[i].unit != 1
	}
	if extreme {
		scaled := pool.Borrow[T](len(x))
		defer scaled.Return()
		for p, at := range inOrder(k.Planes) {
			vec.Scale(scaled.Data[p*k.Plane:][:k.Plane], T(sets[at.set].unit), x[p*k.Plane:])
		}
		measureSets(r, sets, scaled.Data, k.Members())
	}
	means, scales, values := kernel.Elems[T](k.Mean), kernel.Elems[T](k.Scale), float64(k.Members()*k.Plane)
	for i, set := range sets {
		mean, step := set.mean, k.Momentum*set.variance*values/(values-1)
		if set.unit != 1 {
			mean, step = mean/set.unit, step/set.unit/set.unit
		}
		means[i], scales[i] = T(mean), T(scaleOf(set.variance, set.unit, k.Epsilon))
		if !k.Old.Mean.IsZero() {
			kernel.Elems[T](k.New.Mean)[i] = T((1-k.Momentum)*float64(kernel.Elems[T](k.Old.Mean)[i]) + k.Momentum*mean)
			kernel.Elems[T](k.New.Variance)[i] = T((1-k.Momentum)*float64(kernel.Elems[T](k.Old.Variance)[i]) + step)
		}
	}
	if !k.Old.Count.IsZero() {
		kernel.Elems[int64](k.New.Count)[0] = kernel.Elems[int64](k.Old.Count)[0] + 1
	}
	return nil
}

// standard is what standardises a set: (x - mean)·scale. The set's own scale differs if x is a copy.
type standard[T kernel.Float] struct{ mean, scale, ownScale T }

// source is X as the kernels read it: a copy in which any extreme sets are standardised, or else X itself.
type source[T kernel.Float] struct {
	x      kernel.Buffer
	sets   pool.Loan[standard[T]]
	copied *pool.Loan[T]
}

func sourceOf[T kernel.Float](k *kernel.NormPlanes) source[T] {
	s, means, extreme := source[T]{x: k.X, sets: pool.Borrow[standard[T]](k.Sets())}, kernel.Elems[T](k.Mean), false
	sets := s.sets.Data
	for i, scale := range kernel.Elems[T](k.Spread) {
		if k.Fixed {
			scale = T(scaleOf(float64(scale), 1, k.Epsilon))
		}
		sets[i], extreme = standard[T]{orZero(means, i), scale, scale}, extreme || isExtreme(scale)
	}
	if !extreme {
		return s
	}
	s.copied = new(pool.Borrow[T](k.X.Len))
	s.x = kernel.HostBuffer(s.copied.Data)
	copy(s.copied.Data, kernel.Elems[T](k.X))
	for p, at := range inOrder(k.Planes) {
		plane, set := s.copied.Data[p*k.Plane:][:k.Plane], sets[at.set]
		if isExtreme(set.scale) {
			standardise(plane, plane, set.mean, set.scale)
		}
	}
	for i := range sets {
		if isExtreme(sets[i].scale) {
			sets[i].mean, sets[i].scale = 0, 1
		}
	}
	return s
}

func (s source[T]) release() {
	s.sets.Return()
	if s.copied != nil {
		s.copied.Return()
	}
}

func planeNorm[T kernel.Float](k kernel.PlaneNorm) error {
	r, src := recordsOf(k.Planes), sourceOf[T](&k.NormPlanes)
	defer src.release()
	loan := pool.Borrow[line[T]](r.count())
	defer loan.Return()
	lines, sets, weight, bias := loan.Data, src.sets.Data, kernel.Elems[T](k.Weight), kernel.Elems[T](k.Bias)
	for p, at := range inOrder(r.Planes) {
		lines[p] = line[T]{sets[at.set].mean, sets[at.set].scale * weight[at.channel], orZero(bias, at.channel), 1}
	}
	floor := T(math.Inf(-1))
	if k.ReLU {
		floor = 0
	}
	mapPlanes(r, lines, k.Y, src.x, k.Residual, floor)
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
	r, src := recordsOf(k.Planes), sourceOf[T](&k.NormPlanes)
	defer src.release()
	loan := pool.Borrow[line[T]](r.count())
	defer loan.Return()
	lines, width, x, dSum := loan.Data, k.Plane, src.x, k.DY
	if k.ReLU {
		dSum = k.DSum
	}
	for p, at := range inOrder(r.Planes) {
		lines[p].mean = src.sets.Data[at.set].mean
	}
	sumsAt := func(lines []line[T], at, width int) {
		gradSums(lines, from[T](dSum, at), from[T](k.DY, at), from[T](k.Y, at), from[T](x, at), width, k.ReLU)
	}
	switch {
	case r.byColumns:
		columnGradSums(r, lines, dSum, k.DY, k.Y, x, k.ReLU)
	case width <= block:
		forRows(len(lines), width, func(first, rows int) { sumsAt(lines[first:][:rows], first*width, width) })
	default:
		forRows(len(lines), width, func(p, _ int) {
			var sum, dot float64
			for done := 0; done < width; done += block {
				sumsAt(lines[p:p+1], p*width+done, min(block, width-done))
				sum, dot = sum+float64(lines[p].offset), dot+float64(lines[p].slope)
			}
			lines[p].offset, lines[p].slope = T(sum), T(dot)
		})
	}
	solveLines(&k, r, src.sets.Data, lines)
	if k.Fixed {
		mapPlanes(r, lines, k.DX, dSum, kernel.Buffer{}, T(math.Inf(-1)))
	} else {
		mapPlanes(r, lines, k.DX, x, dSum, T(math.Inf(-1)))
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
func solveLines[T kernel.Float](k *kernel.PlaneNormGrad, r records, standards []standard[T], lines []line[T]) {
	weight, dWeight, dBias := kernel.Elems[T](k.Weight), kernel.Elems[T](k.DWeight), kernel.Elems[T](k.DBias)
	loan := zeros[struct{ sum, dot float64 }](k.Channels + k.Sets())
	defer loan.Return()
	channels, sets, share := loan.Data[:k.Channels], loan.Data[k.Channels:], 1/float64(k.Members()*k.Plane)
	for p, at := range inOrder(r.Planes) {
		channel, set, w := &channels[at.channel], &sets[at.set], float64(weight[at.channel])
		sum, dot := float64(lines[p].offset), float64(lines[p].slope)*float64(standards[at.set].scale)
		channel.sum, channel.dot = channel.sum+sum, channel.dot+dot
		set.sum, set.dot = set.sum+w*sum, set.dot+w*dot
	}
	for c, total := range channels {
		dWeight[c], dBias[c] = T(total.dot), T(total.sum)
	}
	for p, at := range inOrder(r.Planes) {
		l, set, s := &lines[p], &sets[at.set], &standards[at.set]
		gain, factor := weight[at.channel]*s.ownScale, -float64(s.ownScale)*share
		if k.Fixed {
			*l = line[T]{slope: gain}
		} else {
			l.slope, l.offset, l.gain = T(set.dot*float64(s.scale)*factor), T(set.sum*factor), gain
		}
	}
}

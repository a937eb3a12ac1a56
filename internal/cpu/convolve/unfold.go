package convolve

import (
	"github.com/nn/nn/internal/cpu/gemm"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

// unfolding is a pass as matrix products that round to bfloat16. With the channels last, what a cell reads is a run
// for each tap, and those runs are copied side by side into a row of one operand.
//
// Winograd's method never rounds. Its large tiles would magnify the errors, and its small ones in bfloat16 save no
// more than the large ones do in float32.
type unfolding[T kernel.Float] struct {
	*problem
	src    []T // with the channels last
	sweeps []sweep
}

// sweep is the cells of one phase of dst.
type sweep struct {
	first, cells kernel.Spatial
	taps         []placedTap
}

// The most that one product takes.
const (
	unfoldedCells = 192
	unfoldedTerms = 512
)

func sweepsOf(p *problem) (all []sweep) {
	for _, phases := range points(p.phaseCounts()) {
		var s sweep
		for a, x := range p.axes {
			s.first[a] = x.phases[phases[a]].first
			s.cells[a] = ints.CeilDiv(max(x.dst-s.first[a], 0), x.cell)
		}
		p.eachTap(phases, func(weight int, offset kernel.Spatial) {
			s.taps = append(s.taps, placedTap{weight: weight, offset: offset})
		})
		all = append(all, s)
	}
	return all
}

// unfolds reports whether a pass that may round is likely to be faster so. The plan's model counts a cycle for a
// line's multiply-add, and the processors that round take half of that in float32 and a quarter in bfloat16.
func (k *Kernels[T]) unfolds(key planKey, w kernel.Buffer, mayRound bool) bool {
	const product, unfold, transpose, arrange = 0.29, 3.5, 10, 30 // cycles for each line
	in, out, taps, lanes := key.GroupIn(), key.GroupOut(), key.Kernel.Volume(), k.routines.Lanes
	if key.pass != forward {
		in, out = out, in
	}
	if !mayRound || in < lanes || !gemm.RepaysPairing[T](in*taps, out) {
		return false
	}
	key.fixed = w.Memo != nil
	unfolded := float64(key.Batch*key.Out.Volume()) * float64(key.Groups*in*taps)
	cycles := unfolded*(product*float64(ints.RoundUp(out, lanes))+unfold) +
		transpose*float64(key.Batch*(key.InChannels*key.In.Volume()+key.OutChannels*key.Out.Volume()))
	if !key.fixed {
		cycles += arrange * float64(w.Len)
	}
	p := k.cache.get(k.routines, key)
	return cycles/float64(lanes*p.workers)+4*forkCycles < float64(p.cycles)/2
}

// transposeEach transposes each [rows, columns] matrix of src, in parallel.
func transposeEach[T kernel.Float](dst, src []T, rows, columns int, then kernel.Activation) {
	const side = 64
	size, parts := rows*columns, ints.CeilDiv(columns, side)
	pool.For(len(src)/size*parts, sumGrain*parts/size, func(from, to int) {
		for i := from; i < to; i++ {
			first, end := pool.Span(columns, parts, i%parts)
			part := dst[i/parts*size+first*rows:][:(end-first)*rows]
			vec.Transpose(part, rows, src[i/parts*size+first:], columns, rows, end-first)
			vec.Activate(then, part, part)
		}
	})
}

// transposed lends the transpose of each [rows, columns] matrix of src.
func transposed[T kernel.Float](src []T, rows, columns int) pool.Loan[T] {
	loan := pool.Borrow[T](len(src))
	transposeEach(loan.Data, src, rows, columns, kernel.Identity)
	return loan
}

// eachRun visits some cells of a sweep, counted through the batch, a row at a time. It gives the place of the
// first among them, its image and its position, and their number.
func (s *sweep) eachRun(from, to int, visit func(row, image int, at kernel.Spatial, n int)) {
	for i, n := from, 0; i < to; i += n {
		line := i / s.cells[2]
		at := kernel.Spatial{line / s.cells[1] % s.cells[0], line % s.cells[1], i % s.cells[2]}
		n = min(s.cells[2]-at[2], to-i)
		visit(i-from, line/s.cells[1]/s.cells[0], at, n)
	}
}

// unfold fills a row of dst for each of some cells, with a group's channels at each of the taps.
func (u *unfolding[T]) unfold(dst gemm.Matrix[T], s *sweep, taps []placedTap, group, from, to int) {
	channels, size, x := u.groups*u.in, u.srcSize(), &u.axes[2]
	s.eachRun(from, to, func(row, image int, cell kernel.Spatial, n int) {
		for t, tap := range taps {
			rows, at := dst.From(row, t*u.in), tap.offset
			for a := range at {
				at[a] += cell[a] * u.axes[a].step
			}
			first, end := min(ints.CeilDiv(max(-at[2], 0), x.step), n), min(ints.CeilDiv(max(x.src-at[2], 0), x.step), n)
			if first >= end || !u.axes[0].holds(at[0]) || !u.axes[1].holds(at[1]) {
				first, end = 0, 0
			} else {
				src := u.src[(image*size.Volume()+index(size, at)+first*x.step)*channels+group*u.in:]
				vec.CopyRows(rows.From(first, 0).Data, rows.Stride, src, x.step*channels, end-first, u.in)
			}
			for i := range n {
				if i < first || i >= end {
					clear(rows.Data[i*rows.Stride:][:u.in])
				}
			}
		}
	})
}

// pairedFilters returns the right operand of each group's sweeps, [taps·in, out], in memory from take.
func (u *unfolding[T]) pairedFilters(g *kernel.ConvGeometry, w kernel.Buffer, backward bool,
	take func(n int) []T) (all []gemm.Matrix[T]) {
	defer widen[T](&w).Return()
	taps, filter := u.kernel.Volume(), g.GroupIn()*u.kernel.Volume()
	byTap := transposed(kernel.Elems[T](w), g.GroupIn(), taps)
	defer byTap.Return()
	turned := pool.Borrow[T](w.Len / u.groups)
	defer turned.Return()
	for group := range u.groups {
		filters := byTap.Data[group*g.GroupOut()*filter:]
		for _, s := range u.sweeps {
			b, terms := gemm.Columns(filters, filter), len(s.taps)*u.in
			if backward {
				b = gemm.Rows(turned.Data, u.out)
				for t, tap := range s.taps {
					vec.CopyRows(b.From(t*u.in, 0).Data, u.out, filters[tap.weight*u.out:], filter, u.in, u.out)
				}
			}
			all = append(all, gemm.Pair(take(gemm.PairedLen(terms, u.out)), b, terms, u.out))
		}
	}
	return all
}

// produceUnfolded runs the forward pass or the input gradient.
func produceUnfolded[T kernel.Float](g *kernel.ConvGeometry, backward bool, dst, src, w, bias kernel.Buffer, fn kernel.Activation) {
	p := newProblem(g, backward)
	srcLast := transposed(kernel.Elems[T](src), p.groups*p.in, p.srcSize().Volume())
	defer srcLast.Return()
	u := &unfolding[T]{p, srcLast.Data, sweepsOf(p)}
	var filters []gemm.Matrix[T]
	if w.Memo != nil {
		key := packing{ConvGeometry: *g, backward: backward}
		key.Batch, key.In, key.Out, key.PadEnd = 0, kernel.Spatial{}, kernel.Spatial{}, kernel.Spatial{}
		filters = kernel.Derived(w, key, func() []gemm.Matrix[T] { return u.pairedFilters(g, w, backward, pool.New[T]) })
	} else {
		room := pool.Borrow[T](p.groups * gemm.PairedLen(p.kernel.Volume()*(p.in+1), p.out))
		defer room.Return()
		filters = u.pairedFilters(g, w, backward, func(n int) (front []T) {
			front, room.Data = room.Data[:n], room.Data[n:]
			return front
		})
	}
	dstLast := pool.Borrow[T](dst.Len)
	defer dstLast.Return()
	if p.phaseCounts() != p.cellSize() || backward && p.cellSize() != g.Stride { // some elements are in no phase
		if clear(dstLast.Data); !bias.IsZero() {
			vec.CopyRows(dstLast.Data, bias.Len, kernel.Elems[T](bias), 0, dst.Len/bias.Len, bias.Len)
		}
	}
	for i := range u.sweeps {
		u.runSweep(dstLast.Data, i, filters, kernel.Elems[T](bias))
	}
	transposeEach(kernel.Elems[T](dst), dstLast.Data, p.dstSize().Volume(), p.groups*p.out, fn)
}

// runSweep computes the elements of dst, whose channels are last, that are in one phase.
func (u *unfolding[T]) runSweep(dst []T, phase int, filters []gemm.Matrix[T], bias []T) {
	s, size, channels := &u.sweeps[phase], u.dstSize(), u.groups*u.out
	cells, atOnce := u.batch*s.cells.Volume(), ints.RoundUp(max(unfoldedTerms/u.in, 1), 1+u.in%2) // pairs stay whole
	boxes := min(ints.RoundUp(ints.CeilDiv(cells, unfoldedCells), pool.Workers()), cells)
	stride := min(atOnce, len(s.taps)) * u.in
	pool.RunWith(u.groups*boxes, unfoldedCells*(u.out+stride), func(task int, scratch []T) {
		group := task / boxes
		from, to := pool.Span(cells, boxes, task%boxes)
		p := gemm.Product[T]{M: to - from, N: u.out, A: gemm.Rows(scratch[unfoldedCells*u.out:], stride),
			C: scratch, CStride: u.out, MayRound: true}
		if bias != nil {
			p.Bias = bias[group*u.out:][:u.out]
		}
		for t := 0; t < len(s.taps); t += atOnce {
			taps := s.taps[t:min(t+atOnce, len(s.taps))]
			u.unfold(p.A, s, taps, group, from, to)
			p.K, p.B = len(taps)*u.in, filters[group*len(u.sweeps)+phase].From(t*u.in, 0)
			p.RunSerial()
			p.Accumulate, p.Bias = true, nil
		}
		s.eachRun(from, to, func(row, image int, at kernel.Spatial, n int) {
			for a := range at {
				at[a] = at[a]*u.axes[a].cell + s.first[a]
			}
			vec.CopyRows(dst[(image*size.Volume()+index(size, at))*channels+group*u.out:], u.axes[2].cell*channels,
				p.C[row*u.out:], u.out, n, u.out)
		})
	})
}

// weightGradUnfolded gives each task a tap of a group, and a shard of the cells. Shards are summed in order.
func weightGradUnfolded[T kernel.Float](c *kernel.ConvWeightGrad) {
	p, dy := newProblem(&c.ConvGeometry, false), kernel.Elems[T](c.DY)
	xLast, dyLast := transposed(kernel.Elems[T](c.X), c.InChannels, c.In.Volume()), transposed(dy, c.OutChannels, c.Out.Volume())
	defer xLast.Return()
	defer dyLast.Return()
	u := &unfolding[T]{p, xLast.Data, sweepsOf(p)}
	s, taps, cells := &u.sweeps[0], c.Kernel.Volume(), c.Batch*c.Out.Volume()
	shards := min(pool.Workers()/gcd(pool.Workers(), c.Groups*taps), ints.CeilDiv(cells, unfoldedCells))
	sums := pool.Borrow[T](shards * c.DW.Len) // each [OutChannels, taps, GroupIn]
	defer sums.Return()
	pool.RunWith(shards*c.Groups*taps, unfoldedTerms*u.in, func(task int, scratch []T) {
		shard, group, tap := task/taps/c.Groups, task/taps%c.Groups, task%taps
		first, end := pool.Span(cells, shards, shard)
		for from := first; from < end; from += unfoldedTerms {
			b, to := gemm.Rows(scratch, u.in), min(from+unfoldedTerms, end)
			u.unfold(b, s, s.taps[tap:tap+1], group, from, to)
			gemm.Product[T]{M: u.out, N: u.in, K: to - from, B: b, Accumulate: from > first, MayRound: true,
				A: gemm.Columns(dyLast.Data[from*c.OutChannels+group*u.out:], c.OutChannels),
				C: sums.Data[shard*c.DW.Len+(group*u.out*taps+tap)*u.in:], CStride: taps * u.in}.RunSerial()
		}
	})
	total := sums.Data[:c.DW.Len]
	if shards > 1 {
		pool.For(len(total), sumGrain/shards, func(from, to int) {
			vec.AddColumnSums(total[from:to], sums.Data[len(total)+from:], shards-1, len(total))
		})
	}
	transposeEach(kernel.Elems[T](c.DW), total, taps, u.in, kernel.Identity)
	sumPlanes(kernel.Elems[T](c.DBias), dy, c.Out.Volume())
}

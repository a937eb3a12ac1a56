//go:build gpu

package cuda

import (
	"math"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

func init() {
	implement(floats, func(q *queue, k kernel.Recur) {
		k.X, k.Weight = q.inType(k.Elem(), k.X), q.inType(k.Elem(), k.Weight)
		q.recur(k, q.residenceFor(k.Recurrence))
	})
	implement(floats, func(q *queue, k kernel.RecurGrad) { q.recurGrad(k, q.residenceFor(k.Recurrence)) })
}

// These are the constants of recurrent.cu.
const (
	tileRows, tileUnits = 4, 8
	residentBlock       = 512
	weightSkew          = 4
	counterPitch        = 32
)

// recurrence is Recurrence in recurrent.cu.
type recurrence struct {
	cell                        kernel.Cell
	count, steps, batch, hidden int
	reverse                     bool
	weight                      kernel.Buffer
	lengths                     indices
	gates, extra, previous      kernel.Buffer
}

func (q *queue) recurrence(k kernel.Recurrence) recurrence {
	return recurrence{k.Cell, k.Cell.Gates(), k.Steps, k.Batch, k.Hidden, k.Reverse, k.Weight, q.indices(k.Lengths), k.Gates, k.Extra, k.Previous}
}

// recurrentPass is what differs between forward and backward.
type recurrentPass struct {
	phaseKernel, residentKernel string
	weight                      matrix // [published·hidden, products·hidden]
	published, products         int    // values for each unit
}

func (q *queue) recur(k kernel.Recur, plan residence) {
	pass := recurrentPass{"recurrent.recur_phase", "recurrent.recur_resident", dense(k.Weight, k.Hidden, k.Width()), 1, k.Cell.Gates()}
	q.runPass(k.Recurrence, pass, plan, struct { // Forward in recurrent.cu
		recurrence
		x       kernel.Buffer
		index   indices
		rows    int
		buffers [7]kernel.Buffer
	}{q.recurrence(k.Recurrence), k.X, q.indices(k.Index), k.X.Len / k.Width(),
		[...]kernel.Buffer{k.InputBias, k.HiddenBias, k.H0, k.C0, k.Y, k.H, k.C}})
}

func (q *queue) recurGrad(k kernel.RecurGrad, plan residence) {
	pass := recurrentPass{"recurrent.recur_grad_phase", "recurrent.recur_grad_resident", dense(k.Weight, k.Hidden, k.Width()).transposed(), k.Cell.Gates(), 1}
	q.runPass(k.Recurrence, pass, plan, struct { // Backward in recurrent.cu
		recurrence
		buffers [7]kernel.Buffer
	}{q.recurrence(k.Recurrence), [...]kernel.Buffer{k.DY, k.DH, k.DC, k.DX, k.DProduct, k.DH0, k.DC0}})
}

// runPass takes one launch for the whole pass if it has a residence, and otherwise a product and a launch a step.
func (q *queue) runPass(k kernel.Recurrence, pass recurrentPass, plan residence, arguments any) {
	dt := k.Elem()
	if plan != (residence{}) {
		size := plan.grid(k)
		counterBytes, values := 4*counterPitch*size.blocks[1], 2*size.blocks[1]*plan.down*tileRows*pass.published*plan.depth
		memory := q.scratch(tensor.Uint8, counterBytes+values*int(dt.Size()))
		q.fill(kernel.Fill{Dst: memory})
		q.launch(pass.residentKernel, dt, size, arguments, plan, memory.View(counterBytes, dt, values), memory)
		return
	}
	units := k.Batch * k.Hidden
	products, published, state := q.scratch(dt, pass.products*units), q.scratch(dt, pass.published*units), q.scratch(dt, 2*units)
	p := product{b: pass.weight, batches: 1, m: k.Batch, n: pass.products * k.Hidden, k: pass.published * k.Hidden, tf32: true}
	p.c, p.a = dense(products, p.m, p.n), dense(published, p.m, p.k)
	if q.rounds(k.MayRound) {
		p.mayRound, p.b.data = true, q.inType(bfloat16, p.b.data)
	}
	for phase := range k.Steps + 1 {
		if phase > 0 {
			q.multiply(p)
		}
		q.launch(pass.phaseKernel, dt, q.flat(units), arguments, phase, products, published, state)
	}
}

// residence is how a pass keeps its weights on the chip: each block has down × across tiles of
// sequences by units. It is Residence in recurrent.cu, and zero if they do not fit.
type residence struct{ down, across, depth int }

func (r residence) grid(k kernel.Recurrence) grid {
	gates, tiles := k.Cell.Gates(), r.down*r.across
	size := grid{
		blocks:      [3]int{ints.CeilDiv(k.Hidden, r.across*tileUnits), ints.CeilDiv(k.Batch, r.down*tileRows)},
		threads:     [3]int{min(tiles*gates*warp, residentBlock)},
		sharedBytes: gates * (r.across*tileUnits*(r.depth+weightSkew) + tiles*warp) * int(k.Elem().Size()),
	}
	size.together = size.blocks[0] > 1
	return size
}

// cycles estimates the time of a step from its instructions, its traffic and its meeting of blocks.
func (r residence) cycles(k kernel.Recurrence) int {
	const schedulers, perRound, perProduct, elemsPerCycle, meeting = 4, 150, 130, 16, 2000
	gates := k.Cell.Gates()
	n := ints.CeilDiv(r.down*r.across*gates, schedulers)*(ints.CeilDiv(r.depth, 4*warp)*perRound+perProduct) +
		(r.down*tileRows+r.across*tileUnits/k.Steps)*gates*r.depth/elemsPerCycle
	if r.across*tileUnits < k.Hidden {
		n += meeting
	}
	return n
}

// residenceFor returns the fastest division that has at most one block for each processor.
func (q *queue) residenceFor(k kernel.Recurrence) (best residence) {
	const mostTiles = residentBlock / warp
	columns, rows, least := ints.CeilDiv(k.Hidden, tileUnits), ints.CeilDiv(k.Batch, tileRows), math.MaxInt
	for across := ints.CeilDiv(columns, q.processors); across <= min(columns, mostTiles); across++ {
		r := residence{ints.CeilDiv(rows, q.processors/ints.CeilDiv(columns, across)), across, columns * tileUnits}
		size := r.grid(k)
		fits := r.down*across <= mostTiles && size.sharedBytes <= q.maxSharedBytes && (q.cooperative || !size.together)
		if fits && r.cycles(k) < least {
			best, least = r, r.cycles(k)
		}
	}
	return best
}

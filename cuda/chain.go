//go:build gpu

package cuda

import (
	"math"
	"slices"

	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

func init() { implement(floats, (*queue).chain) }

// program is Program in chain.cu.
type program struct {
	size, width, run, span, lines, rounds, length int

	code [kernel.MaxInstructions]instruction
}

type instruction struct {
	fields uint64 // a byte each
	rounds uint64 // its high half is summing
	data   uint64
	p, q   uint64
}

func (q *queue) chain(k kernel.Chain) {
	p, size := q.linesOf(k)
	var closing [kernel.MaxSums]kernel.Sum // of the partial results
	sums, rounds := 0, roundsOf(k.Program, &p.rounds)
	for i := range k.Program.Code {
		in := &k.Program.Code[i]
		var data kernel.Buffer
		switch {
		case in.Action == kernel.DoLoad:
			data = k.In[in.Buffer]
		case in.Buffer >= 0:
			data = k.Out[in.Buffer]
		}
		switch in.Action {
		case kernel.DoSumRuns:
			closing[sums] = kernel.Sum{Dst: data, Outer: data.Len, Len: p.lines / data.Len, Inner: 1, Divisor: in.P}
		case kernel.DoSumColumns:
			teams := min(p.lines, size.blocks[0]*max(size.threads[1], 1))
			closing[sums] = kernel.Sum{Dst: data, Outer: 1, Len: teams, Inner: data.Len, Divisor: in.P}
		}
		if in.Action > kernel.DoSumRow {
			data = q.scratch(k.Elem(), data.Len*closing[sums].Len)
			closing[sums].X = data
		}
		p.code[i] = encode(k.Program, in, sums)
		p.code[i].rounds, p.code[i].data = rounds[i], uint64(q.pointer(data))
		if in.Action.IsSum() {
			sums++
		}
	}
	q.launch("chain.chain", k.Elem(), size, p)
	for _, sum := range closing[:sums] {
		if !sum.X.IsZero() {
			q.sum(sum)
		}
	}
}

// linesOf cuts the work into lines, none of which crosses the end of a sum.
func (q *queue) linesOf(k kernel.Chain) (p program, _ grid) {
	const span = 16 * warp
	c := k.Program
	p = program{size: c.Rows * c.Width, width: c.Width, run: c.Rows * c.Width, span: span, length: len(c.Code)}
	for _, in := range c.Code {
		if in.Action == kernel.DoSumRuns && k.Out[in.Buffer].Len > 1 {
			p.run = c.Width
		}
	}
	if c.NeedsWholeRows() {
		p.run, p.span = c.Width, c.Width
	}
	p.lines = p.size / p.run * ints.CeilDiv(p.run, p.span)
	size := q.rows(p.lines, min(p.span, p.run))
	if c.Has(kernel.DoSumColumns) { // each row of threads has partial sums of its own
		size.blocks[0] = min(size.blocks[0], 2*q.processors)
	}
	return p, size
}

// roundsOf returns the masks of each instruction, and sets the number of rounds.
func roundsOf(c *kernel.Program, count *int) (masks [kernel.MaxInstructions]uint64) {
	var ready [kernel.MaxInstructions]int // the first round in which the operands are known
	*count = 1
	for i, in := range c.Code {
		for _, o := range in.Operands {
			ready[i] = max(ready[i], ready[o])
			if c.Code[o].Action == kernel.DoSumRow {
				ready[i] = max(ready[i], ready[o]+1)
			}
		}
		*count = max(*count, ready[i]+1)
	}
	last := uint64(1) << (*count - 1)
	for i := range slices.Backward(c.Code) {
		in := &c.Code[i]
		if in.Action > kernel.DoLoad && !in.Action.IsSum() && in.Buffer >= 0 {
			masks[i] |= last
		}
		wanted := masks[i]
		if in.Action.IsSum() {
			wanted = 1 << ready[i]
			masks[i] |= wanted << 32
		}
		for _, o := range in.Operands {
			masks[o] |= wanted
		}
	}
	return masks
}

func encode(c *kernel.Program, in *kernel.Instruction, sum int) instruction {
	fields := [8]int{0: int(in.Action), 1: int(in.Fn) + int(in.Operator) + int(in.Relation), 2: in.Register, 6: sum}
	for i, o := range in.Operands {
		fields[3+i] = c.Code[o].Register
	}
	if in.PerRow || in.Spread.Wide {
		fields[7] = 1
	}
	encoded := instruction{p: math.Float64bits(in.P), q: math.Float64bits(in.Q)}
	if in.Action == kernel.DoLoad {
		encoded.p, encoded.q = uint64(in.Spread.Every), uint64(in.Spread.Count)
	}
	for i, field := range fields {
		encoded.fields |= uint64(field) << (8 * i)
	}
	return encoded
}

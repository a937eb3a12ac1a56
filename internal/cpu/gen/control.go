package main

import (
	"fmt"
	"math"
	"slices"

	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// Imm returns an immediate operand for 64-bit arithmetic.
func Imm(n int) Op {
	if n < 0 {
		return operand.I32(n)
	}
	return operand.U32(n)
}

// NewLabel returns a label that is unique in the kernel, to be placed with Mark.
func (v *Vec) NewLabel(hint string) operand.LabelRef {
	v.labels++
	return operand.LabelRef(fmt.Sprint(hint, v.labels))
}

// Mark places a label.
func (v *Vec) Mark(label operand.LabelRef) { v.Label(string(label)) }

// Copy returns a new general register with the value of x.
func (v *Vec) Copy(x Op) GP {
	r := v.GP64()
	v.MOVQ(x, r)
	return r
}

// Address returns a new general register that points to m.
func (v *Vec) Address(m Mem) GP {
	r := v.GP64()
	v.LEAQ(m, r)
	return r
}

// Unless runs body unless the conditional jump, such as v.JEQ, is taken.
func (v *Vec) Unless(jump func(Op), body func()) {
	skip := v.NewLabel("skip")
	jump(skip)
	body()
	v.Mark(skip)
}

// Consume runs body and takes step from n for as long as n is at least step.
func (v *Vec) Consume(n GP, step int, body func()) {
	v.SUBQ(Imm(step), n)
	v.Unless(v.JLT, func() {
		loop := v.NewLabel("loop")
		v.Mark(loop)
		body()
		v.SUBQ(Imm(step), n)
		v.JGE(loop)
	})
	v.ADDQ(Imm(step), n)
}

// Repeat runs body n times, which may be none.
func (v *Vec) Repeat(n Op, body func()) { v.Consume(v.Copy(n), 1, body) }

// Switch runs body for the value of selector, which is in [0, cases).
func (v *Vec) Switch(selector GP, cases int, body func(value int)) {
	done := v.NewLabel("done")
	v.SwitchThen(done, selector, cases, body)
	v.Mark(done)
}

// SwitchThen is Switch, which then goes to a label.
func (v *Vec) SwitchThen(then operand.LabelRef, selector GP, cases int, body func(value int)) {
	var search func(from, to int)
	search = func(from, to int) {
		if to-from == 1 {
			body(from)
			v.JMP(then)
			return
		}
		middle := (from + to) / 2
		v.CMPQ(selector, Imm(middle))
		v.Unless(v.JGE, func() { search(from, middle) })
		search(middle, to)
	}
	search(0, cases)
}

// TailMask returns a mask of the first n lanes, for n in [0, Lanes].
func (v *Vec) TailMask(n GP) Reg {
	if v.Wide() {
		return v.wideTailMask(n)
	}
	table := v.Address(v.Table(append(slices.Repeat([]uint64{math.MaxUint64}, v.Lanes), make([]uint64, v.Lanes)...)...))
	back := v.Copy(n)
	v.NEGQ(back)
	return v.Load(Mem{Base: table, Index: back, Scale: uint8(v.Size), Disp: v.Bytes})
}

// LoadMasked reads the lanes of mask, or all if it is nil. The others are 0 and cannot fault.
func (v *Vec) LoadMasked(m Mem, mask Reg) Reg {
	if mask == nil {
		return v.Load(m)
	}
	return v.apply("VMASKMOV", m, mask)
}

// StoreMasked writes the lanes of mask, or all if it is nil. A mask makes it slow on AMD.
func (v *Vec) StoreMasked(m Mem, mask, x Reg) {
	if mask == nil {
		v.Store(m, x)
		return
	}
	v.Packed("VMASKMOV", x, mask, m)
}

// Cursor is one vector's place in a loop over elements.
type Cursor struct {
	Slot  int // which of the unrolled copies this is, for choosing an accumulator
	Index GP  // of the first element of slot 0
	Mask  Reg // nil but in the last, partial vector
	v     *Vec
}

// At returns the address of the vector in the array that starts at base.
func (c Cursor) At(base reg.Register) Mem {
	return Mem{Base: base, Index: c.Index, Scale: uint8(c.v.Size), Disp: c.Slot * c.v.Bytes}
}

// Load reads from the array that starts at base. Lanes past the end are 0.
func (c Cursor) Load(base reg.Register) Reg { return c.v.LoadMasked(c.At(base), c.Mask) }

// Store writes to the array that starts at base.
func (c Cursor) Store(base reg.Register, x Reg) { c.v.StoreMasked(c.At(base), c.Mask, x) }

// Pad returns x with filler in the lanes past the end.
func (c Cursor) Pad(x Reg, filler float64) Reg {
	if c.Mask == nil {
		return x
	}
	return c.v.Select(c.Mask, x, c.v.Const(filler))
}

// Blocks covers n elements: unroll vectors at a time, then single ones, then a partial one.
func (v *Vec) Blocks(n Op, unroll int, body func(at []Cursor)) {
	v.Strips(n, slices.Compact([]int{unroll, 1}), body)
}

// Strips is Blocks with several counts of vectors, which fall to 1.
func (v *Vec) Strips(n Op, counts []int, body func(at []Cursor)) {
	left, index := v.Copy(n), v.GP64()
	v.XORQ(index, index)
	for _, count := range counts {
		cursors := make([]Cursor, count)
		for slot := range cursors {
			cursors[slot] = Cursor{Slot: slot, Index: index, v: v}
		}
		v.Consume(left, count*v.Lanes, func() {
			body(cursors)
			v.ADDQ(Imm(count*v.Lanes), index)
		})
	}
	v.Unless(v.JEQ, func() { body([]Cursor{{Index: index, Mask: v.TailMask(left), v: v}}) })
}

// Loop runs body on each vector of n elements. The unrolled copies are interleaved to
// hide latency, so body must not branch, and needs its registers unroll times over.
func (v *Vec) Loop(n Op, unroll int, body func(at Cursor)) {
	v.Blocks(n, unroll, func(at []Cursor) { v.Interleave(len(at), func(i int) { body(at[i]) }) })
}

// Interleave emits n independent runs of straight code, an instruction from each in turn.
func (v *Vec) Interleave(n int, body func(i int)) {
	fn := v.function()
	start, longest := len(fn.Nodes), 0
	runs := make([][]ir.Node, n)
	for i := range runs {
		body(i)
		runs[i], fn.Nodes = slices.Clone(fn.Nodes[start:]), fn.Nodes[:start]
		longest = max(longest, len(runs[i]))
	}
	for step := range longest {
		for _, run := range runs {
			if step < len(run) {
				fn.AddNode(run[step])
			}
		}
	}
}

// Strided addresses up to 8 rows that start stride bytes apart, without arithmetic at each use.
type Strided struct{ multiples map[int]GP }

// Strided prepares for the given number of rows. Past 3, every second row takes a register.
func (v *Vec) Strided(stride GP, rows int) Strided {
	s := Strided{map[int]GP{1: stride}}
	for odd := 3; odd < rows; odd += 2 {
		s.multiples[odd] = v.Address(Mem{Base: s.multiples[odd-2], Index: stride, Scale: 2})
	}
	return s
}

// Row returns the address of row i, where base points to row 0.
func (s Strided) Row(base reg.Register, i int) Mem {
	if i == 0 {
		return Mem{Base: base}
	}
	scale := i & -i
	return Mem{Base: base, Index: s.multiples[i/scale], Scale: uint8(scale)}
}

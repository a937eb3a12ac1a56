package main

import (
	"strings"

	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/operand"
)

// lineBytes is the size of a line of package lines, whose types say what these kernels do.
const lineBytes = 64

const productSignature = "(c, a, b, add []T, addStep int, rows, depth []int, " +
	"batch struct{ Count, C, A, B, Add, Ahead, Next int; Team struct{ Others, C, B, Add int } })"

func init() {
	family("lines", "product", func(f *File) {
		f.WideKernel("broadcast", productSignature, func(v *Vec) {
			addTerm := func(a Mem, b, sums []Reg) {
				if len(sums) == 1 {
					v.instruction(pick(v, "VFMADD231PS_BCST", "VFMADD231PD_BCST"), a, b[0], sums[0])
					return
				}
				x := v.Broadcast(a)
				for i, sum := range sums {
					v.AddProduct(sum, x, b[i])
				}
			}
			broadcastProducts(v, addTerm)
		})
		f.WideKernel("lanewise", productSignature, func(v *Vec) {
			lineProducts(v, 1, func(a Mem, b, sums []Reg) {
				for i, sum := range sums {
					v.AddProduct(sum, b[i], a.Offset(i*v.Bytes))
				}
			})
		})
		f.WideKernel("sum", "(dst, src []T)", func(v *Vec) { addLines(v, func(sum Reg, x Mem) { v.AddTo(sum, x) }) })
	})
}

// This matches the constant of package lines.
const maxTeam = 4

// broadcastProducts is lineProducts that takes a whole team with AVX-512.
func broadcastProducts(v *Vec, addTerm func(a Mem, b, sums []Reg)) {
	if !v.Wide() {
		lineProducts(v, 1, addTerm)
		return
	}
	v.Switch(v.Copy(place(v.Param("batch").Field("Team").Field("Others"))), maxTeam, func(others int) { lineProducts(v, 1+others, addTerm) })
}

// lineVectors returns the number of vectors in a line.
func (v *Vec) lineVectors() int { return lineBytes / v.Bytes }

// element returns the address of element i of an array.
func (v *Vec) element(array, i GP) Mem { return Mem{Base: array, Index: i, Scale: uint8(v.Size)} }

// eachOffset runs body for each of a list of offsets, with a place in an array that moves on by
// step bytes each time. Both are arguments.
func eachOffset(v *Vec, list, array string, step int, body func(offset, place GP)) {
	place, end, k, loop := v.Pointer(array), v.Pointer(list), v.Len(list), v.NewLabel(list)
	v.LEAQ(Mem{Base: end, Index: k, Scale: 8}, end)
	v.NEGQ(k)
	v.Mark(loop)
	body(v.Copy(Mem{Base: end, Index: k, Scale: 8}), place)
	v.ADDQ(Imm(step), place)
	v.INCQ(k)
	v.JNE(loop)
}

// place returns where a part of an argument lies.
func place(part gotypes.Component) Mem {
	resolved, err := part.Resolve()
	if err != nil {
		panic(err)
	}
	return resolved.Addr
}

// lineProducts runs a batch, and keeps its place in the arguments themselves.
func lineProducts(v *Vec, team int, addTerm func(a Mem, b, sums []Reg)) {
	batch, next := v.Param("batch"), v.NewLabel("batch")
	v.Mark(next)
	lineProduct(v, team, addTerm)
	for _, field := range []string{"C", "A", "B", "Add"} {
		step := v.Copy(place(batch.Field(field)))
		v.IMUL3Q(Imm(v.Size), step, step)
		v.ADDQ(step, place(v.Param(strings.ToLower(field)).Base()))
	}
	v.DECQ(place(batch.Field("Count")))
	v.JGT(next)
}

// rowGroups takes the rows of a product some at a time, and keeps their sums in registers.
type rowGroups struct {
	*Vec
	team                int
	addTerm             func(a Mem, b, sums []Reg)
	ahead               GP
	c, add, rows        Mem
	left, addStep, pace Mem
}

// lineProduct takes six rows at a time. Of seven or eight it takes four first, since fewer
// than four wait on their own results.
func lineProduct(v *Vec, team int, addTerm func(a Mem, b, sums []Reg)) {
	const most, enough = 6, 4
	local := func(x GP) Mem {
		slot := v.AllocLocal(8)
		v.MOVQ(x, slot)
		return slot
	}
	g := rowGroups{Vec: v, team: team, addTerm: addTerm,
		c: local(v.Pointer("c")), add: local(v.Pointer("add")), rows: local(v.Pointer("rows")),
		left: local(v.Len("rows")), addStep: local(v.Stride("addStep")), pace: v.AllocLocal(8)}
	g.ahead = v.Address(v.element(v.Pointer("b"), v.Copy(place(v.Param("batch").Field("Next")))))
	next, done := v.NewLabel("rows"), v.NewLabel("group")
	v.Mark(next)
	if v.Wide() && team == 1 {
		for _, n := range []int{16, 8} {
			for _, step := range []int{v.Lanes, 1, 2} {
				g.ifEvenlySpaced(n, step, done)
			}
		}
	}
	count := v.Copy(g.left)
	v.CMPQ(count, Imm(most))
	v.Unless(v.JLE, func() {
		v.CMPQ(count, Imm(2*enough))
		v.MOVQ(Imm(most), count)
		v.CMOVQLE(v.Copy(Imm(enough)), count)
	})
	v.DECQ(count)
	v.SwitchThen(done, count, most, func(last int) {
		starts, rows := make([]GP, last+1), v.Copy(g.rows)
		for i := range starts {
			starts[i] = g.start(rows, i)
		}
		g.multiply(len(starts), func(offset GP) func(int) Mem {
			return func(i int) Mem { return v.element(starts[i], offset) }
		})
	})
	v.Mark(done)
	v.CMPQ(g.left, Imm(0))
	v.JGT(next)
}

func (g rowGroups) start(rows GP, row int) GP {
	return g.Address(g.element(g.Pointer("a"), g.Copy(Mem{Base: rows, Disp: 8 * row})))
}

// ifEvenlySpaced takes the next n rows, and goes to done, if they are step elements apart and leave none or
// enough. One register then reaches them all. With AVX-512 a row has a single sum, and six are too few to keep busy.
func (g rowGroups) ifEvenlySpaced(n, step int, done operand.LabelRef) {
	const perVector, enough = wideBytes / 8, 4
	other := g.NewLabel("uneven")
	g.CMPQ(g.left, Imm(n))
	g.Unless(g.JEQ, func() {
		g.CMPQ(g.left, Imm(n+enough))
		g.JLT(other)
	})
	rows := g.Copy(g.rows)
	for first := 0; first < n; first += perVector {
		var distances []operand.Constant
		for i := range perVector {
			distances = append(distances, operand.U64((first+i)*step))
		}
		want, differ := g.Reg(), g.K()
		g.VPBROADCASTQ(Mem{Base: rows}, want)
		g.VPADDQ(g.unit.table(distances), want, want)
		g.VPCMPQ(U8(NotEqual), Mem{Base: rows, Disp: 8 * first}, want, differ)
		g.KORTESTB(differ, differ)
		g.JNE(other)
	}
	start := g.start(rows, 0)
	g.multiply(n, func(offset GP) func(int) Mem {
		term := g.Address(g.element(start, offset))
		return func(i int) Mem { return Mem{Base: term, Disp: i * step * g.Size} }
	})
	g.JMP(done)
	g.Mark(other)
}

// multiply finishes the next n rows. termsAt gives each row's term for an offset.
func (g rowGroups) multiply(n int, termsAt func(offset GP) func(row int) Mem) {
	stride := g.Copy(place(g.Param("batch").Field("Ahead")))
	g.IMUL3Q(Imm(n), stride, stride)
	g.MOVQ(stride, g.pace)
	ofB, sums := g.members("B"), make([][]Reg, n)
	for i := range sums {
		sums[i] = Regs(g.team*g.lineVectors(), g.Zero)
	}
	eachOffset(g.Vec, "depth", "b", lineBytes, func(offset, b GP) {
		for member := range g.team {
			g.PREFETCHT1(ofB.Row(g.ahead, member))
		}
		g.ADDQ(g.pace, g.ahead)
		var line []Reg
		for _, at := range g.vectors(b, ofB, 0) {
			line = append(line, g.Load(at))
		}
		term := termsAt(offset)
		for i := range sums {
			g.addTerm(term(i), line, sums[i])
		}
	})
	c, add, addStep, ofC, ofAdd := g.Copy(g.c), g.Copy(g.add), g.Copy(g.addStep), g.members("C"), g.members("Add")
	for i := range sums {
		for j, sum := range sums[i] {
			g.Store(g.vectors(c, ofC, i)[j], g.Add(sum, g.vectors(add, ofAdd, 0)[j]))
		}
		g.ADDQ(addStep, add)
	}
	g.MOVQ(add, g.add)
	g.ADDQ(Imm(n*lineBytes), g.c)
	g.ADDQ(Imm(n*8), g.rows)
	g.SUBQ(U8(n), g.left)
}

// members returns the addressing of an array of each product in the team.
func (g rowGroups) members(array string) Strided {
	if g.team == 1 {
		return Strided{}
	}
	step := g.Copy(place(g.Param("batch").Field("Team").Field(array)))
	g.IMUL3Q(Imm(g.Size), step, step)
	return g.Strided(step, g.team)
}

// vectors returns where those of a line lie, in that array of each product.
func (g rowGroups) vectors(array GP, members Strided, line int) (all []Mem) {
	for member := range g.team {
		for i := range g.lineVectors() {
			all = append(all, members.Row(array, member).Offset(line*lineBytes+i*g.Bytes))
		}
	}
	return all
}

// addLines adds a term for each line of src to the line dst.
func addLines(v *Vec, addTerm func(sum Reg, x Mem)) {
	dst, src, n := v.Pointer("dst"), v.Pointer("src"), v.Len("src")
	sums := Regs(4*v.lineVectors(), v.Zero)
	for _, vectors := range []int{len(sums), v.lineVectors()} {
		v.Consume(n, vectors*v.Lanes, func() {
			for i, sum := range sums[:vectors] {
				addTerm(sum, Mem{Base: src, Disp: i * v.Bytes})
			}
			v.ADDQ(Imm(vectors*v.Bytes), src)
		})
	}
	for i := len(sums) - 1; i >= v.lineVectors(); i-- {
		v.AddTo(sums[i-v.lineVectors()], sums[i])
	}
	for i, sum := range sums[:v.lineVectors()] {
		v.Store(Mem{Base: dst, Disp: i * v.Bytes}, v.Add(sum, Mem{Base: dst, Disp: i * v.Bytes}))
	}
}

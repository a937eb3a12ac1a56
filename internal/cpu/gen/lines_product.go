package main

import (
	"strings"

	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/operand"
)

// lineBytes is the size of a line of package lines, whose types say what these kernels do.
const lineBytes = 64

func init() {
	family("lines", "product", func(f *File) {
		const product = "(c, a, b, add []T, addStep int, rows, depth []int, batch struct{ Count, C, A, B, Add, Ahead int })"
		f.WideKernel("broadcast", product, func(v *Vec) {
			lineProducts(v, func(a Mem, b, sums []Reg) {
				if v.Wide() {
					v.instruction(pick(v, "VFMADD231PS_BCST", "VFMADD231PD_BCST"), a, b[0], sums[0])
					return
				}
				x := v.Broadcast(a)
				for i, sum := range sums {
					v.AddProduct(sum, x, b[i])
				}
			})
		})
		f.WideKernel("lanewise", product, func(v *Vec) {
			lineProducts(v, func(a Mem, b, sums []Reg) {
				for i, sum := range sums {
					v.AddProduct(sum, b[i], a.Offset(i*v.Bytes))
				}
			})
		})
		f.WideKernel("sum", "(dst, src []T)", func(v *Vec) { addLines(v, func(sum Reg, x Mem) { v.AddTo(sum, x) }) })
	})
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
func lineProducts(v *Vec, addTerm func(a Mem, b, sums []Reg)) {
	batch, next := v.Param("batch"), v.NewLabel("batch")
	v.Mark(next)
	lineProduct(v, addTerm)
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
	addTerm             func(a Mem, b, sums []Reg)
	c, add, rows, ahead GP
	left, addStep       Mem
}

// lineProduct takes six rows at a time. Of seven or eight it takes four first, since fewer
// than four wait on their own results.
func lineProduct(v *Vec, addTerm func(a Mem, b, sums []Reg)) {
	const most, enough = 6, 4
	g := rowGroups{v, addTerm, v.Pointer("c"), v.Pointer("add"), v.Pointer("rows"), v.Len("depth"), v.AllocLocal(8), v.AllocLocal(8)}
	v.IMUL3Q(Imm(lineBytes), g.ahead, g.ahead)
	v.ADDQ(v.Pointer("b"), g.ahead)
	v.MOVQ(v.Len("rows"), g.left)
	v.MOVQ(v.Stride("addStep"), g.addStep)
	next, done := v.NewLabel("rows"), v.NewLabel("group")
	v.Mark(next)
	if v.Wide() {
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
		starts := make([]GP, last+1)
		for i := range starts {
			starts[i] = g.start(i)
		}
		g.multiply(len(starts), func(offset GP) func(int) Mem {
			return func(i int) Mem { return v.element(starts[i], offset) }
		})
	})
	v.Mark(done)
	v.CMPQ(g.left, Imm(0))
	v.JGT(next)
}

func (g rowGroups) start(row int) GP {
	return g.Address(g.element(g.Pointer("a"), g.Copy(Mem{Base: g.rows, Disp: 8 * row})))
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
	for first := 0; first < n; first += perVector {
		var distances []operand.Constant
		for i := range perVector {
			distances = append(distances, operand.U64((first+i)*step))
		}
		want, differ := g.Reg(), g.K()
		g.VPBROADCASTQ(Mem{Base: g.rows}, want)
		g.VPADDQ(g.unit.table(distances), want, want)
		g.VPCMPQ(U8(NotEqual), Mem{Base: g.rows, Disp: 8 * first}, want, differ)
		g.KORTESTB(differ, differ)
		g.JNE(other)
	}
	start := g.start(0)
	g.multiply(n, func(offset GP) func(int) Mem {
		term := g.Address(g.element(start, offset))
		return func(i int) Mem { return Mem{Base: term, Disp: i * step * g.Size} }
	})
	g.JMP(done)
	g.Mark(other)
}

// multiply finishes the next n rows. termsAt gives each row's term for an offset.
func (g rowGroups) multiply(n int, termsAt func(offset GP) func(row int) Mem) {
	sums, stride, pace := make([][]Reg, n), g.Copy(place(g.Param("batch").Field("Ahead"))), g.AllocLocal(8)
	g.IMUL3Q(Imm(n), stride, stride)
	g.MOVQ(stride, pace)
	for i := range sums {
		sums[i] = Regs(g.lineVectors(), g.Zero)
	}
	eachOffset(g.Vec, "depth", "b", lineBytes, func(offset, b GP) {
		g.PREFETCHT1(Mem{Base: g.ahead})
		g.ADDQ(pace, g.ahead)
		line, term := make([]Reg, g.lineVectors()), termsAt(offset)
		for i := range line {
			line[i] = g.Load(Mem{Base: b, Disp: i * g.Bytes})
		}
		for i := range sums {
			g.addTerm(term(i), line, sums[i])
		}
	})
	for i := range sums {
		for j, sum := range sums[i] {
			g.Store(Mem{Base: g.c, Disp: i*lineBytes + j*g.Bytes}, g.Add(sum, Mem{Base: g.add, Disp: j * g.Bytes}))
		}
		g.ADDQ(g.addStep, g.add)
	}
	g.ADDQ(Imm(n*lineBytes), g.c)
	g.ADDQ(Imm(n*8), g.rows)
	g.SUBQ(U8(n), g.left)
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

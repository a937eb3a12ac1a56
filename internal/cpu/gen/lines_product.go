package main

import (
	"strings"

	"github.com/mmcloughlin/avo/gotypes"
)

// lineBytes is the size of a line of package lines, whose types say what these kernels do.
const lineBytes = 64

func init() {
	family("lines", "product", func(f *File) {
		const product = "(c, a, b, add []T, addStep int, rows, depth []int, batch struct{ Count, C, A, B, Add int })"
		f.WideKernel("broadcast", product, func(v *Vec) {
			lineProducts(v, func(a Mem, b, sums []Reg) {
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

// lineProduct keeps the sums of six rows in registers. Of seven or eight it takes four
// first, since fewer than four wait on their own results.
func lineProduct(v *Vec, addTerm func(a Mem, b, sums []Reg)) {
	const most, enough = 6, 4
	c, add, rows := v.Pointer("c"), v.Pointer("add"), v.Pointer("rows")
	left, addStep, next := v.AllocLocal(8), v.AllocLocal(8), v.NewLabel("rows")
	v.MOVQ(v.Len("rows"), left)
	v.MOVQ(v.Stride("addStep"), addStep)
	v.Mark(next)
	count := v.Copy(left)
	v.CMPQ(count, Imm(most))
	v.Unless(v.JLE, func() {
		v.CMPQ(count, Imm(2*enough))
		v.MOVQ(Imm(most), count)
		v.CMOVQLE(v.Copy(Imm(enough)), count)
	})
	v.DECQ(count)
	v.Switch(count, most, func(n int) {
		n++
		a, starts, sums := v.Pointer("a"), make([]GP, n), make([][]Reg, n)
		for i := range starts {
			starts[i], sums[i] = v.Address(v.element(a, v.Copy(Mem{Base: rows, Disp: 8 * i}))), Regs(v.lineVectors(), v.Zero)
		}
		eachOffset(v, "depth", "b", lineBytes, func(offset, b GP) {
			v.PREFETCHT0(Mem{Base: b, Disp: 2048})
			line := make([]Reg, v.lineVectors())
			for i := range line {
				line[i] = v.Load(Mem{Base: b, Disp: i * v.Bytes})
			}
			for i, start := range starts {
				addTerm(v.element(start, offset), line, sums[i])
			}
		})
		for i := range sums {
			for j, sum := range sums[i] {
				v.Store(Mem{Base: c, Disp: i*lineBytes + j*v.Bytes}, v.Add(sum, Mem{Base: add, Disp: j * v.Bytes}))
			}
			v.ADDQ(addStep, add)
		}
		v.ADDQ(Imm(n*lineBytes), c)
		v.ADDQ(Imm(n*8), rows)
		v.SUBQ(U8(n), left)
	})
	v.JGT(next)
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

package main

import "fmt"

// These match package lines. A block and a column of weights leave one register.
const blockRows, maxHeight = 8, 7

func init() {
	family("lines", "stencil", func(f *File) {
		const signature = "(c, a []T, cRow, aRow int, weights, bias []T, tops []int, outer, inner " + loopType + ", ahead, ahead2 *T)"
		const pairs = "inner.Count%2 == 0 && 2*inner.Dst == LANES && 2*inner.Src == LANES"
		for height := 1; height <= maxHeight; height++ {
			f.WideKernelIf(pairs, fmt.Sprint("stencil", height), signature, func(v *Vec) { newStencil(v, height).apply() })
			f.WideKernelIf(pairs, fmt.Sprint("stencilGrad", height), signature, func(v *Vec) { newStencil(v, height).grad() })
		}
	})
}

type stencil struct {
	*Vec
	height           int
	c, a, cRow, aRow GP
	ahead            [2]GP
}

// newStencil has the AVX-512 form take two neighbouring blocks as one.
func newStencil(v *Vec, height int) *stencil {
	if inner := v.Param("inner"); v.Wide() {
		v.SHRQ(U8(1), place(inner.Field("Count")))
		v.SHLQ(U8(1), place(inner.Field("Dst")))
		v.SHLQ(U8(1), place(inner.Field("Src")))
	}
	return &stencil{v, height, v.Pointer("c"), v.Pointer("a"), v.Stride("cRow"), v.Stride("aRow"), [2]GP{v.Pointer("ahead"), v.Pointer("ahead2")}}
}

func (s *stencil) eachBlock(body func()) {
	nest(s.Vec, s.c, s.a, []string{"outer", "inner"}, func() {
		for _, p := range s.ahead {
			for disp := 0; disp < blockRows*s.Bytes; disp += lineBytes {
				s.PREFETCHT0(Mem{Base: p, Disp: disp})
			}
			s.ADDQ(Imm(blockRows*s.Bytes), p)
		}
		body()
	})
}

// eachRow runs body on count vectors, step bytes apart.
func (s *stencil) eachRow(first Mem, step GP, count int, body func(row int, at Mem)) {
	p := s.Address(first)
	for row := range count {
		if row%2 == 0 {
			body(row, Mem{Base: p})
			continue
		}
		body(row, Mem{Base: p, Index: step, Scale: 1})
		s.LEAQ(Mem{Base: p, Index: step, Scale: 2}, p)
	}
}

// eachProduct loads each vector under a column once, for all the rows and taps that meet it.
func (s *stencil) eachProduct(top GP, body func(row, tap int, x Reg)) {
	s.eachRow(s.element(s.a, top), s.aRow, blockRows+s.height-1, func(i int, at Mem) {
		x := s.Load(at)
		for tap := min(i, s.height-1); tap >= 0 && i-tap < blockRows; tap-- {
			body(i-tap, tap, x)
		}
	})
}

func (s *stencil) apply() {
	s.eachBlock(func() {
		sums := Regs(blockRows, s.Reg)
		s.CMPQ(s.Len("bias"), U8(0))
		started := s.NewLabel("started")
		s.Unless(s.JEQ, func() {
			bias := s.Broadcast(Mem{Base: s.Pointer("bias")})
			for _, sum := range sums {
				s.Store(sum, bias)
			}
			s.JMP(started)
		})
		s.eachRow(Mem{Base: s.c}, s.cRow, blockRows, func(row int, at Mem) { s.Packed("VMOVU", at, sums[row]) })
		s.Mark(started)
		eachOffset(s.Vec, "tops", "weights", s.height*s.Size, func(top, weights GP) {
			column := make([]Reg, s.height)
			for tap := range column {
				column[tap] = s.Broadcast(Mem{Base: weights, Disp: tap * s.Size})
			}
			s.eachProduct(top, func(row, tap int, x Reg) { s.AddProduct(sums[row], x, column[tap]) })
		})
		s.eachRow(Mem{Base: s.c}, s.cRow, blockRows, func(row int, at Mem) { s.Store(at, sums[row]) })
	})
}

func (s *stencil) grad() {
	s.eachBlock(func() {
		block := make([]Reg, blockRows)
		s.eachRow(Mem{Base: s.c}, s.cRow, blockRows, func(row int, at Mem) { block[row] = s.Load(at) })
		eachOffset(s.Vec, "tops", "weights", s.height*vectorBytes, func(top, weights GP) {
			sums := make([]Reg, s.height)
			s.eachProduct(top, func(row, tap int, x Reg) {
				if row == 0 {
					sums[tap] = s.Mul(x, block[0])
				} else {
					s.AddProduct(sums[tap], x, block[row])
				}
			})
			for tap, sum := range sums {
				at, narrow := Mem{Base: weights, Disp: tap * vectorBytes}, sum.AsY()
				if s.Wide() {
					upper := s.YMM()
					s.VEXTRACTF64X4(U8(1), sum, upper)
					s.Packed("VADD", upper, narrow, narrow)
				}
				s.Packed("VADD", at, narrow, narrow)
				s.Packed("VMOVU", narrow, at)
			}
		})
	})
}

package main

import (
	"fmt"
	"slices"

	"github.com/mmcloughlin/avo/operand"
)

// The kernels of package convolve, whose depthwise.go gives their meaning.
func init() {
	family("convolve", "kernels", func(f *File) {
		const band = "(y, x, w []T, bias T, top, left, height, width, rows, columns int, aheadY, aheadX *T)"
		for stride := 1; stride <= 2; stride++ {
			f.WideKernelIf("columns >= LANES", fmt.Sprint("slide", stride), band, func(v *Vec) { newSlider(v, stride).forward() })
			f.WideKernelIf("columns >= LANES", fmt.Sprint("slideGrad", stride), band, func(v *Vec) { newSlider(v, stride).grad() })
		}
		f.WideKernelIf("columns%LANES == 0", "slideBack", band, func(v *Vec) { newSlider(v, 1).back() })
	})
	family("convolve", "mode", func(f *File) {
		f.Kernel("swapMode", "(keep, set int) int", func(v *Vec) {
			slot, old := v.AllocLocal(8), v.GP64()
			v.VSTMXCSR(slot)
			v.MOVL(slot, old.As32())
			mode := v.Int("keep")
			v.ANDQ(old, mode)
			v.ORQ(v.Arg("set"), mode)
			v.MOVQ(mode, slot)
			v.VLDMXCSR(slot)
			v.Context.Store(old, v.ReturnIndex(0))
		})
	})
}

// side is that of a depthwise filter.
const side = 3

// slider moves a filter down strips of a plane that are one vector of outputs wide, and loads
// each row of a strip once.
type slider struct {
	*Vec
	stride         int
	column, row    GP // the strip's first column of y, and the next row of x
	x, y           GP
	xRow, yRow     GP
	zeros          GP
	aheadX, aheadY GP
	masks          map[int]func() Reg // for the loads at each offset from x, if the strip reaches past the plane
}

func newSlider(v *Vec, stride int) *slider {
	return &slider{Vec: v, stride: stride, column: v.Copy(Imm(0)), xRow: v.Stride("width"), yRow: v.Stride("columns"),
		zeros: v.Address(v.Table(make([]uint64, 3*v.Lanes)...)), aheadX: v.Pointer("aheadX"), aheadY: v.Pointer("aheadY")}
}

// within returns a function that gives a mask of the lanes whose position, counted from first, is at least 0 and below limit.
func (s *slider) within(first GP, offset int, limit Mem) func() Reg {
	counts := make([]uint64, s.Lanes)
	for i := range counts {
		counts[i] = uint64(i+offset) * (1<<32 + 1)
	}
	slot, at, end := s.AllocLocal(8), s.Reg(), s.Reg()
	s.MOVQ(first, slot)
	s.VPBROADCASTD(slot, at)
	s.VPADDD(s.Table(counts...), at, at)
	s.VPBROADCASTD(limit, end)
	if s.Wide() {
		k, mask := s.K(), s.Reg()
		s.VPCMPUD(U8(1), end, at, k) // below, without a sign
		s.VPMOVM2D(k, end)
		s.expand(s.opmask(end), mask)
		return func() Reg { return mask }
	}
	s.VPCMPGTD(at, end, end)
	s.VPANDN(end, at, end) // only the sign counts
	spilled := s.Spill(end)
	return func() Reg { return s.Load(spilled) }
}

// eachStrip runs body with x and y at the top of each strip. With overlap, the last is moved back to be whole.
func (s *slider) eachStrip(offsets []int, overlap bool, body func()) {
	loop, done := s.NewLabel("strip"), s.NewLabel("done")
	s.Mark(loop)
	if overlap {
		last := s.Int("columns")
		s.SUBQ(Imm(s.Lanes), last)
		s.CMPQ(s.column, last)
		s.CMOVQGT(last, s.column)
	}
	first := s.GP64()
	s.IMUL3Q(Imm(s.stride), s.column, first)
	s.SUBQ(s.Arg("left"), first)
	s.row, s.x = s.Int("top"), s.Int("top")
	s.IMULQ(s.xRow, s.x)
	s.ADDQ(s.Address(s.element(s.Pointer("x"), first)), s.x)
	s.y = s.Address(s.element(s.Pointer("y"), s.column))

	room := s.Int("width")
	s.SUBQ(Imm(slices.Max(offsets)+s.Lanes), room)
	s.SUBQ(first, room)
	s.ORQ(first, room)
	s.masks = nil
	s.Unless(s.JMI, func() {
		body()
		s.JMP(done)
	})
	s.masks = map[int]func() Reg{}
	for _, offset := range offsets {
		s.masks[offset] = s.within(first, offset, s.Arg("width"))
	}
	body()
	s.Mark(done)
	s.ADDQ(Imm(s.Lanes), s.column)
	s.CMPQ(s.column, s.Arg("columns"))
	s.JLT(loop)
}

// nextRow returns the function that loads from the next row of x, which is zeros outside the plane.
func (s *slider) nextRow() func(offset int) Reg {
	p := s.Copy(s.x)
	s.CMPQ(s.row, s.Arg("height"))
	s.CMOVQCC(s.zeros, p)
	s.INCQ(s.row)
	s.ADDQ(s.xRow, s.x)
	s.prefetch(s.aheadX, s.stride)
	return func(offset int) Reg {
		at := Mem{Base: p, Disp: offset * s.Size}
		if s.masks == nil {
			return s.Load(at)
		}
		return s.LoadMasked(at, s.masks[offset]())
	}
}

func (s *slider) prefetch(p GP, vectors int) {
	s.PREFETCHT0(Mem{Base: p})
	s.ADDQ(Imm(vectors*s.Bytes), p)
}

func (s *slider) offsets() []int {
	if s.stride == 1 {
		return []int{0, 1, 2}
	}
	return []int{0, 1, s.Lanes, s.Lanes + 1}
}

// open is the number of rows of y that a row of x may belong to.
func (s *slider) open() int { return (side + s.stride - 1) / s.stride }

// eachProduct reads the rows of x for one step of the filter. body gets what lies under each tap,
// for the row of y that is age steps old. Under a stride the lanes are dealt.
func (s *slider) eachProduct(body func(age, tap int, x Reg)) {
	for phase := range s.stride {
		load := s.nextRow()
		use := func(column int, x Reg) {
			for age := 0; phase+age*s.stride < side; age++ {
				body(age, (phase+age*s.stride)*side+column, x)
			}
		}
		if s.stride == 1 {
			for column := range side {
				use(column, load(column))
			}
			continue
		}
		low, high := load(0), load(s.Lanes)
		use(0, s.everyOther(low, high, 0))
		use(1, s.everyOther(low, high, 1))
		use(2, s.everyOther(load(1), load(s.Lanes+1), 1))
	}
}

// everyOther returns the even or the odd elements of two vectors, dealt.
func (v *Vec) everyOther(low, high Reg, parity int) Reg {
	return v.apply("VSHUF", pick(v, [2]U8{0x88, 0xdd}, [2]U8{0, U8(1<<v.Lanes - 1)})[parity], high, low)
}

// deal takes 8 bytes from each half of a vector in turn, which is how shuffles of two vectors order
// their results. undeal puts them back.
func (v *Vec) deal(x Op) Reg   { return v.permuteQuadwords(x, 0, 4, 1, 5, 2, 6, 3, 7) }
func (v *Vec) undeal(x Op) Reg { return v.permuteQuadwords(x, 0, 2, 4, 6, 1, 3, 5, 7) }

func (v *Vec) permuteQuadwords(x Op, wideOrder ...uint64) Reg {
	r := v.Reg()
	if !v.Wide() {
		v.VPERMPD(U8(0xd8), x, r)
		return r
	}
	var words []operand.Constant
	for _, from := range wideOrder {
		words = append(words, operand.U64(from))
	}
	v.VPERMPD(x, v.Load(v.unit.table(words)), r)
	return r
}

func (s *slider) ifStrided(reorder func(Op) Reg, x Reg) Reg {
	if s.stride == 1 {
		return x
	}
	return reorder(x)
}

func (s *slider) weights() []Reg {
	w, taps := s.Pointer("w"), make([]Reg, side*side)
	for i := range taps {
		taps[i] = s.Broadcast(Mem{Base: w, Disp: i * s.Size})
	}
	return taps
}

// age makes each of rows one step older.
func (s *slider) age(rows []Reg) {
	for i := len(rows) - 1; i > 0; i-- {
		s.Store(rows[i], rows[i-1])
	}
}

func (s *slider) forward() {
	w, bias := s.weights(), s.Spill(s.Scalar("bias"))
	s.eachStrip(s.offsets(), true, func() {
		sums := Regs(s.open(), s.Reg)
		step := func(open int) {
			s.age(sums[:open])
			s.Packed("VMOVU", bias, sums[0])
			s.eachProduct(func(age, tap int, x Reg) {
				if age < open {
					s.AddProduct(sums[age], x, w[tap])
				}
			})
		}
		for open := 1; open < len(sums); open++ {
			step(open)
		}
		s.Repeat(s.Arg("rows"), func() {
			step(len(sums))
			s.Store(Mem{Base: s.y}, s.ifStrided(s.undeal, sums[len(sums)-1]))
			s.ADDQ(s.yRow, s.y)
			s.prefetch(s.aheadY, 1)
		})
	})
}

func (s *slider) grad() {
	sums := Regs(side*side+1, s.Zero)
	s.eachStrip(s.offsets(), false, func() {
		mask, dy := s.within(s.column, 0, s.Arg("columns")), Regs(s.open(), s.Zero)
		step := func(youngest int) {
			s.eachProduct(func(age, tap int, x Reg) {
				if age >= youngest {
					s.AddProduct(sums[tap], x, dy[age])
				}
			})
			s.age(dy)
		}
		s.Repeat(s.Arg("rows"), func() {
			s.Store(dy[0], s.ifStrided(s.deal, s.LoadMasked(Mem{Base: s.y}, mask())))
			s.AddTo(sums[side*side], dy[0])
			s.ADDQ(s.yRow, s.y)
			s.prefetch(s.aheadY, 1)
			step(0)
		})
		for youngest := 1; youngest < len(dy); youngest++ {
			step(youngest)
		}
	})
	w := s.Pointer("w")
	for i, sum := range sums {
		storeLane(s.Vec, Mem{Base: w, Disp: i * s.Size}, s.Reduce(s.Add, sum))
	}
}

// back writes two rows of y for each row of x, and two vectors for each vector.
func (s *slider) back() {
	w, bias := s.weights(), s.Spill(s.Scalar("bias"))
	s.ADDQ(s.yRow, s.yRow)
	s.eachStrip([]int{0, 1}, false, func() {
		s.LEAQ(s.element(s.y, s.column), s.y)
		even, odd := s.Zero(), s.Zero()
		s.Repeat(s.Arg("rows"), func() {
			load := s.nextRow()
			before, here := s.deal(load(0)), s.deal(load(1))
			for row := range side {
				s.AddProduct(even, here, w[row*side])
				s.AddProduct(odd, here, w[row*side+1])
				s.AddProduct(even, before, w[row*side+2])
				if row == side-1 { // which the next row of x finishes
					break
				}
				s.Store(Mem{Base: s.y}, s.apply("VUNPCKL", odd, even))
				s.Store(Mem{Base: s.y, Disp: s.Bytes}, s.apply("VUNPCKH", odd, even))
				s.ADDQ(s.yRow, s.y)
				s.prefetch(s.aheadY, 2)
				s.Packed("VMOVU", bias, even)
				s.Packed("VMOVU", bias, odd)
			}
		})
	})
}

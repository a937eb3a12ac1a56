package main

import (
	"fmt"
	"slices"
)

// These match the constants of packages kernel and eightbit.
const (
	panelColumns = 16
	quadBytes    = 4 * panelColumns
	blockQuads   = 4
	tileRows     = 6
	tilePanels   = 4
	sumsStride   = 4 * tilePanels * panelColumns // in bytes
)

// streamDistance is how many bytes ahead a tile of few rows, which waits for memory, prefetches its weights.
const streamDistance = 2048

func init() {
	const product = "(sums *int32, x *uint8, rows *int, count int, blocks *int, w *int8, %s int)"
	byteFamily("eightbit", "product",
		byteKernel{name: "pairs", signature: fmt.Sprintf(product, "ahead, aheadStep, variant"), body: pairs, onlyAVX2: true},
		byteKernel{name: "dots", signature: fmt.Sprintf(product, "ahead, aheadStep, panels"), body: byteDots},
		byteKernel{name: "depthwise", body: byteDepthwise,
			signature: "(sums *int32, x *uint8, rows *int, count int, taps *int, w *int32, wStride, variant int)"},
		byteKernel{name: "largest", body: largestBytes,
			signature: "(y *uint8, x *uint8, rows *int, count int, taps *int, channels int)"},
	)
}

// byteTile is the one formula of the product: rows of bytes times panels of weights, a block of 16 terms at a time.
// The ways to multiply differ in how long a register can hold a sum.
type byteTile struct {
	Bytes
	rows, panels int
	// span is the quads after which a sum moves to memory, or 0 if it has 32 bits.
	span int
	// multiply adds the products of a quad of each row with a quad of each column. A nil sum is zero.
	multiply func(t byteTile, sums [][]Reg, x func(row int) Reg, w []Reg)
}

// pairs has a variant for each span from 4 down to 1, and then one for weights that promise nothing.
func pairs(v Bytes) {
	ways := []byteTile{
		{rows: tileRows, span: 4, multiply: byteTile.byPairs},
		{rows: tileRows, span: 2, multiply: byteTile.byPairs},
		{rows: tileRows, span: 1, multiply: byteTile.byPairs},
		{rows: 4, multiply: byteTile.byWords},
	}
	v.Switch(v.Int("variant"), len(ways), func(i int) {
		ways[i].Bytes, ways[i].panels = v, 1
		ways[i].allRows()
	})
}

// byteDots takes one panel, or with AVX-512 up to tilePanels, which lie ahead bytes apart.
// Each block of each tile prefetches aheadStep more bytes of the panels that follow.
func byteDots(v Bytes) {
	t := byteTile{Bytes: v, rows: tileRows, panels: 1, multiply: byteTile.byQuads}
	if !v.Wide() {
		t.allRows()
		return
	}
	variant := v.Int("panels")
	v.DECQ(variant)
	v.Switch(variant, tilePanels, func(variant int) {
		t.panels = variant + 1
		t.allRows()
	})
}

// byQuads is for VNNI, and for NEON, whose bytes are both signed.
func (t byteTile) byQuads(sums [][]Reg, x func(int) Reg, w []Reg) {
	for i, row := range sums {
		quad := x(i)
		for j, sum := range row {
			t.VPDPBUSD(w[j], quad, sum)
		}
	}
}

// byPairs keeps 16-bit sums. The bound on the weights keeps them, and VPMADDUBSW, from overflowing.
func (t byteTile) byPairs(sums [][]Reg, x func(int) Reg, w []Reg) {
	for i, row := range sums {
		quad := x(i)
		for j := range row {
			if products := t.Do("VPMADDUBSW", w[j], quad); row[j] == nil {
				row[j] = products
			} else {
				t.VPADDW(products, row[j], row[j])
			}
		}
	}
}

// byWords widens the even and the odd bytes of both sides to 16 bits.
func (t byteTile) byWords(sums [][]Reg, x func(int) Reg, w []Reg) {
	var halves [2][]Reg
	for _, quads := range w {
		halves[0] = append(halves[0], t.Do("VPSRAW", U8(8), t.Do("VPSLLW", U8(8), quads)))
		halves[1] = append(halves[1], t.Do("VPSRAW", U8(8), quads))
	}
	for i, row := range sums {
		quad := x(i)
		for half, words := range []Reg{t.And(quad, t.Bits(0x00ff00ff)), t.Do("VPSRLW", U8(8), quad)} {
			for j, sum := range row {
				t.VPADDD(t.Do("VPMADDWD", halves[half][j], words), sum, sum)
			}
		}
	}
}

// allRows emits whole tiles, and then one of the rows that are left.
func (t byteTile) allRows() {
	ahead := t.Int("ahead")
	if t.Wide() {
		t.IMULQ(t.Arg("panels"), ahead)
	}
	t.ADDQ(t.Arg("w"), ahead)
	left := t.Int("count")
	t.Consume(left, t.rows, func() {
		t.MOVQ(left, t.Arg("count")) // the tile needs its register
		t.tile(ahead)
		t.MOVQ(t.Arg("count"), left)
		t.ADDQ(Imm(t.rows*sumsStride), t.Arg("sums"))
		t.ADDQ(Imm(t.rows*8), t.Arg("rows"))
	})
	t.Switch(left, t.rows, func(count int) {
		if t.rows = count; count > 0 {
			t.tile(ahead)
		}
	})
}

func (t byteTile) tile(ahead GP) {
	memory, table := t.Pointer("sums"), t.Pointer("rows")
	starts, sums := make([]GP, t.rows), make([][]Reg, t.rows)
	for i := range starts {
		starts[i], sums[i] = t.rowStart(table, i), make([]Reg, t.panels*t.panelVectors())
	}
	eachSum := func(do func(sum *Reg, home Mem)) {
		for i := range sums {
			for j := range sums[i] {
				do(&sums[i][j], Mem{Base: memory, Disp: i*sumsStride + j*t.Vec.Bytes})
			}
		}
	}
	if t.span == 0 {
		eachSum(func(sum *Reg, _ Mem) { *sum = t.Zero() })
	} else {
		zero := t.Zero()
		eachSum(func(_ *Reg, home Mem) { t.Store(home, zero) })
	}
	w, panels := t.Pointer("w"), t.Strided(t.Int("ahead"), t.panels)
	t.EachOffset("blocks", func(offset GP) {
		for line := range min(t.panels, 2) {
			t.PREFETCHT1(Mem{Base: ahead, Disp: 64 * line})
		}
		t.ADDQ(t.Arg("aheadStep"), ahead)
		for quad := range blockQuads {
			var weights []Reg
			for j := range sums[0] {
				at := panels.Row(w, j/t.panelVectors()).Offset(quad*quadBytes + j%t.panelVectors()*t.Vec.Bytes)
				if t.rows <= 4 && j%t.panelVectors() == 0 {
					t.PREFETCHT0(at.Offset(streamDistance))
				}
				weights = append(weights, t.Load(at))
			}
			t.multiply(t, sums, func(i int) Reg {
				return t.Broadcast(Mem{Base: starts[i], Index: offset, Scale: 1, Disp: 4 * quad})
			}, weights)
			if t.span > 0 && (quad+1)%t.span == 0 {
				ones := t.Load(t.Bits(0x00010001))
				eachSum(func(sum *Reg, home Mem) {
					t.Store(home, t.Do("VPADDD", home, t.Do("VPMADDWD", ones, *sum)))
					*sum = nil
				})
			}
		}
		t.ADDQ(Imm(blockQuads*quadBytes), w)
	})
	if t.span == 0 {
		eachSum(func(sum *Reg, home Mem) { t.Store(home, *sum) })
	}
}

// byteDepthwise sums the taps of some panels of channels, for each row. Its variant is their number less 1,
// plus tilePanels if AVX-512 may use VNNI and read a whole vector at each tap.
func byteDepthwise(v Bytes) {
	variants, tileRows := tilePanels, 1
	if v.Wide() {
		variants, tileRows = 2*tilePanels, 4
	}
	v.Switch(v.Int("variant"), variants, func(variant int) {
		memory, table, wStride, left := v.Pointer("sums"), v.Pointer("rows"), v.Stride("wStride"), v.Int("count")
		vectors, tap := (variant%tilePanels+1)*v.panelVectors(), v.tapByWords
		if variant > tilePanels {
			tap = v.tapByQuads()
		}
		for _, rows := range slices.Compact([]int{tileRows, 1}) {
			v.Consume(left, rows, func() {
				starts, sums, w := make([]GP, rows), make([][]Reg, rows), v.Pointer("w")
				for i := range starts {
					starts[i], sums[i] = v.rowStart(table, i), Regs(vectors, v.Zero)
				}
				v.EachOffset("taps", func(offset GP) {
					tap(sums, func(i int) Mem { return Mem{Base: starts[i], Index: offset, Scale: 1} }, Mem{Base: w})
					v.ADDQ(wStride, w)
				})
				for i := range sums {
					for j, sum := range sums[i] {
						v.Store(Mem{Base: memory, Disp: i*sumsStride + j*v.Bytes}, sum)
					}
				}
				v.ADDQ(Imm(rows*sumsStride), memory)
				v.ADDQ(Imm(rows*8), table)
			})
		}
	})
}

// tapByWords widens each byte to its lane.
func (v Bytes) tapByWords(sums [][]Reg, x func(row int) Mem, w Mem) {
	multiply := "VPMADDWD" // the upper half of each byte's lane is zero
	if v.NEON {
		multiply = "VPMULLD"
	}
	for j := range sums[0] {
		weights := v.Load(w.Offset(j * v.Bytes))
		for i, row := range sums {
			v.VPADDD(v.Do(multiply, weights, v.Do("VPMOVZXBD", x(i).Offset(j*v.Lanes))), row[j], row[j])
		}
	}
}

// tapByQuads transposes 64 bytes, so that each lane has its channel of all four panels.
// The weights of a panel are then zero but for its byte of the lane.
func (v Bytes) tapByQuads() func(sums [][]Reg, x func(row int) Mem, w Mem) {
	const zeros = 0x80808080
	across, within := v.Load(v.transposedQuads()), v.Load(v.Table(slices.Repeat([]uint64{0x0c080400, 0x0d090501, 0x0e0a0602, 0x0f0b0703}, 4)...))
	places := make([]Reg, tilePanels)
	for j := range places {
		lanes := make([]uint64, v.Lanes)
		for i := range lanes {
			lanes[i] = zeros ^ uint64(0x80|i%4*4)<<(8*j)
		}
		places[j] = v.Load(v.Table(lanes...))
	}
	return func(sums [][]Reg, x func(row int) Mem, w Mem) {
		weights := make([]Reg, len(sums[0]))
		for j := range weights {
			weights[j] = v.Do("VPSHUFB", places[j], v.Load(w.Offset(j*v.Bytes)))
		}
		for i, row := range sums {
			quads := v.Do("VPSHUFB", within, v.Do("VPERMD", x(i), across))
			for j, sum := range row {
				v.VPDPBUSD(weights[j], quads, sum)
			}
		}
	}
}

// largestBytes pools each row's taps. It reads and writes up to a vector past the last channel.
func largestBytes(v Bytes) {
	y, rows, channels := v.Pointer("y"), v.Pointer("rows"), v.Int("channels")
	v.Repeat(v.Arg("count"), func() {
		start, out, left, loop := v.rowStart(rows, 0), v.Copy(y), v.Copy(channels), v.NewLabel("channels")
		v.Mark(loop)
		largest := v.Zero()
		v.EachOffset("taps", func(offset GP) { v.VPMAXUB(Mem{Base: start, Index: offset, Scale: 1}, largest, largest) })
		v.Store(Mem{Base: out}, largest)
		v.ADDQ(Imm(v.Bytes), start)
		v.ADDQ(Imm(v.Bytes), out)
		v.SUBQ(Imm(v.Bytes), left)
		v.JGT(loop)
		v.ADDQ(channels, y)
		v.ADDQ(Imm(8), rows)
	})
}

package main

import "math"

// The kernels of package attend, whose portable forms give their meaning.
func init() {
	const geometry = "keys, queries int, diagonal, scale T"
	family("attend", "softmax", func(f *File) {
		f.WideKernel("weigh", "(scores, top, total, mixed []T, earlier int, "+geometry+")", weigh)
		f.WideKernel("weighGrad", "(scores, grads, top, inverse, mean []T, "+geometry+")", weighGrad)
		f.WideKernel("addBias", "(scores, bias []T, scale T)", addBias)
	})
	family("attend", "rows", func(f *File) {
		f.Kernel("scoreKeys", "(scores, q []T, keys *T, stride int)", scoreKeys)
		f.Kernel("rotate", "(x, cos, sin []T, heads, depth, pairs int, sign T)", rotatePairs)
	})
}

// queryColumns is some vectors of neighbouring queries in a tile [keys, queries].
type queryColumns struct {
	*Vec
	at     []Cursor
	stride GP
}

func eachQueryColumns(v *Vec, body func(c queryColumns)) {
	v.FlushingDenormals(func() {
		stride := v.Stride("queries")
		v.Blocks(v.Arg("queries"), 2, func(at []Cursor) { body(queryColumns{v, at, stride}) })
	})
}

func (c queryColumns) each(body func(i int, at Cursor)) {
	c.Interleave(len(c.at), func(i int) { body(i, c.at[i]) })
}

func (c queryColumns) load(name string) []Reg {
	p, regs := c.Pointer(name), make([]Reg, len(c.at))
	c.each(func(i int, at Cursor) { regs[i] = at.Load(p) })
	return regs
}

// eachKey runs body on the scores of each key, with -Inf for the queries that come before it.
// It moves row, which starts at the scores, and others down their tiles.
func (c queryColumns) eachKey(row GP, body func(i int, at Cursor, score Reg), others ...GP) {
	lanes := make([]uint64, c.Lanes)
	for i := range lanes {
		lanes[i] = pick(c.Vec, uint64(math.Float32bits(float32(i))), math.Float64bits(float64(i)))
	}
	first := c.Zero()
	c.emit(pick(c.Vec, "VCVTSI2SSQ", "VCVTSI2SDQ"), c.at[0].Index, first.AsX(), first.AsX())
	ahead := c.Add(c.Add(c.Broadcast(first.AsX()), c.Scalar("diagonal")), c.Table(lanes...))
	c.Repeat(c.Arg("keys"), func() {
		c.each(func(i int, at Cursor) {
			hidden := c.Compare(ahead, Less, c.Const(float64(-i*c.Lanes)))
			body(i, at, c.Select(hidden, c.Const(math.Inf(-1)), at.Load(row)))
		})
		c.Packed("VSUB", c.Const(1), ahead, ahead)
		for _, p := range append(others, row) {
			c.ADDQ(c.stride, p)
		}
	})
}

func weigh(v *Vec) {
	eachQueryColumns(v, func(c queryColumns) {
		top := c.load("top")
		c.eachKey(v.Pointer("scores"), func(i int, _ Cursor, score Reg) { v.Packed("VMAX", score, top[i], top[i]) })

		scale, shrink, total := v.Scalar("scale"), c.load("top"), c.load("total")
		tops := v.Pointer("top")
		c.each(func(i int, at Cursor) {
			shrink[i] = v.ExpOfNegative(v.Mul(v.Sub(shrink[i], top[i]), scale))
			total[i] = v.Mul(total[i], shrink[i])
			at.Store(tops, top[i])
		})
		mixed := v.Pointer("mixed")
		v.Repeat(v.Arg("earlier"), func() {
			c.each(func(i int, at Cursor) { at.Store(mixed, v.Mul(at.Load(mixed), shrink[i])) })
			v.ADDQ(c.stride, mixed)
		})

		row := v.Pointer("scores")
		c.eachKey(row, func(i int, at Cursor, score Reg) {
			weight := v.ExpOfNegative(v.Mul(v.Sub(score, top[i]), scale))
			v.AddTo(total[i], weight)
			at.Store(row, weight)
		})
		totals := v.Pointer("total")
		c.each(func(i int, at Cursor) { at.Store(totals, total[i]) })
	})
}

func weighGrad(v *Vec) {
	eachQueryColumns(v, func(c queryColumns) {
		scale, top, inverse, mean := v.Scalar("scale"), c.load("top"), v.Pointer("inverse"), v.Pointer("mean")
		row, grads := v.Pointer("scores"), v.Pointer("grads")
		c.eachKey(row, func(i int, at Cursor, score Reg) {
			weight := productOrZero(v, v.ExpOfNegative(v.Mul(v.Sub(score, top[i]), scale)), at.Load(inverse))
			at.Store(row, weight)
			at.Store(grads, productOrZero(v, v.Mul(v.Sub(at.Load(grads), at.Load(mean)), scale), weight))
		}, grads)
	})
}

// productOrZero returns x·factor, and 0 where factor is 0 even if x is not finite.
func productOrZero(v *Vec, x, factor Reg) Reg {
	return v.And(v.Mul(x, factor), v.Compare(factor, NotEqual, v.Const(0)))
}

func addBias(v *Vec) {
	scores, biases, scale := v.Pointer("scores"), v.Pointer("bias"), v.Scalar("scale")
	v.Loop(v.Len("scores"), 2, func(at Cursor) {
		bias := at.Load(biases)
		at.Store(scores, v.Select(v.Compare(bias, Equal, v.Const(math.Inf(-1))), bias, v.MulAdd(scale, at.Load(scores), bias)))
	})
}

// scoreKeys takes a vector of keys at a time, and prefetches the next but one.
func scoreKeys(v *Vec) {
	scores, q, keys, stride := v.Pointer("scores"), v.Pointer("q"), v.Pointer("keys"), v.Stride("stride")
	rows := v.Strided(stride, v.Lanes)
	v.Consume(v.Len("scores"), v.Lanes, func() {
		sums, column := Regs(v.Lanes, v.Zero), v.Copy(keys)
		v.LEAQ(Mem{Base: keys, Index: stride, Scale: uint8(v.Lanes)}, keys)
		ahead := v.Address(Mem{Base: keys, Index: stride, Scale: uint8(v.Lanes)})
		v.Loop(v.Len("q"), 1, func(at Cursor) {
			x := at.Load(q)
			for i, sum := range sums {
				v.AddProduct(sum, x, v.LoadMasked(rows.Row(column, i), at.Mask))
			}
			v.ADDQ(Imm(v.Bytes), column)
			for line := 0; line < v.Lanes*v.Bytes; line += 64 {
				v.PREFETCHT0(Mem{Base: ahead, Disp: line})
			}
			v.ADDQ(Imm(v.Lanes*v.Bytes), ahead)
		})
		for len(sums) > 2 {
			sums = append(sums[2:], v.apply("VHADD", sums[1], sums[0]))
		}
		low, high := v.Reg(), v.Reg()
		v.VPERM2F128(U8(0x20), sums[1], sums[0], low)
		v.VPERM2F128(U8(0x31), sums[1], sums[0], high)
		v.Store(Mem{Base: scores}, v.Add(low, high))
		v.ADDQ(Imm(v.Bytes), scores)
	})
}

func rotatePairs(v *Vec) {
	first, cos, sin, sign := v.Pointer("x"), v.Pointer("cos"), v.Pointer("sin"), v.Scalar("sign")
	second, depth := v.Stride("pairs"), v.Stride("depth")
	v.ADDQ(first, second)
	v.Repeat(v.Arg("heads"), func() {
		v.Loop(v.Arg("pairs"), 1, func(at Cursor) {
			a, b, c, s := at.Load(first), at.Load(second), at.Load(cos), v.Mul(at.Load(sin), sign)
			at.Store(first, v.NegMulAdd(b, s, v.Mul(a, c)))
			at.Store(second, v.MulAdd(a, s, v.Mul(b, c)))
		})
		v.ADDQ(depth, first)
		v.ADDQ(depth, second)
	})
}

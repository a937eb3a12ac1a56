package main

func init() {
	family("vec", "training", func(f *File) {
		f.WideKernel("dropout", "(y, x []T, counter, salt, threshold uint32, scale T)", dropout)
		f.WideKernel("step", "(rule int, w, grad, m, v []T, rate, decay, shrink, beta1, rest1, beta2, rest2, correction, epsilon T)", solverStep)
	})
}

// dropout follows kernel.Keeps. A float64 lane holds its 32-bit word twice.
func dropout(v *Vec) {
	const everyWord = 1<<32 + 1
	words := func(name string) Reg {
		r := v.Reg()
		v.VBROADCASTSS(v.Arg(name), r)
		return r
	}
	integer := func(mnemonic string, a Reg, b Op) Reg {
		r := v.Reg()
		v.emit(mnemonic, b, a, r)
		return r
	}
	mix := func(z Reg) Reg {
		fold := func(z Reg, shift U8) Reg { return integer("VPXOR", z, integer("VPSRLD", z, shift)) }
		z = integer("VPMULLD", fold(z, 16), v.Bits(0x85ebca6b*everyWord))
		z = integer("VPMULLD", fold(z, 13), v.Bits(0xc2b2ae35*everyWord))
		return fold(z, 16)
	}
	const unroll = 4
	offsets := make([]uint64, unroll*v.Lanes)
	for i := range offsets {
		offsets[i] = uint64(i) * everyWord
	}
	y, x, scale := v.Pointer("y"), v.Pointer("x"), v.Scalar("scale")
	counter, salt, threshold := words("counter"), words("salt"), words("threshold")
	v.Blocks(v.Len("y"), unroll, func(block []Cursor) {
		v.Interleave(len(block), func(i int) {
			random := mix(integer("VPXOR", mix(integer("VPADDD", counter, v.Table(offsets...).Offset(i*v.Bytes))), salt))
			keep := integer("VPCMPEQD", integer("VPMAXUD", random, threshold), random)
			block[i].Store(y, v.Mul(v.And(keep, scale), block[i].Load(x)))
		})
		v.VPADDD(v.Bits(uint64(len(block)*v.Lanes)*everyWord), counter, counter)
	})
}

// solverStep has a variant for each kernel.Rule, which returns the direction of descent.
func solverStep(v *Vec) {
	w, grad, first, second := v.Pointer("w"), v.Pointer("grad"), v.Pointer("m"), v.Pointer("v")
	rate, decay, shrink := v.Scalar("rate"), v.Scalar("decay"), v.Scalar("shrink")
	beta1, rest1, beta2, rest2 := v.Scalar("beta1"), v.Scalar("rest1"), v.Scalar("beta2"), v.Scalar("rest2")
	correction, epsilon := v.Scalar("correction"), v.Scalar("epsilon")
	update := func(at Cursor, state GP, beta, term Reg) Reg {
		next := v.MulAdd(beta, at.Load(state), term)
		at.Store(state, next)
		return next
	}
	rootMeanSquare := func(at Cursor, g Reg) Reg { return v.Sqrt(update(at, second, beta2, v.Mul(v.Mul(rest2, g), g))) }
	rules := []func(at Cursor, g Reg) Reg{
		func(_ Cursor, g Reg) Reg { return g },
		func(at Cursor, g Reg) Reg { return update(at, first, beta1, g) },
		func(at Cursor, g Reg) Reg { return v.MulAdd(beta1, update(at, first, beta1, g), g) },
		func(at Cursor, g Reg) Reg {
			return v.Div(update(at, first, beta1, v.Mul(rest1, g)), v.MulAdd(rootMeanSquare(at, g), correction, epsilon))
		},
		func(at Cursor, g Reg) Reg { return v.Div(g, v.Add(rootMeanSquare(at, g), epsilon)) },
	}
	v.FlushingDenormals(func() {
		v.Switch(v.Int("rule"), len(rules), func(rule int) {
			v.Loop(v.Len("w"), 1, func(at Cursor) {
				weight, g := at.Load(w), at.Load(grad)
				v.AddProduct(g, decay, weight)
				at.Store(w, v.NegMulAdd(rate, rules[rule](at, g), v.Mul(weight, shrink)))
			})
		})
	})
}

package main

func init() {
	family("lines", "pool", func(f *File) {
		const signature = "(best, choice, src []T, down int, at []int)"
		f.WideKernel("maxOfSquares", signature, maxOfSquares)
		f.WideKernel("fillSquares", signature, func(v *Vec) {
			places := squarePlaces(v)
			eachSquare(v, func(best, choice Mem, square [4]Mem) {
				x, chosen := v.Load(best), v.Load(choice)
				for i, place := range places {
					v.Store(square[i], v.And(x, v.Compare(chosen, Equal, place)))
				}
			})
		})
	})
}

// squarePlaces returns the values that a choice takes.
func squarePlaces(v *Vec) (places [4]Reg) {
	for i := range places {
		places[i] = v.Load(v.Const(float64(i)))
	}
	return places
}

// eachSquare runs body on each vector of each square.
func eachSquare(v *Vec, body func(best, choice Mem, square [4]Mem)) {
	best, choice, src, down, at := v.Pointer("best"), v.Pointer("choice"), v.Pointer("src"), v.Stride("down"), v.Pointer("at")
	v.Repeat(v.Len("at"), func() {
		corner := v.Address(v.element(src, v.Copy(Mem{Base: at})))
		for disp := 0; disp < lineBytes; disp += v.Bytes {
			upper := Mem{Base: corner, Disp: disp}
			lower := upper.Idx(down, 1)
			body(Mem{Base: best, Disp: disp}, Mem{Base: choice, Disp: disp}, [4]Mem{upper, upper.Offset(lineBytes), lower, lower.Offset(lineBytes)})
		}
		v.ADDQ(U8(lineBytes), best)
		v.ADDQ(U8(lineBytes), choice)
		v.ADDQ(U8(8), at)
	})
}

type contender struct{ value, place Reg }

// larger takes NaN as largest, and the first of a tie.
func (v *Vec) larger(first, second contender) contender {
	beats := v.And(v.Compare(second.value, NotLessOrEqual, first.value), v.Compare(first.value, Equal, first.value))
	return contender{v.Select(beats, second.value, first.value), v.Select(beats, second.place, first.place)}
}

func maxOfSquares(v *Vec) {
	places := squarePlaces(v)
	eachSquare(v, func(best, choice Mem, square [4]Mem) {
		load := func(i int) contender { return contender{v.Load(square[i]), places[i]} }
		winner := v.larger(v.larger(load(0), load(1)), v.larger(load(2), load(3)))
		v.Store(best, winner.value)
		v.Store(choice, winner.place)
	})
}

package main

func init() {
	family("lines", "pairs", func(f *File) {
		f.BFloat16Kernel("broadcastPairs", productSignature, func(h halves) { broadcastProducts(h.Vec, h.addPairTerm) })
	})
}

// addPairTerm adds the products of one pair with vectors of pairs.
func (h halves) addPairTerm(a Mem, b, sums []Reg) {
	if h.Wide() {
		x := h.Broadcast(a)
		for i, sum := range sums {
			h.addPairProducts(sum, x, b[i])
		}
		return
	}
	for _, widen := range []func(Reg, Op){h.second, h.first} {
		x := h.Broadcast(a)
		widen(x, x)
		for i, sum := range sums {
			y := h.Reg()
			widen(y, b[i])
			h.AddProduct(sum, x, y)
		}
	}
}

package kernel

// Binary sets Dst[i] = Fn(A[i·AStrides], B[i·BStrides]) for each index i of Shape.
// A stride of 0 broadcasts, and the last stride is 0 or 1.
// Shape has 1 to MaxRank axes, merged where possible. Dst may be an operand of its own size.
type Binary struct {
	Fn                        Operator
	Dst, A, B                 Buffer
	Shape, AStrides, BStrides []int
}

// Sum sets Dst [Outer, Inner] to the sum of X [Outer, Len, Inner] over its middle axis, divided by
// Divisor. Rounding error must not grow in proportion to Len. It takes floats, and SumTypes.
type Sum struct {
	Dst, X            Buffer
	Outer, Len, Inner int
	Divisor           float64
}

// Dropout sets Y[i] = X[i]/(1-Rate) where Keeps(DropoutSeed(Key, Salt), i, Rate), and
// to X[i]·0 elsewhere. Key is two int64s. Rate is in [0, 1). Y may be X.
type Dropout struct {
	Y, X, Key Buffer
	Salt      uint64
	Rate      float64
}

// DropoutSeed mixes a model's seed, its run count and the op's salt into one word.
func DropoutSeed(key []int64, salt uint64) uint64 {
	return mix64(mix64(mix64(uint64(key[0]))+uint64(key[1])) + salt)
}

// Keeps reports whether element i survives dropout. Past the choice of a stream for
// each 2^32 elements it is all 32-bit arithmetic, which vectorises.
func Keeps(seed uint64, i int, rate float64) bool {
	stream := DropoutStream(seed, i)
	return mix32(mix32(uint32(i)+uint32(stream))^uint32(stream>>32)) >= uint32(rate*(1<<32))
}

// DropoutStream returns the word that Keeps uses for the 2^32 elements around i.
func DropoutStream(seed uint64, i int) uint64 { return mix64(seed + uint64(i)>>32) }

// golden is the distance between the states of a SplitMix64 stream.
const golden = 0x9e3779b97f4a7c15

// mix64 is the SplitMix64 step.
func mix64(z uint64) uint64 {
	z += golden
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// mix32 is the MurmurHash3 finaliser.
func mix32(z uint32) uint32 {
	z = (z ^ z>>16) * 0x85ebca6b
	z = (z ^ z>>13) * 0xc2b2ae35
	return z ^ z>>16
}

func (k Binary) Elem() Dtype  { return k.Dst.Dtype }
func (k Sum) Elem() Dtype     { return k.Dst.Dtype }
func (k Dropout) Elem() Dtype { return k.Y.Dtype }

package vec

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/kernel"
)

const guard = 12345

// trial is one run of a property on slices of length n.
type trial[T Float] struct {
	*testing.T
	*rand.Rand
	n int
}

// check runs a property on each path and element type, for lengths around every unrolling.
func check(t *testing.T, single func(trial[float32]), double func(trial[float64])) {
	lengths := []int{255, 1000, 2049, 5003}
	if testing.Short() {
		lengths = []int{255, 1000}
	}
	for n := range 100 {
		lengths = append(lengths, n)
	}
	for path := range isa.Paths {
		t.Run(path, func(t *testing.T) {
			r := rand.New(rand.NewPCG(1, 2))
			for _, n := range lengths {
				single(trial[float32]{t, r, n})
				double(trial[float64]{t, r, n})
			}
		})
	}
}

// values returns n normal deviates between guards, which are checked when the test ends.
func (t trial[T]) values(n int) []T {
	const margin = 17
	all := slices.Repeat([]T{guard}, n+2*margin)
	x := all[margin:][:n:n]
	for i := range x {
		x[i] = T(t.NormFloat64())
	}
	t.Cleanup(func() {
		if slices.ContainsFunc(slices.Concat(all[:margin], all[margin+n:]), func(v T) bool { return v != guard }) {
			t.Errorf("a write strayed outside %d elements", n)
		}
	})
	return x
}

// wild returns values of all magnitudes, with the special ones among them.
func (t trial[T]) wild() []T {
	special := []float64{math.NaN(), math.Inf(1), math.Inf(-1), 0, 1e4, -1e4, 1e30, -1e30, 1e-30, 88.7, 88.8, -86, 709.4, 709.9, -707}
	x := t.values(t.n)
	for i := range x {
		if x[i] *= T(math.Pow(10, 8*t.Float64()-6)); t.IntN(8) == 0 {
			x[i] = T(special[t.IntN(len(special))])
		}
	}
	return x
}

func epsilon[T Float]() (relative, underflow float64) {
	if isa.Lanes[T]() == isa.Lanes[float32]() {
		return 0x1p-23, 0x1p-125
	}
	return 0x1p-52, 0x1p-1021
}

// near allows an error of 3 epsilons of want, or of scale if that is larger.
func (t trial[T]) near(what string, got T, want, scale float64) {
	relative, underflow := epsilon[T]()
	if got == T(want) || math.IsNaN(float64(got)) && math.IsNaN(want) {
		return
	}
	if math.IsInf(want, 0) || !(math.Abs(float64(got)-want) <= 3*relative*max(math.Abs(want), scale)+underflow) {
		t.Helper()
		t.Fatalf("%s of %d %Ts: got %v, want %v", what, t.n, got, got, want)
	}
}

func (t trial[T]) each(what string, got []T, scale float64, want func(i int) float64) {
	t.Helper()
	for i := range got {
		t.near(what, got[i], want(i), scale)
	}
}

func TestArithmetic(t *testing.T) { check(t, arithmetic, arithmetic) }

func arithmetic[T Float](t trial[T]) {
	const rows = 3
	for variant := range 16 {
		fn, dst := kernel.Operator(variant>>2), t.values(rows*t.n)
		a := Operand[T]{t.values(rows * (t.n + 1)), t.n + 1, variant & 1}
		b := Operand[T]{append(t.wild(), 1, 2), 1, variant >> 1 & 1}
		BinaryRows(fn, dst, rows, t.n, a, b)
		t.each(fn.String(), dst, 0, func(i int) float64 {
			x, y := a.Data[i/t.n*a.Stride+i%t.n*a.Step], b.Data[i/t.n+i%t.n*b.Step]
			return float64([]T{x + y, x - y, x * y, x / y}[fn])
		})
	}
	x, y := t.wild(), t.values(t.n)
	Fill(y, 2)
	Axpy(y, 0.5, x)
	t.each("axpy", y, 0, func(i int) float64 { return 2 + float64(x[i])/2 })
}

func TestActivations(t *testing.T) { check(t, activations, activations) }

func activations[T Float](t trial[T]) {
	x, y, dy, dx := t.wild(), t.values(t.n), t.values(t.n), t.values(t.n)
	for fn := range kernel.Sigmoid + 1 {
		copy(y, x)
		Activate(fn, y, y)
		t.each(fn.String(), y, 0, func(i int) float64 {
			v := float64(x[i])
			return []float64{v, max(v, 0), math.Tanh(v), 1 / (1 + math.Exp(-v))}[fn]
		})
		MapGrad(kernel.Formula{Fn: fn}, dx, dy, y)
		t.each(fn.String()+" gradient", dx, 1, func(i int) float64 {
			v, step := float64(y[i]), 1.0
			if v == 0 {
				step = 0
			}
			return float64(dy[i]) * []float64{1, step, 1 - v*v, v * (1 - v)}[fn]
		})
	}
	Exp(y, x)
	t.each("exp", y, 0, func(i int) float64 { return math.Exp(float64(x[i])) })
}

// exactSum adds with Neumaier's compensation, and also returns the sum of magnitudes.
func exactSum(n int, term func(i int) float64) (sum, magnitude float64) {
	lost := 0.0
	for i := range n {
		v := term(i)
		next := sum + v
		if math.Abs(sum) >= math.Abs(v) {
			lost += sum - next + v
		} else {
			lost += v - next + sum
		}
		sum, magnitude = next, magnitude+math.Abs(v)
	}
	return sum + lost, magnitude
}

func TestSums(t *testing.T) { check(t, sums, sums) }

func sums[T Float](t trial[T]) {
	x, y := t.values(t.n), t.values(t.n)
	total := func(what string, got T, n int, term func(i int) float64) {
		want, magnitude := exactSum(n, term)
		t.near(what, got, want, magnitude*math.Log2(float64(n+1))/2)
	}
	total("sum", Sum(x), t.n, func(i int) float64 { return float64(x[i]) })
	total("dot", Dot(x, y), t.n, func(i int) float64 { return float64(x[i]) * float64(y[i]) })
	total("scaled exp", ScaledExp(y, x, 1, 3), t.n, func(i int) float64 { return 3 * math.Exp(float64(x[i]-1)) })
	t.each("scaled exp", y, 0, func(i int) float64 { return 3 * math.Exp(float64(x[i]-1)) })

	rows, stride := t.IntN(40), t.n+t.IntN(3)
	matrix := append(t.values(rows*stride), x...)
	AddColumnSums(x, matrix, rows, stride)
	for c := range x {
		total("column sum", x[c], rows+1, func(r int) float64 { return float64(matrix[r*stride+c]) })
	}
}

func TestRows(t *testing.T) { check(t, rowwise, rowwise) }

func rowwise[T Float](t trial[T]) {
	rows := t.IntN(4)
	x, y, peaks, scales, sums := t.values(rows*t.n), t.values(rows*t.n), t.values(rows), t.values(rows), t.values(rows)
	MaxRows(peaks, x, t.n)
	SumExpRows(sums, x, peaks, t.n)
	ScaledExpRows(y, x, peaks, scales, t.n)
	for r, peak := range peaks {
		row := x[r*t.n:][:t.n]
		if peak != Max(row) {
			t.Fatalf("the largest of row %d is %v, want %v", r, peak, Max(row))
		}
		power := func(i int) float64 { return math.Exp(float64(row[i] - peak)) }
		want, magnitude := exactSum(t.n, power)
		t.near("sum of exp", sums[r], want, magnitude*math.Log2(float64(t.n+1))/2)
		t.each("scaled exp", y[r*t.n:][:t.n], 0, func(i int) float64 { return float64(scales[r]) * power(i) })
	}
}

func TestMaxima(t *testing.T) { check(t, maxima, maxima) }

func maxima[T Float](t trial[T]) {
	if t.n == 0 {
		t.near("max", Max[T](nil), math.Inf(-1), 0)
		return
	}
	x := t.values(t.n)
	Fill(x, T(math.Inf(-1)))
	if got := ArgMax(x); got != 0 {
		t.Fatalf("ArgMax of %d times -Inf is %d", t.n, got)
	}
	for _, top := range []float64{-5, 0, 3, math.Inf(1), math.NaN()} {
		i, j := t.IntN(t.n), t.IntN(t.n)
		x[i], x[j] = T(top), T(top)
		t.near("max", Max(x), top, 0)
		if got := ArgMax(x); got != min(i, j) {
			t.Fatalf("ArgMax of %d with %v at %d and %d is %d", t.n, top, i, j, got)
		}
	}
}

func TestMoves(t *testing.T) { check(t, moves, moves) }

func moves[T Float](t trial[T]) {
	rows, stride := 1+t.IntN(30), t.n+t.IntN(3)
	src := t.values(rows * stride)
	for _, transpose := range []bool{false, true} {
		rowStep, colStep := t.n+2, 1
		if transpose {
			rowStep, colStep = 1, rows+1
		}
		dst := t.values((rows-1)*rowStep + t.n*colStep)
		want := slices.Clone(dst)
		for i := range rows * t.n {
			want[i/t.n*rowStep+i%t.n*colStep] = src[i/t.n*stride+i%t.n]
		}
		if transpose {
			Transpose(dst, colStep, src, stride, rows, t.n)
		} else {
			CopyRows(dst, rowStep, src, stride, rows, t.n)
		}
		if !slices.Equal(dst, want) {
			t.Fatalf("%d rows of %d, transpose %v: wrong", rows, t.n, transpose)
		}
	}
	far := unsafe.Slice((*T)(unsafe.Pointer(&farTable[0])), farTableBytes/unsafe.Sizeof(T(0)))
	for _, table := range [][]T{src, far} {
		copy(table, src)
		dst, starts, want := t.values(rows*t.n), make([]int, rows+RowsAhead), []T(nil)
		for i := range rows {
			starts[i] = t.IntN(len(src) - t.n + 1)
			want = append(want, src[starts[i]:][:t.n]...)
		}
		if TakeRows(dst, table, starts, t.n); !slices.Equal(dst, want) {
			t.Fatalf("TakeRows of %d rows of %d from %d elements: wrong", rows, t.n, len(table))
		}
	}
}

var farTable [farTableBytes / 8]uint64

func TestDropout(t *testing.T) { check(t, dropout, dropout) }

func dropout[T Float](t trial[T]) {
	for _, first := range []int{0, t.IntN(1000), math.MaxInt>>31 - 20} {
		x, y, seed, rate := t.wild(), t.values(t.n), t.Uint64(), t.Float64()*float64(t.IntN(4))/3
		Dropout(y, x, seed, first, rate, T(1/(1-rate)))
		t.each("dropout", y, 0, func(i int) float64 {
			if kernel.Keeps(seed, first+i, rate) {
				return float64(x[i]) / (1 - rate)
			}
			return float64(x[i]) * 0
		})
	}
}

func TestStep(t *testing.T) { check(t, step, step) }

func step[T Float](t trial[T]) {
	c := kernel.Coefficients{Rate: 0.1, Decay: 0.02, Shrink: 0.97, Beta1: 0.9, Beta2: 0.99, Correction: 1.3, Epsilon: 0.05}
	for rule := range kernel.RMSProp + 1 {
		w, g, m, v := t.values(t.n), t.values(t.n), t.values(t.n), t.values(t.n)
		Mul(v, v, v)
		w0, m0, v0 := slices.Clone(w), slices.Clone(m), slices.Clone(v)
		Step(rule, &c, w, g, m, v)
		for i := range w {
			d, first, second := float64(g[i])+c.Decay*float64(w0[i]), float64(m0[i]), float64(v0[i])
			heavy, mean, square := c.Beta1*first+d, c.Beta1*first+(1-c.Beta1)*d, c.Beta2*second+(1-c.Beta2)*d*d
			want := [][3]float64{
				{d, first, second},
				{heavy, heavy, second},
				{d + c.Beta1*heavy, heavy, second},
				{mean / (math.Sqrt(square)*c.Correction + c.Epsilon), mean, square},
				{d / (math.Sqrt(square) + c.Epsilon), first, square},
			}[rule]
			t.near("weight", w[i], float64(w0[i])*c.Shrink-c.Rate*want[0], 2)
			t.near("first moment", m[i], want[1], 2)
			t.near("second moment", v[i], want[2], 0.01)
		}
	}
}

func TestStepFlushesItsStateAlone(t *testing.T) {
	for path := range isa.Paths {
		m, tiny := []float32{0x1p-126}, []float32{0x1p-126}
		Step(kernel.Momentum, &kernel.Coefficients{Beta1: 0.5}, []float32{0}, []float32{0}, m, nil)
		if Scale(tiny, 0.5, tiny); m[0] != 0 || tiny[0] == 0 {
			t.Errorf("%s: state is %v, want 0; a later product is %v, want a denormal", path, m[0], tiny[0])
		}
	}
}

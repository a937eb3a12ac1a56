package vec

import (
	"cmp"
	"math"
	"testing"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/formula"
	"github.com/nn/nn/internal/kernel"
)

// The constants that every function is tried with.
const p, q = 0.25, 0.75

// reference is a function and its derivative, worked out apart from the table.
type reference struct {
	value, slope func(x float64) float64 // a composed gradient has no kernel, and needs no slope
	roundings    float64                 // that the value may err by, if not 4
	floor        float64                 // below which its error counts as absolute, if not 1e-30
}

var references = map[kernel.Function]reference{
	kernel.Identity: {value: func(x float64) float64 { return x }, slope: func(float64) float64 { return 1 }},
	kernel.ReLU: {
		value: func(x float64) float64 { return max(x, 0) },
		slope: func(x float64) float64 { return choose(x <= 0, 0.0, 1) },
	},
	kernel.Tanh:    {value: math.Tanh, slope: func(x float64) float64 { return math.Pow(math.Cosh(x), -2) }},
	kernel.Sigmoid: {value: sigmoid, slope: func(x float64) float64 { return sigmoid(x) * sigmoid(-x) }},
	kernel.Abs: {
		value: math.Abs,
		slope: func(x float64) float64 { return choose(x > 0, 1, choose(x < 0, -1.0, 0)) },
	},
	kernel.Clamp: {
		value: func(x float64) float64 { return min(max(x, p), q) },
		slope: func(x float64) float64 { return choose(x >= p && x <= q, 1.0, 0) },
	},
	kernel.Huber: {
		value: func(x float64) float64 { return choose(math.Abs(x) <= p, x*x/2, p*(math.Abs(x)-p/2)) },
		slope: func(x float64) float64 { return min(max(x, -p), p) },
	},
	kernel.LeakyReLU: {
		value: func(x float64) float64 { return max(x, p*x) },
		slope: func(x float64) float64 { return choose(x > 0, 1, p) },
	},
	kernel.ELU: {
		value: func(x float64) float64 { return choose(x > 0, x, p*math.Expm1(x)) },
		slope: func(x float64) float64 { return choose(x > 0, 1, p*math.Exp(x)) },
	},
	kernel.Normal: {value: normal, floor: 1}, // its tail is exact only next to the values near 0
	kernel.GELU: {
		value: func(x float64) float64 { return x * normal(x) },
		slope: func(x float64) float64 { return normal(x) + x*math.Exp(-x*x/2)/math.Sqrt(2*math.Pi) },
		floor: 1,
	},
	kernel.SiLU: {
		value: func(x float64) float64 { return x * sigmoid(x) },
		slope: func(x float64) float64 { return sigmoid(x) * (1 + x*(1-sigmoid(x))) },
	},
	kernel.Softplus: {
		value: func(x float64) float64 { return choose(x > p, x, math.Log1p(math.Exp(x))) },
		slope: func(x float64) float64 { return choose(x > p, 1, sigmoid(x)) },
	},
	kernel.Exp:  {value: math.Exp},
	kernel.Log:  {value: logarithm},
	kernel.Sqrt: {value: math.Sqrt, slope: func(x float64) float64 { return 0.5 / math.Sqrt(x) }},
	// Its error grows with the logarithm of the result.
	kernel.Pow: {value: func(x float64) float64 { return math.Exp(p * logarithm(x)) }, roundings: 32},

	kernel.Log1p: {value: math.Log1p, slope: func(x float64) float64 { return 1 / (1 + x) }},
}

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

func normal(x float64) float64 { return math.Erfc(-x/math.Sqrt2) / 2 }

func samples[T Float]() (x []T) {
	for _, v := range []float64{0, p, q, math.NaN(), math.Inf(1), 1e-40, 1e-310, 1, 100, 1e4, 1e30} {
		x = append(x, T(v), T(-v))
	}
	for v := 1e-20; v < 1; v *= 1.37 {
		x = append(x, T(v), T(-v), T(v-1))
	}
	step := 0.00237
	if testing.Short() {
		step *= 7
	}
	for v := -25.0; v < 25; v += step {
		x = append(x, T(v))
	}
	return x
}

// agrees allows an error of some roundings of |want| + floor, and takes an infinity in T as exact.
func agrees[T Float](got T, want, roundings, floor float64) bool {
	if math.IsNaN(want) {
		return math.IsNaN(float64(got))
	}
	rounding, _ := epsilon[T]()
	near := math.Abs(float64(got)-want) <= roundings*rounding*(math.Abs(want)+floor)
	return got == T(want) || near && !math.IsInf(want, 0)
}

func testFunction[T Float](t *testing.T, fn kernel.Function, ref reference) {
	f, x := kernel.Formula{Fn: fn, P: p, Q: q}, samples[T]()
	y, dx, dy := make([]T, len(x)), make([]T, len(x)), make([]T, len(x))
	Map(f, y, x)
	for i, v := range x {
		want := ref.value(float64(v))
		if !agrees(y[i], want, cmp.Or(ref.roundings, 4), cmp.Or(ref.floor, 1e-30)) {
			t.Fatalf("at %T %v the value is %v, want %v", v, v, y[i], want)
		}
		dy[i] = T(1 + i%3)
	}
	if fn.Row().Composed {
		return
	}
	MapGrad(f, dx, dy, map[*formula.Expr][]T{formula.X: x, formula.Y: y}[fn.Row().GradientAt()])
	for i, v := range x {
		want := float64(dy[i]) * ref.slope(float64(v))
		if !agrees(dx[i], want, 16, 1) {
			t.Fatalf("at %T %v the gradient is %v, want %v", v, v, dx[i], want)
		}
	}
}

func TestFunctionsAreWithinAFewRoundings(t *testing.T) {
	for fn := range kernel.Function(len(formula.Functions)) {
		ref, ok := references[fn]
		if !ok {
			t.Fatalf("%v has no reference", fn)
		}
		for path := range isa.Paths {
			t.Run(path+"/"+fn.String(), func(t *testing.T) {
				testFunction[float32](t, fn, ref)
				testFunction[float64](t, fn, ref)
			})
		}
	}
}

func TestCompare(t *testing.T) { check(t, comparisons, comparisons) }

func comparisons[T Float](t trial[T]) {
	a, b, dst := t.wild(), t.wild(), t.values(t.n)
	for i := 0; i < t.n; i += 3 {
		b[i] = a[i]
	}
	for relation := range kernel.Relation(len(formula.Relations)) {
		Compare(relation, dst, a, b)
		t.each(formula.Relations[relation].String(), dst, 0, func(i int) float64 {
			return choose(map[kernel.Relation]bool{
				kernel.Equal: a[i] == b[i], kernel.NotEqual: a[i] != b[i],
				kernel.Less: a[i] < b[i], kernel.LessOrEqual: a[i] <= b[i],
			}[relation], 1.0, 0)
		})
	}
}

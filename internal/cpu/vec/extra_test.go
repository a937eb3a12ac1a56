package vec

import (
	"maps"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/formula"
	"github.com/nn/nn/internal/kernel"
)

func init() { maps.Copy(references, extraReferences) }

const seluAlpha, seluScale = 1.6732632423543772, 1.0507009873554805

var extraReferences = map[kernel.Function]reference{
	kernel.Sign:  {value: func(x float64) float64 { return truth(x > 0) - truth(x < 0) }},
	kernel.Floor: {value: math.Floor},
	kernel.Ceil:  {value: math.Ceil},
	kernel.Round: {value: math.RoundToEven},
	kernel.IsInf: {value: func(x float64) float64 { return truth(math.IsInf(x, 0)) }},
	kernel.Reciprocal: {
		value: func(x float64) float64 { return 1 / x },
		slope: func(x float64) float64 { return -1 / x / x },
	},
	kernel.Rsqrt: {
		value: func(x float64) float64 { return 1 / math.Sqrt(x) },
		slope: func(x float64) float64 { return -0.5 / math.Abs(x) / math.Sqrt(x) },
	},
	kernel.Expm1: {value: math.Expm1, slope: math.Exp},
	kernel.Erf:   {value: math.Erf, slope: func(x float64) float64 { return 2 / math.SqrtPi * math.Exp(-x*x) }},
	kernel.Sin:   {value: func(x float64) float64 { return turnedSine(x, 0) }},
	kernel.Cos:   {value: func(x float64) float64 { return turnedSine(x, 1) }},
	kernel.Tan: {
		value: func(x float64) float64 { return turnedSine(x, 0) / turnedSine(x, 1) },
		slope: func(x float64) float64 { return math.Pow(turnedSine(x, 1), -2) },
	},
	kernel.Asin: {
		value: func(x float64) float64 {
			return choose(math.Abs(x) < 0.6, math.Asin(x), math.Copysign(math.Pi/2-acos(math.Abs(x)), x))
		},
		slope: func(x float64) float64 { return 1 / math.Sqrt(math.FMA(-x, x, 1)) },
	},
	kernel.Acos:  {value: acos, slope: func(x float64) float64 { return -1 / math.Sqrt(math.FMA(-x, x, 1)) }},
	kernel.Atan:  {value: math.Atan, slope: func(x float64) float64 { return 1 / (1 + x*x) }},
	kernel.Sinh:  {value: func(x float64) float64 { return math.Sinh(x/2) * math.Cosh(x/2) * 2 }},
	kernel.Cosh:  {value: func(x float64) float64 { return 1 + 2*math.Pow(math.Sinh(x/2), 2) }},
	kernel.Asinh: {value: math.Asinh, slope: func(x float64) float64 { return 1 / math.Hypot(x, 1) }},
	kernel.Acosh: {value: math.Acosh, slope: func(x float64) float64 { return 1 / math.Sqrt(math.FMA(x, x, -1)) }},
	kernel.Atanh: {value: math.Atanh, slope: func(x float64) float64 { return 1 / math.FMA(-x, x, 1) }},
	kernel.GELUTanh: {
		value: func(x float64) float64 { return x * sigmoid(geluLogit(x)) },
		slope: func(x float64) float64 {
			w, rate := geluLogit(x), math.Sqrt(8/math.Pi)*(1+3*0.044715*x*x)
			return sigmoid(w) + choose(math.IsInf(x, 0), 0, x*rate*sigmoid(w)*sigmoid(-w))
		},
		floor: 1,
	},
	kernel.SELU: {
		value: func(x float64) float64 { return seluScale * choose(x > 0, x, seluAlpha*math.Expm1(x)) },
		slope: func(x float64) float64 { return seluScale * choose(x > 0, 1, seluAlpha*math.Exp(x)) },
	},
	kernel.Mish: {
		value: func(x float64) float64 { return x * math.Tanh(softplus(x)) },
		slope: func(x float64) float64 {
			return math.Tanh(softplus(x)) + min(x, 1000)*sigmoid(x)*math.Pow(math.Cosh(softplus(x)), -2)
		},
	},
	kernel.HardSigmoid: {
		value: func(x float64) float64 { return min(max(x+3, 0), 6) / 6 },
		slope: func(x float64) float64 { return truth(x > -3 && x < 3) / 6 },
	},
	kernel.HardSwish: {
		value: func(x float64) float64 { return x * min(max(x+3, 0), 6) / 6 },
		slope: func(x float64) float64 { return choose(x <= -3, 0, choose(x < 3, (2*x+3)/6, 1)) },
	},
	kernel.LogSigmoid: {
		value: func(x float64) float64 { return -softplus(-x) },
		slope: func(x float64) float64 { return sigmoid(-x) },
	},
}

func truth(holds bool) float64 { return choose(holds, 1.0, 0) }

var halfPi, _ = new(big.Float).SetPrec(200).SetString("1.570796326794896619231321691639751442098584699687552910487472296")

// turnedSine returns sin(x + quarters·π/2), for 0 or 1 quarters. Up to 2^44 it reduces x exactly.
func turnedSine(x float64, quarters int) float64 {
	if size := math.Abs(x); size > 0.75 && size <= 0x1p44 {
		n := math.Round(x * (2 / math.Pi))
		turns := new(big.Float).Mul(halfPi, big.NewFloat(-n))
		x, _ = turns.Add(turns, big.NewFloat(x)).Float64()
		quarters += int(math.Mod(n, 4))
	}
	return []float64{math.Sin(x), math.Cos(x), -math.Sin(x), -math.Cos(x)}[quarters&3]
}

// acos is math.Acos without its cancellation near 1.
func acos(x float64) float64 { return 2 * math.Atan(math.Sqrt((1-x)/(1+x))) }

func geluLogit(x float64) float64 { return math.Sqrt(8/math.Pi) * (x + 0.044715*x*x*x) }

func softplus(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) }

// onEachPath runs a test for each path and element type.
func onEachPath(t *testing.T, single, double func(*testing.T)) {
	for path := range isa.Paths {
		t.Run(path+"/float32", single)
		t.Run(path+"/float64", double)
	}
}

// sameZero reports whether got, if both are 0, has the sign of want.
func sameZero[T Float](got T, want float64) bool {
	return got != 0 || want != 0 || math.Signbit(float64(got)) == math.Signbit(want)
}

func TestFunctionsOfAllSizes(t *testing.T) { onEachPath(t, allSizes[float32], allSizes[float64]) }

// allSizes works in place, and mixes what vector code can do with what it leaves to portable code.
func allSizes[T Float](t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	var x []T
	for _, v := range []float64{
		0, 0.5, 1.5, 2.5, 0.49999997, 0x1p23 - 0.5, 0x1p23 + 1, 0x1p52 - 0.5, 0x1p52 + 1,
		math.Pi, 1e6 * math.Pi, 80, 88.7, 89.4, 709, 710.4,
	} {
		x = append(x, T(v), T(-v))
	}
	for range 3000 {
		x = append(x, T(math.Ldexp(r.NormFloat64(), r.IntN(50)-10)), T(math.Ldexp(r.NormFloat64(), r.IntN(240)-120)))
	}
	for fn := kernel.Sign; fn <= kernel.Atanh; fn++ {
		y, roundings := slices.Clone(x), choose(fn <= kernel.IsInf, 0.0, 4)
		Map(kernel.Formula{Fn: fn}, y, y)
		for i, v := range x {
			want := references[fn].value(float64(v))
			if !agrees(y[i], want, roundings, 1e-37) || !sameZero(y[i], want) {
				t.Errorf("%v of %v is %v, want %v", fn, v, y[i], want)
				break
			}
		}
	}
}

var operatorReferences = map[kernel.Operator]func(a, b float64) float64{
	kernel.Maximum: func(a, b float64) float64 { return choose(a == b, a, max(a, b)) },
	kernel.Minimum: func(a, b float64) float64 { return choose(a == b, a, min(a, b)) },
	kernel.Atan2:   angle,
	kernel.Power:   power, // which TestPowersAreWithinAFewRoundings checks
	kernel.FMod:    math.Mod,
	kernel.Mod: func(a, b float64) float64 {
		rest := math.Mod(a, b)
		return choose(rest != 0 && (rest < 0) != (b < 0), rest+b, rest)
	},
	kernel.PReLU:      func(a, b float64) float64 { return choose(a > 0, a, a*b) },
	kernel.LogicalAnd: func(a, b float64) float64 { return truth(a != 0 && b != 0) },
	kernel.LogicalOr:  func(a, b float64) float64 { return truth(a != 0 || b != 0) },
	kernel.LogicalXor: func(a, b float64) float64 { return truth((a != 0) != (b != 0)) },
	kernel.GLU:        func(a, b float64) float64 { return a * (1 / (1 + math.Exp(-b))) },
}

func TestExtraOperators(t *testing.T) {
	onEachPath(t, extraOperators[float32], extraOperators[float64])
}

func extraOperators[T Float](t *testing.T) {
	var edges []T
	for _, v := range []float64{
		0, 1e-310, 1e-40, 1e-30, 0.1, 0.5, 1, 2, 3, 7.5, 0x1p22 + 1, 0x1p51 + 1, 1e30, math.Inf(1), math.NaN(),
	} {
		edges = append(edges, T(v), T(-v))
	}
	draw := trial[T]{t, rand.New(rand.NewPCG(5, 6)), 2500}
	for fn := kernel.Operator(formula.CommonOperators); int(fn) < len(formula.Operators); fn++ {
		checkOperator(t, fn, make([]T, len(edges)*len(edges)), len(edges), Operand[T]{edges, 1, 0}, Operand[T]{edges, 0, 1})
		for steps := range 4 {
			for _, width := range []int{3, 100, 1201} {
				a, b := Operand[T]{draw.wild(), width + 1, steps & 1}, Operand[T]{draw.wild(), 1, steps >> 1}
				checkOperator(t, fn, draw.values(draw.n/(width+1)*width), width, a, b)
			}
		}
		a := draw.wild()
		checkOperator(t, fn, a, len(a), Operand[T]{a, 0, 1}, Operand[T]{draw.wild(), 0, 1})
	}
}

func checkOperator[T Float](t *testing.T, fn kernel.Operator, dst []T, width int, a, b Operand[T]) {
	t.Helper()
	before := Operand[T]{slices.Clone(a.Data), a.Stride, a.Step}
	BinaryRows(fn, dst, len(dst)/width, width, a, b)
	for i, got := range dst {
		x, y := before.from(i/width, i%width)[0], b.from(i/width, i%width)[0]
		want := operatorReferences[fn](float64(x), float64(y))
		roundings := choose(fn == kernel.Atan2 || fn == kernel.Power || fn == kernel.GLU, 4.0, 0)
		floor := choose(fn == kernel.GLU, 1e-30*max(math.Abs(float64(x)), 1), 0)
		if fn == kernel.GLU && y < -87 && math.IsNaN(float64(got)) { // the gate has underflowed
			want = float64(x) * 0
		}
		if !agrees(got, want, roundings, floor) || !sameZero(got, want) {
			t.Fatalf("%v of %v and %v is %v, want %v", fn, x, y, got, want)
		}
	}
}

// exactPower returns a to the power of quarters/4.
func exactPower(a float64, quarters int) float64 {
	root, result := big.NewFloat(a).SetPrec(200), big.NewFloat(1).SetPrec(200)
	root.Sqrt(root.Sqrt(root))
	if quarters < 0 {
		root.Quo(result, root)
	}
	for n := max(quarters, -quarters); n > 0; n /= 2 {
		if n%2 == 1 {
			result.Mul(result, root)
		}
		root.Mul(root, root)
	}
	nearest, _ := result.Float64()
	return nearest
}

func TestPowersAreWithinAFewRoundings(t *testing.T) { onEachPath(t, powers[float32], powers[float64]) }

func powers[T Float](t *testing.T) {
	r, got := rand.New(rand.NewPCG(7, 8)), make([]T, 1)
	for range 3000 {
		quarters := (1 + r.IntN(1<<r.IntN(20))) * (1 - 2*r.IntN(2))
		a := T(math.Exp((2*r.Float64() - 1) * 20 * 4 / max(1, math.Abs(float64(quarters))/4)))
		BinaryScalar(kernel.Power, got, []T{a}, T(quarters)/4)
		if want := exactPower(float64(a), quarters); !agrees(got[0], want, 4, 0) {
			t.Fatalf("%v to the power of %v/4 is %v, want %v", a, quarters, got[0], want)
		}
	}
	for base := T(-300); base <= 300; base++ {
		for exponent, want := T(1), base; exponent < 24 && max(want, -want) < 1<<24; exponent, want = exponent+1, want*base {
			BinaryScalar(kernel.Power, got, []T{base}, exponent)
			if got[0] != want {
				t.Fatalf("%v to the power of %v is %v, want exactly %v", base, exponent, got[0], want)
			}
		}
	}
}

func BenchmarkTable(b *testing.B) {
	const n = 100_000
	r := rand.New(rand.NewPCG(1, 2))
	x, y, dst := make([]float32, n), make([]float32, n), make([]float32, n)
	for i := range x {
		x[i], y[i] = r.Float32(), 0.5+r.Float32()
	}
	for fn := range kernel.Function(len(formula.Functions)) {
		b.Run(fn.String(), func(b *testing.B) {
			for b.Loop() {
				Map(kernel.Formula{Fn: fn, P: p, Q: q}, dst, x)
			}
		})
	}
	for fn := range kernel.Operator(len(formula.Operators)) {
		b.Run(fn.String(), func(b *testing.B) {
			for b.Loop() {
				Binary(fn, dst, x, y)
			}
		})
	}
}

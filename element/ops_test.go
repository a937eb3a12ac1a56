package element_test

import (
	"fmt"
	"math"
	"math/big"
	"slices"
	"testing"

	"gonum.org/v1/gonum/num/dual"
	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/conv"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/measure"
	"github.com/nn/nn/op"
)

var must = nn.Must

// ring uses every op that needs no more than subtraction.
func ring(in []*nn.Node) []*nn.Node {
	x, w, bias, matrix := in[0], in[1], in[2], in[3]
	y := must(conv.Apply(x, w, bias, conv.Padding(1), conv.Stride(2)))
	back := must(conv.ApplyTranspose(y, w, nil, conv.Padding(1), conv.Stride(2)))
	rows := must(op.Reshape(must(op.Permute(must(op.Sub(back, x)), 0, 2, 1, 3)), -1, 5))
	z := must(op.Linear(must(op.Slice(rows, 0, 1, 7)), matrix, bias))
	both := must(op.Concat(1, z, must(op.MatMulT(z, matrix))))
	index := must(op.Constant(x.Graph(), of([]int{4, 0, 4, 2, 1, 0}, 3, 2)))
	picked := must(op.Gather(z, 0, index))
	z = must(op.Scatter(must(op.Scatter(z, 0, index, picked, op.ReduceSum)), 1, must(op.Constant(x.Graph(), of([]int{1, 1, 0, 0, 1, 0}, 3, 2))), picked, op.ReduceNone))
	return []*nn.Node{must(op.Sum(must(op.TMatMul(both, must(op.Mul(z, bias)))))), y, both}
}

// ordered adds ReLU and max pooling.
func ordered(in []*nn.Node) []*nn.Node {
	outputs := ring(in)
	y := must(op.ReLU(must(op.Sub(outputs[1], must(op.Scalar(outputs[1], 9))))))
	pooled := must(conv.MaxPool2D(2, conv.Stride(1)).Apply(y))
	return []*nn.Node{must(op.Add(outputs[0], must(op.Sum(pooled)))), pooled}
}

// field divides, too.
func field(in []*nn.Node) []*nn.Node {
	pooled := must(conv.AvgPool2D(3, conv.Padding(1)).Apply(must(conv.Upsample(conv.Linear, 2).Apply(ring(in)[1]))))
	mean := must(op.Mean(must(op.Dropout(pooled, 0.25, must(op.Constant(pooled.Graph(), of([]int64{1, 2}, 2))))), 0, 2))
	return []*nn.Node{must(op.Mean(must(op.Div(mean, must(op.Scale(must(op.Sum(pooled)), 0.125)))))), mean}
}

func smooth(in []*nn.Node) []*nn.Node {
	y := must(op.Sigmoid(must(op.Tanh(must(op.Scale(ring(in)[1], 0.0625))))))
	return []*nn.Node{must(op.Sum(y)), y}
}

func operands() []nn.Value {
	return []nn.Value{whole(1, 2, 3, 5, 5), whole(2, 2, 3, 3, 3), whole(3, 2), whole(4, 5, 2)}
}

func allAs(dt tensor.Dtype, values []nn.Value) []nn.Value {
	converted := make([]nn.Value, len(values))
	for i, v := range values {
		converted[i] = as(dt, v)
	}
	return converted
}

func TestEveryTypeAgreesWithFloats(t *testing.T) {
	signed := []tensor.Dtype{tensor.Int, tensor.Int32, tensor.Int64}
	exact := []tensor.Dtype{ratType, cellRatType, dualType, measure.Dtype()}
	for name, c := range map[string]struct {
		f     formula
		types []tensor.Dtype
	}{
		"ring":    {ring, slices.Concat(signed, exact, []tensor.Dtype{tensor.Complex64, tensor.Complex128})},
		"ordered": {ordered, slices.Concat(signed, exact)},
		"field":   {field, append(exact, tensor.Complex128)},
		"smooth":  {smooth, []tensor.Dtype{dualType, measure.Dtype(), tensor.Complex128}},
	} {
		want := optest.Must(onPlan(c.f, true, operands()...))
		for _, dt := range c.types {
			tolerance := 1e-12
			if dt == tensor.Complex64 { // its parts are float32
				tolerance = 1e-6
			}
			t.Run(fmt.Sprint(name, "/", dt.Type), func(t *testing.T) {
				bothWays(t, func(t *testing.T, run runner) {
					for i, got := range optest.Must(run(c.f, true, allAs(dt, operands())...)) {
						if got.Dtype() != dt {
							t.Fatalf("result %d has type %v", i, got.Dtype())
						}
						optest.Close(t, fmt.Sprint("result ", i), as(tensor.Float64, got), want[i], tolerance)
					}
				})
			})
		}
	}
}

func TestNarrowAndUnsignedIntegersWrap(t *testing.T) {
	want := optest.Must(onPlan(ring, true, allAs(tensor.Int64, operands())...))
	for _, dt := range []tensor.Dtype{tensor.Int8, tensor.Int16, tensor.Uint, tensor.Uint8, tensor.Uint16, tensor.Uint32, tensor.Uint64, tensor.Uintptr} {
		bothWays(t, func(t *testing.T, run runner) {
			for i, got := range optest.Must(run(ring, true, allAs(dt, operands())...)) {
				if got, want := elems[int64](as(tensor.Int64, got)), elems[int64](as(tensor.Int64, as(dt, want[i]))); !slices.Equal(got, want) {
					t.Errorf("%v: result %d is %v, want %v", dt, i, got, want)
				}
			}
		})
	}
}

func TestALiftedOperandKeepsItsTypeInItsGradient(t *testing.T) {
	want := optest.Must(onPlan(ordered, true, operands()...))
	for _, dt := range []tensor.Dtype{ratType, cellRatType, measure.Dtype()} {
		for special := range 2 { // the input, then the weight
			in := allAs(tensor.Float32, operands())
			in[special] = as(dt, in[special])
			bothWays(t, func(t *testing.T, run runner) {
				for i, got := range optest.Must(run(ordered, true, in...))[2:] {
					if got.Dtype() != in[i].Dtype() {
						t.Errorf("operand %d is of type %v but its gradient of %v", i, in[i].Dtype(), got.Dtype())
					}
					optest.Close(t, fmt.Sprint("gradient ", i), as(tensor.Float64, got), want[2+i], 1e-6)
				}
			})
		}
	}
}

func TestFractionsAreExact(t *testing.T) {
	x, w := make([]*big.Rat, 75), make([]*big.Rat, 27)
	for i := range x {
		x[i] = big.NewRat(1, int64(i+1))
	}
	for i := range w {
		w[i] = big.NewRat(int64(i-13), 7)
	}
	want, wantGrad := zeros(9), zeros(27)
	for o := range want {
		for i := range w {
			pixel := x[i/9*25+(o/3+i/3%3)*5+o%3+i%3]
			want[o].Add(want[o], new(big.Rat).Mul(pixel, w[i]))
			wantGrad[i].Add(wantGrad[i], new(big.Rat).Mul(pixel, big.NewRat(1, 9)))
		}
	}
	bothWays(t, func(t *testing.T, run runner) {
		got := optest.Must(run(func(in []*nn.Node) []*nn.Node {
			y := must(conv.Apply(in[0], in[1], nil))
			return []*nn.Node{must(op.Mean(y)), y}
		}, true, of(x, 1, 3, 5, 5), of(w, 1, 3, 3, 3)))
		wantPrinted(t, got[1], "[1 1 3 3]", want)
		wantPrinted(t, got[3], "[1 3 3 3]", wantGrad)
	})
}

func zeros(n int) []*big.Rat {
	rats := make([]*big.Rat, n)
	for i := range rats {
		rats[i] = new(big.Rat)
	}
	return rats
}

func wantPrinted[T any](t *testing.T, v nn.Value, shape string, want []T) {
	t.Helper()
	if got, want := fmt.Sprint([]int(v.Shape()), elems[T](v)), fmt.Sprintf("%s %v", shape, want); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// Dual numbers differentiate forwards, which must agree with the backward pass on floats.
func TestDualNumbersGiveDirectionalDerivatives(t *testing.T) {
	for _, f := range []formula{ordered, field, smooth} {
		in := operands()
		results := optest.Must(onPlan(f, true, in...))
		var want float64
		for i, grad := range results[2:] {
			in[i] = as(dualType, in[i])
			for j, step := range optest.Random(uint64(i), in[i].Shape()...).Float64s() {
				elems[dual.Number](in[i])[j].Emag = step
				want += step * elems[float64](grad)[j]
			}
		}
		if got := elems[dual.Number](optest.Must(onPlan(f, false, in...))[0])[0].Emag; math.Abs(got-want) > 1e-10*math.Abs(want) {
			t.Errorf("the derivative is %v, want %v", got, want)
		}
	}
}

func TestMaxPlusHasItsOwnZeroAndOne(t *testing.T) {
	x, w, unused := of([]maxPlus{-5, -1, -7, -3, 8}, 1, 1, 5), of([]maxPlus{-2, -10, -4}, 1, 1, 3), of([]maxPlus{1, 2}, 2)
	bothWays(t, func(t *testing.T, run runner) {
		got := optest.Must(run(func(in []*nn.Node) []*nn.Node {
			y := must(conv.Apply(must(op.Slice(in[0], 2, 0, 4)), in[1], nil, conv.Padding(1)))
			return []*nn.Node{must(op.Sum(y)), y}
		}, true, x, w, unused))
		wantPrinted(t, got[0], "[]", []maxPlus{-3})
		wantPrinted(t, got[1], "[1 1 4]", []maxPlus{-5, -7, -3, -9}) // padding with 0 would give -2 first
		wantPrinted(t, got[2], "[1 1 5]", []maxPlus{-2, -2, -2, -4, never})
		wantPrinted(t, got[3], "[1 1 3]", []maxPlus{-1, -1, -1})
		wantPrinted(t, got[4], "[2]", []maxPlus{never, never})
	})
}

func TestMixedTypesInTheDirectFunction(t *testing.T) {
	const large = 1<<53 + 1
	convolve := func(x, w nn.Value) nn.Value { return optest.Must(conv.Eval(nil, x, w, nil)) }
	image := optest.Of([]uint8{200, 255, 3}, 1, 1, 3)
	wantPrinted(t, convolve(image, of([]float32{0.5, -1}, 1, 1, 2)), "[1 1 2]", []float32{-155, 124.5})
	wantPrinted(t, convolve(image, of([]int16{1, -2}, 1, 1, 2)), "[1 1 2]", []int16{-310, 249})
	wantPrinted(t, convolve(image, of([]complex64{1i, 1}, 1, 1, 2)), "[1 1 2]", []complex64{255 + 200i, 3 + 255i})
	wantPrinted(t, convolve(of([]int8{-3}, 1, 1, 1), of([]float64{0.5}, 1, 1, 1)), "[1 1 1]", []float64{-1.5})
	wantPrinted(t, convolve(of([]float32{3}, 1, 1, 1), of([]float64{0.5}, 1, 1, 1)), "[1 1 1]", []float64{1.5})
	wantPrinted(t, convolve(of([]float32{0, 4}, 1, 1, 2), of([]maxPlus{5, -1}, 1, 1, 2)), "[1 1 1]", []maxPlus{5})
	wantPrinted(t, convolve(of([]*big.Rat{big.NewRat(1, 7)}, 1, 1, 1), of([]int64{large}, 1, 1, 1)), "[1 1 1]", []*big.Rat{big.NewRat(large, 7)})
	for _, pair := range [][2]tensor.Dtype{
		{tensor.Uint8, tensor.Int8}, {tensor.Int8, tensor.Uint32}, {tensor.Float64, tensor.Complex64}, {ratType, dualType}, {tensor.Complex128, ratType},
	} {
		_, err := conv.Eval(nil, as(pair[0], image), as(pair[1], image), nil)
		optest.WantError(t, err, pair[0].String(), pair[1].String(), "must match")
	}
}

func TestAStaleDestinationNeverLeaks(t *testing.T) {
	in := operands()
	options := []conv.Option{conv.Padding(4)} // so some windows see only padding
	want := optest.Must(conv.Eval(nil, in[0], in[1], in[2], options...))
	shape, n := want.Shape(), want.Shape().TotalSize()
	nan := math.NaN()
	for _, dst := range []nn.Value{
		of(make([]*big.Rat, n), shape...),
		of(make([]cellRat, n), shape...),
		of(slices.Repeat([]dual.Number{{Real: nan, Emag: nan}}, n), shape...),
		of(slices.Repeat([]measure.Number{measure.New(nan, nan)}, n), shape...),
		of(slices.Repeat([]complex128{complex(nan, nan)}, n), shape...),
	} {
		optest.Must(conv.Eval(dst, as(dst.Dtype(), in[0]), in[1], in[2], options...))
		optest.Close(t, dst.Dtype().String(), as(tensor.Float64, dst), want, 0)
	}
}

func TestResultsShareNoPointersAndSurviveCollection(t *testing.T) {
	moves := func(in []*nn.Node) []*nn.Node {
		x := in[0]
		return append(ordered(in), must(op.Identity(x)), must(op.Reshape(x, -1)), must(op.Permute(x, 3, 2, 1, 0)), must(op.Concat(0, x, x)),
			must(op.ReLU(x)), must(conv.MaxPool2D(3, conv.Stride(1)).Apply(x)), must(conv.Upsample(conv.Nearest, 2).Apply(x)))
	}
	want := optest.Must(onPlan(moves, true, operands()...))
	collectEvery = 700
	defer func() { collectEvery = 0 }()
	for _, dt := range []tensor.Dtype{ratType, cellRatType} {
		bothWays(t, func(t *testing.T, run runner) {
			in := allAs(dt, operands())
			got := optest.Must(run(moves, true, in...))
			seen := map[*big.Rat]bool{}
			for i, v := range slices.Concat(got, in) {
				for _, r := range rats(v) {
					if seen[r] {
						t.Fatalf("array %d shares a pointer", i)
					}
					seen[r] = true
				}
			}
			for i := range got {
				optest.Close(t, fmt.Sprint("result ", i), as(tensor.Float64, got[i]), want[i], 0)
			}
		})
	}
}

func rats(v nn.Value) (all []*big.Rat) {
	if v.Dtype() == ratType {
		return elems[*big.Rat](v)
	}
	for _, cell := range elems[cellRat](v) {
		all = append(all, cell.R)
	}
	return all
}

func BenchmarkConv(b *testing.B) {
	x, w := whole(1, 4, 16, 32, 32), whole(2, 32, 16, 3, 3)
	for _, dt := range []tensor.Dtype{tensor.Int32, tensor.Int64, tensor.Complex64, dualType} {
		x, w := as(dt, x), as(dt, w)
		b.Run(dt.String(), func(b *testing.B) {
			for b.Loop() {
				optest.Must(conv.Eval(nil, x, w, nil, conv.Same()))
			}
			b.ReportMetric(float64(b.N)*4*32*32*32*16*9/b.Elapsed().Seconds()/1e9, "Gproducts/s")
		})
	}
}

package op_test

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/onehot"
	"github.com/nn/nn/op"
)

// awkward returns an array whose elements crowd around 0, the limits of each width, and where floats skip integers.
func awkward(r *rand.Rand, dt tensor.Dtype, shape ...int) *tensor.Dense {
	a := optest.Must(array.Zeros(array.Host, array.Spec{Dtype: dt, Shape: shape}))
	elems := reflect.ValueOf(a.Slice())
	for i := range elems.Len() {
		bits := uint64(1)<<[]int{0, 7, 8, 15, 16, 24, 31, 32, 53, 63, 64}[r.IntN(11)] + r.Uint64N(3) - 1
		if r.IntN(3) == 0 {
			bits = -bits
		}
		switch e := elems.Index(i); {
		case e.CanInt():
			e.SetInt(int64(bits))
		case e.CanUint():
			e.SetUint(bits)
		case e.CanFloat():
			e.SetFloat([]float64{float64(bits), float64(int64(bits)), float64(int8(bits)) + 0.5, math.Inf(-1)}[r.IntN(4)])
		default:
			e.SetBool(r.IntN(2) == 0)
		}
	}
	return a.Dense()
}

// exactly returns the elements of v without rounding, and bools as 0 and 1.
func exactly(v nn.Value) []*big.Float {
	elems := reflect.ValueOf(optest.Must(optest.Must(array.Of(v)).On(array.Host)).Slice())
	numbers := make([]*big.Float, elems.Len())
	for i := range numbers {
		numbers[i] = whole(0)
		switch e := elems.Index(i); {
		case e.CanInt():
			numbers[i].SetInt64(e.Int())
		case e.CanUint():
			numbers[i].SetUint64(e.Uint())
		case e.CanFloat():
			numbers[i].SetFloat64(e.Float())
		case e.Bool():
			numbers[i].SetInt64(1)
		}
	}
	return numbers
}

func whole(n int64) *big.Float { return new(big.Float).SetPrec(256).SetInt64(n) }

func truth(holds bool) *big.Float {
	if holds {
		return whole(1)
	}
	return whole(0)
}

// wrapped returns the integer x as Go stores it in the integer type dt.
func wrapped(x *big.Float, dt tensor.Dtype) *big.Float {
	n, _ := x.Int(nil)
	low := n.And(n, new(big.Int).SetUint64(math.MaxUint64)).Uint64()
	stored := optest.Must(array.Zeros(array.Host, array.Spec{Dtype: dt, Shape: []int{1}}))
	reflect.ValueOf(stored.Slice()).Index(0).Set(reflect.ValueOf(low).Convert(dt.Type))
	return exactly(stored.Dense())[0]
}

// onEachDevice runs f as a model, and gives its outputs to check.
func onEachDevice(t *testing.T, f optest.Func, inputs []nn.Value, check func(outputs []nn.Value)) {
	t.Helper()
	for _, d := range optest.Devices() {
		outputs, err := optest.Must(nn.NewNetworkModel(f, nn.On(d))).Run(nil, inputs...)
		optest.NoError(t, err)
		check(outputs)
	}
}

func wantNumbers(t *testing.T, what string, got nn.Value, dt tensor.Dtype, want []*big.Float) {
	t.Helper()
	have := exactly(got)
	if got.Dtype() != dt || len(have) != len(want) {
		t.Fatalf("%s: got %d elements of %v, want %d of %v", what, len(have), got.Dtype(), len(want), dt)
	}
	for i := range want {
		if have[i].Cmp(want[i]) != 0 {
			t.Fatalf("%s: element %d is %.1f, want %.1f", what, i, have[i], want[i])
		}
	}
}

// commonType is the table of docs/elements.md for comparisons. Where takes the pairs that are choosable.
func commonType(a, b tensor.Dtype) (_ tensor.Dtype, choosable bool) {
	signed := func(dt tensor.Dtype) bool { return dt.Kind() <= reflect.Int64 }
	switch {
	case a == b || b == tensor.Bool || dtype.IsFloat(a):
		return a, true
	case a == tensor.Bool || dtype.IsFloat(b):
		return b, true
	case signed(a) == signed(b) && a.Size() == b.Size():
		return slices.MinFunc([]tensor.Dtype{a, b}, func(p, q tensor.Dtype) int {
			return slices.Index(dtype.All(dtype.Integer), p) - slices.Index(dtype.All(dtype.Integer), q)
		}), true
	case a.Size() > b.Size() && (signed(a) || !signed(b)):
		return a, true
	case b.Size() > a.Size() && (signed(b) || !signed(a)):
		return b, true
	}
	size := max(a.Size(), b.Size())
	return map[uintptr]tensor.Dtype{1: tensor.Int16, 2: tensor.Int32, 4: tensor.Int64, 8: tensor.Int64}[size], size < 8
}

func TestComparisonsAndWhereAreExactForEveryPairOfTypes(t *testing.T) {
	const rows, columns = 23, 29
	relations := []struct {
		op    func(a, b *op.Node) (*op.Node, error)
		holds []int
	}{
		{op.Equal, []int{0}}, {op.NotEqual, []int{-1, 1}}, {op.Less, []int{-1}},
		{op.LessOrEqual, []int{-1, 0}}, {op.Greater, []int{1}}, {op.GreaterOrEqual, []int{0, 1}},
	}
	r, types := rand.New(rand.NewPCG(1, 2)), dtype.All(dtype.Ordered)
	for _, p := range types {
		for _, q := range types {
			if p != q && dtype.IsFloat(p) && dtype.IsFloat(q) {
				continue // float32 does not lift to float64
			}
			dt, choosable := commonType(p, q)
			choosable = choosable && (p == q || !dtype.IsFloat(dt)) // lifting to a float rounds
			f := func(in []*nn.Node) (out []*nn.Node, _ error) {
				for _, relation := range relations {
					out = append(out, nn.Must(relation.op(in[0], in[1])))
				}
				if choosable {
					out = append(out, nn.Must(op.Where(in[2], in[0], in[1])))
				}
				return out, nil
			}
			inputs := []nn.Value{awkward(r, p, rows, 1), awkward(r, q, columns),
				awkward(r, types[r.IntN(len(types))], rows, columns)}
			a, b, condition := exactly(inputs[0]), exactly(inputs[1]), exactly(inputs[2])
			want := make([][]*big.Float, len(relations)+1)
			for at, c := range condition {
				x, y := a[at/columns], b[at%columns]
				for i, relation := range relations {
					want[i] = append(want[i], truth(slices.Contains(relation.holds, x.Cmp(y))))
				}
				if c.Sign() == 0 {
					x = y
				}
				want[len(relations)] = append(want[len(relations)], x)
			}
			onEachDevice(t, f, inputs, func(outputs []nn.Value) {
				for i, got := range outputs {
					wantNumbers(t, fmt.Sprintf("output %d for %v and %v", i, p, q), got, dt, want[i])
				}
			})
		}
	}
}

func TestOnlyNotEqualHoldsBetweenAnIntegerAndNaN(t *testing.T) {
	f := func(in []*nn.Node) ([]*nn.Node, error) {
		return optest.One(op.Concat(0, nn.Must(op.Equal(in[0], in[1])), nn.Must(op.NotEqual(in[0], in[1])),
			nn.Must(op.Less(in[0], in[1])), nn.Must(op.GreaterOrEqual(in[0], in[1]))))
	}
	onEachDevice(t, f, []nn.Value{optest.Of([]int64{0}, 1), optest.Of([]float64{math.NaN()}, 1)}, func(out []nn.Value) {
		optest.Close(t, "the relations", out[0], optest.Of([]float64{0, 1, 0, 0}, 4), 0)
	})
}

// grouped returns the elements that reduce to each result.
func grouped(x []*big.Float, shape, axes []int) (groups [][]*big.Float) {
	for i, v := range x {
		at := 0
		for axis, stride := range array.Strides(shape) {
			if len(axes) > 0 && !slices.Contains(axes, axis) {
				at = at*shape[axis] + i/stride%shape[axis]
			}
		}
		if at == len(groups) {
			groups = append(groups, nil)
		}
		groups[at] = append(groups[at], v)
	}
	return groups
}

func TestReductionsAreExact(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for _, dt := range dtype.All(dtype.Bool | dtype.Integer) {
		for _, c := range [][2][]int{
			{nil, nil}, {{1}, nil}, {{3}, {0}}, {{256}, nil}, {{5, 1}, {1}}, {{2, 4500}, {1}}, {{70, 3}, {0}}, {{2, 3, 600}, {1}},
			{{3, 2, 5}, {0, 2}}, {{2, 3, 4, 5}, {3, 1}}, {{2, 1, 3}, nil},
		} {
			shape, axes, sumType := c[0], c[1], dt
			reductions := []func(*op.Node, ...int) (*op.Node, error){op.Max, op.Min, op.Sum, op.Mean}
			if dt == tensor.Bool {
				reductions, sumType = reductions[:3], tensor.Int64
			}
			f := func(in []*nn.Node) (out []*nn.Node, _ error) {
				for _, reduce := range reductions {
					out = append(out, nn.Must(reduce(in[0], axes...)))
				}
				return out, nil
			}
			x := awkward(r, dt, shape...)
			var want [4][]*big.Float
			for _, group := range grouped(exactly(x), shape, axes) {
				total := whole(0)
				for _, v := range group {
					total.Add(total, v)
				}
				mean := whole(0).Quo(total, whole(int64(len(group))))
				for i, v := range []*big.Float{
					slices.MaxFunc(group, (*big.Float).Cmp), slices.MinFunc(group, (*big.Float).Cmp),
					wrapped(total, sumType), wrapped(mean, sumType),
				} {
					want[i] = append(want[i], v)
				}
			}
			onEachDevice(t, f, []nn.Value{x}, func(outputs []nn.Value) {
				for i, got := range outputs {
					what := fmt.Sprintf("reduction %d of %v %v along %v", i, dt, shape, axes)
					wantNumbers(t, what, got, []tensor.Dtype{dt, dt, sumType, dt}[i], want[i])
				}
			})
		}
	}
}

func TestIntegerArithmeticWrapsAndTruncates(t *testing.T) {
	r := rand.New(rand.NewPCG(11, 12))
	operators := []func(z, x, y *big.Float) *big.Float{(*big.Float).Add, (*big.Float).Sub, (*big.Float).Mul, (*big.Float).Quo}
	f := func(in []*nn.Node) ([]*nn.Node, error) {
		x, y := in[0], nn.Must(op.Where(in[1], in[1], nn.Must(op.Scalar(in[1], 3))))
		return []*nn.Node{nn.Must(op.Add(x, y)), nn.Must(op.Sub(x, y)), nn.Must(op.Mul(x, y)), nn.Must(op.Div(x, y))}, nil
	}
	for _, dt := range dtype.All(dtype.Integer) {
		inputs := []nn.Value{awkward(r, dt, 40, 1), awkward(r, dt, 50)}
		var want [4][]*big.Float
		for _, x := range exactly(inputs[0]) {
			for _, y := range exactly(inputs[1]) {
				if y.Sign() == 0 {
					y = whole(3)
				}
				for i, operate := range operators {
					want[i] = append(want[i], wrapped(operate(whole(0), x, y), dt))
				}
			}
		}
		onEachDevice(t, f, inputs, func(outputs []nn.Value) {
			for i, got := range outputs {
				wantNumbers(t, fmt.Sprint("operator ", i, " of ", dt), got, dt, want[i])
			}
		})
	}
	for _, d := range optest.Devices() {
		divide := optest.Func(func(in []*nn.Node) ([]*nn.Node, error) { return optest.One(op.Div(in[0], in[0])) })
		model := optest.Must(nn.NewNetworkModel(divide, nn.On(d)))
		if _, err := model.Run(nil, optest.Of([]int{1, 0}, 2)); err == nil || !strings.Contains(err.Error(), "divide by zero") {
			t.Errorf("0/0 on %v gives the error %v", d, err)
		}
		optest.Close(t, "afterwards", optest.Must(model.Run(nil, optest.Of([]int{2, 3}, 2)))[0], optest.Of([]int{1, 1}, 2), 0)
	}
}

func TestAnIntegerCostHasIntegerGradients(t *testing.T) {
	f := func(in []*nn.Node) ([]*nn.Node, error) {
		extremes := nn.Must(op.Sub(nn.Must(op.Max(in[0])), nn.Must(op.Min(in[0]))))
		chosen := nn.Must(op.Sum(nn.Must(op.Where(in[1], in[0], extremes))))
		return op.Grad(chosen, in[0])
	}
	inputs := []nn.Value{optest.Of([]int64{1 << 53, 1<<53 + 1, -5}, 3), optest.Of([]bool{true, false, false}, 3)}
	onEachDevice(t, f, inputs, func(out []nn.Value) {
		wantNumbers(t, "the gradient", out[0], tensor.Int64, []*big.Float{whole(1), whole(2), whole(-2)})
	})
}

func TestColdIsExact(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	for _, dt := range dtype.All(dtype.Bool | dtype.Integer) {
		for _, classes := range []int{1, 7, 300} {
			x := awkward(r, dt, 9, classes)
			var want []*big.Float
			for row := range slices.Chunk(exactly(x), classes) {
				want = append(want, whole(int64(slices.Index(row, slices.MaxFunc(row, (*big.Float).Cmp)))))
			}
			for _, d := range optest.Devices() {
				wantNumbers(t, fmt.Sprint(dt, classes), optest.Must(onehot.Cold(optest.Must(d.Upload(x)))), tensor.Int, want)
			}
		}
	}
}

func TestBoolsAndIntegersConvertAsInGo(t *testing.T) {
	r, types := rand.New(rand.NewPCG(7, 8)), dtype.All(dtype.Ordered)
	f := func(in []*nn.Node) (out []*nn.Node, _ error) {
		for _, to := range types {
			out = append(out, nn.Must(op.Convert(in[0], to)))
		}
		return out, nil
	}
	inputs := []nn.Value{optest.Of([]float32{0, 0.25, 1, 99.9, 127}, 5), optest.Of([]float64{0, 1e-300, 2.75}, 3)}
	for _, from := range dtype.All(dtype.Bool | dtype.Integer) {
		inputs = append(inputs, awkward(r, from, 300))
	}
	for _, x := range inputs {
		onEachDevice(t, f, []nn.Value{x}, func(outputs []nn.Value) {
			for i, to := range types {
				want := exactly(x)
				for at, v := range want {
					single, _ := v.Float32()
					double, _ := v.Float64()
					switch to {
					case tensor.Bool:
						want[at] = truth(v.Sign() != 0)
					case tensor.Float32:
						v.SetFloat64(float64(single))
					case tensor.Float64:
						v.SetFloat64(double)
					default:
						want[at] = wrapped(v, to)
					}
				}
				wantNumbers(t, fmt.Sprint(x.Dtype(), " to ", to), outputs[i], to, want)
			}
		})
	}
}

func TestShapeOpsMoveBoolsAndIntegers(t *testing.T) {
	r := rand.New(rand.NewPCG(9, 10))
	f := func(in []*nn.Node) ([]*nn.Node, error) {
		turned := nn.Must(op.Permute(in[0], 1, 0))                                  // 0 3, 1 4, 2 5
		joined := nn.Must(op.Concat(0, nn.Must(op.Slice(turned, 0, 2, 3)), turned)) // 2 5, 0 3, 1 4, 2 5
		flat := nn.Must(op.Reshape(joined, -1))
		picked := nn.Must(op.Gather(flat, 0, in[1])) // 4 2
		put := nn.Must(op.Scatter(flat, 0, in[1], nn.Must(op.Select(in[0], 1, 0)), op.ReduceNone))
		return optest.One(op.Concat(0, picked, put, nn.Must(op.IndexSelect(flat, 0, in[1]))))
	}
	for _, dt := range dtype.All(dtype.Bool | dtype.Integer) {
		x := awkward(r, dt, 2, 3)
		var want []*big.Float
		for _, at := range []int{4, 2, 3, 5, 0, 3, 1, 0, 2, 5, 4, 2} {
			want = append(want, exactly(x)[at])
		}
		onEachDevice(t, f, []nn.Value{x, optest.Of([]int8{5, 0}, 2)}, func(out []nn.Value) {
			wantNumbers(t, dt.String(), out[0], dt, want)
		})
	}
}

func TestBoolsLiftAndCarryNoGradient(t *testing.T) {
	x, mask := optest.Of([]float64{2, -3, 5}, 3), optest.Of([]bool{true, false, true}, 3)
	got := optest.Check(t, func(in []*nn.Node) ([]*nn.Node, error) {
		positive := nn.Must(op.Convert(nn.Must(op.ReLU(in[0])), tensor.Bool))
		return optest.One(op.Add(nn.Must(op.Mul(in[0], in[1])), positive))
	}, x, mask)
	optest.Close(t, "the output", got.Outputs[0], optest.Of([]float64{3, 0, 6}, 3), 0)
}

func TestTypesWithoutAnAnswerAreErrors(t *testing.T) {
	inputs := []nn.Value{optest.Of([]bool{true}, 1), optest.Of([]int8{1}, 1),
		optest.Of([]uint64{1}, 1), optest.Of([]complex64{1}, 1)}
	for want, f := range map[string]optest.Func{
		"convert it to floats":  func(in []*nn.Node) ([]*nn.Node, error) { return optest.One(op.Mean(in[0])) },
		"int8 [1] and uint64":   func(in []*nn.Node) ([]*nn.Node, error) { return optest.One(op.Where(in[0], in[1], in[2])) },
		"complex64 [1], want f": func(in []*nn.Node) ([]*nn.Node, error) { return optest.One(op.Less(in[3], in[1])) },
		"holds bools":           func(in []*nn.Node) ([]*nn.Node, error) { return op.Grad(in[3], in[0]) },
	} {
		_, err := optest.Must(nn.NewNetworkModel(f)).Run(nil, inputs...)
		optest.WantError(t, err, want)
	}
}

func BenchmarkIntegers(b *testing.B) {
	const side = 1024
	for _, c := range []struct {
		name string
		f    func(x, y *op.Node) (*op.Node, error)
	}{
		{"less", op.Less},
		{"where", func(x, y *op.Node) (*op.Node, error) { return op.Where(y, x, y) }},
		{"sum", func(x, _ *op.Node) (*op.Node, error) { return op.Sum(x, 1) }},
		{"mean", func(x, _ *op.Node) (*op.Node, error) { return op.Mean(x, 0) }},
		{"max", func(x, _ *op.Node) (*op.Node, error) { return op.Max(x, 1) }},
		{"convert", func(x, _ *op.Node) (*op.Node, error) { return op.Convert(x, tensor.Float32) }},
	} {
		for _, dt := range []tensor.Dtype{tensor.Int8, tensor.Int64} {
			b.Run(c.name+"/"+dt.String(), func(b *testing.B) {
				r := rand.New(rand.NewPCG(1, 2))
				x, y := awkward(r, dt, side, side), awkward(r, dt, side, side)
				f := func(in []*nn.Node) ([]*nn.Node, error) { return optest.One(c.f(in[0], in[1])) }
				model := optest.Must(nn.NewNetworkModel(optest.Func(f)))
				outputs := optest.Must(model.Run(nil, x, y))
				for b.Loop() {
					optest.Must(model.Run(outputs, x, y))
				}
			})
		}
	}
}

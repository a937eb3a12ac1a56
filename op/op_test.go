package op_test

import (
	"math"
	"slices"
	"testing"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
	"pgregory.net/rapid"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/internal/testkit/property"
	"github.com/nn/nn/op"
)

type nodes = []*nn.Node

func shapes(minRank, maxRank int) *rapid.Generator[[]int] {
	return rapid.SliceOfN(rapid.SampledFrom([]int{1, 2, 3, 5}), minRank, maxRank)
}

// tabulate returns the array whose element at each index is f of it.
func tabulate(shape []int, f func(index []int) float64) *tensor.Dense {
	values, strides := make([]float64, array.Product(shape)), array.Strides(shape)
	for i := range values {
		index := make([]int, len(shape))
		for axis := range index {
			index[axis] = i / strides[axis] % shape[axis]
		}
		values[i] = f(index)
	}
	return optest.Of(values, shape...)
}

// at reads x as if it were broadcast.
func at(x *tensor.Dense, index ...int) float64 {
	flat := 0
	for axis, n := range x.Shape() {
		flat = flat*n + index[len(index)-x.Dims()+axis]%n
	}
	return x.Float64s()[flat]
}

func unary(f func(x *nn.Node) (*nn.Node, error)) optest.Func {
	return func(in nodes) (nodes, error) { return optest.One(f(in[0])) }
}

func binary(f func(a, b *nn.Node) (*nn.Node, error)) optest.Func {
	return func(in nodes) (nodes, error) { return optest.One(f(in[0], in[1])) }
}

func TestArithmeticBroadcasts(t *testing.T) {
	for name, c := range map[string]struct {
		op   func(a, b *nn.Node) (*nn.Node, error)
		want func(a, b float64) float64
	}{
		"add": {op.Add, func(a, b float64) float64 { return a + b }}, "sub": {op.Sub, func(a, b float64) float64 { return a - b }},
		"mul": {op.Mul, func(a, b float64) float64 { return a * b }}, "div": {op.Div, func(a, b float64) float64 { return a / b }},
	} {
		t.Run(name, func(t *testing.T) {
			property.Check(t, 15, func(t *rapid.T) {
				full := shapes(0, 4).Draw(t, "shape")
				var operands [2]*tensor.Dense
				for i := range operands {
					shape := slices.Clone(full[rapid.IntRange(0, len(full)).Draw(t, "dropped"):])
					for axis := range shape {
						if rapid.Bool().Draw(t, "unit") {
							shape[axis] = 1
						}
					}
					noise := optest.Random(uint64(i), shape...)
					operands[i] = tabulate(shape, func(index []int) float64 { return 0.5 + math.Abs(at(noise, index...)) })
				}
				got := optest.Check(t, binary(c.op), operands[0], operands[1]).Outputs[0]
				if got.Dims() != max(operands[0].Dims(), operands[1].Dims()) {
					t.Fatalf("result has shape %v", got.Shape())
				}
				optest.Close(t, name, got, tabulate(got.Shape(), func(i []int) float64 { return c.want(at(operands[0], i...), at(operands[1], i...)) }), 1e-15)
			})
			optest.Check(t, unary(func(x *nn.Node) (*nn.Node, error) { return c.op(x, x) }), vector(1, 2, 3))
		})
	}
}

func TestSumAndMean(t *testing.T) {
	property.Check(t, 30, func(t *rapid.T) {
		shape := shapes(1, 4).Draw(t, "shape")
		axes := rapid.SliceOfNDistinct(rapid.IntRange(0, len(shape)-1), 1, len(shape), rapid.ID).Draw(t, "axes")
		x := optest.Random(1, shape...)
		var kept []int
		for axis, n := range shape {
			if !slices.Contains(axes, axis) {
				kept = append(kept, n)
			}
		}
		sums := make([]float64, array.Product(kept))
		tabulate(shape, func(index []int) float64 {
			flat := 0
			for axis, i := range index {
				if !slices.Contains(axes, axis) {
					flat = flat*shape[axis] + i
				}
			}
			sums[flat] += at(x, index...)
			return 0
		})
		axes[0] -= len(shape)
		got := optest.Check(t, func(in nodes) (nodes, error) {
			count := float64(x.Size() / len(sums))
			return nodes{must(op.Sum(in[0], axes...)), must(op.Scale(must(op.Mean(in[0], axes...)), count))}, nil
		}, x)
		optest.Close(t, "sum", got.Outputs[0], optest.Of(sums, kept...), 1e-14)
		optest.Close(t, "mean times count", got.Outputs[1], optest.Of(sums, kept...), 1e-14)
	})
}

func TestPermuteSliceAndSelect(t *testing.T) {
	property.Check(t, 30, func(t *rapid.T) {
		shape := shapes(1, 4).Draw(t, "shape")
		axes := rapid.Permutation([]int{0, 1, 2, 3}[:len(shape)]).Draw(t, "axes")
		axis := axes[0]
		from := rapid.IntRange(0, shape[axis]-1).Draw(t, "from")
		to := rapid.IntRange(from+1, shape[axis]).Draw(t, "to")
		x := optest.Random(1, shape...)
		got := optest.Check(t, func(in nodes) (nodes, error) {
			return nodes{must(op.Permute(in[0], axes...)), must(op.Slice(in[0], axis, from, to)), must(op.Select(in[0], axis, from-shape[axis]))}, nil
		}, x).Outputs

		permuted, sliced := make([]int, len(shape)), slices.Clone(shape)
		for i, a := range axes {
			permuted[i] = shape[a]
		}
		sliced[axis] = to - from
		optest.Close(t, "permute", got[0], tabulate(permuted, func(index []int) float64 {
			source := make([]int, len(index))
			for i, a := range axes {
				source[a] = index[i]
			}
			return at(x, source...)
		}), 0)
		optest.Close(t, "slice", got[1], tabulate(sliced, func(index []int) float64 { index[axis] += from; return at(x, index...) }), 0)
		optest.Close(t, "select", got[2], tabulate(slices.Delete(sliced, axis, axis+1), func(index []int) float64 {
			return at(x, slices.Insert(index, axis, from)...)
		}), 0)
	})
}

func TestJoiningAndParting(t *testing.T) {
	property.Check(t, 20, func(t *rapid.T) {
		shape := shapes(1, 3).Draw(t, "shape")
		axis := rapid.IntRange(0, len(shape)-1).Draw(t, "axis")
		other := slices.Clone(shape)
		other[axis] = rapid.IntRange(1, 4).Draw(t, "length")
		a, b := optest.Random(1, shape...), optest.Random(2, other...)
		got := optest.Check(t, func(in nodes) (nodes, error) {
			joined := must(op.Concat(axis, in[0], in[1]))
			parts := optest.Must(op.Split(joined, axis, shape[axis], other[axis]))
			restacked := must(op.Stack(axis-len(shape), optest.Must(op.Unstack(in[0], axis))...))
			return nodes{joined, parts[0], parts[1], restacked, optest.Must(op.Split(joined, axis, shape[axis], other[axis]))[1]}, nil
		}, a, b).Outputs
		optest.Close(t, "concat", got[0], tabulate(got[0].Shape(), func(index []int) float64 {
			if index[axis] < shape[axis] {
				return at(a, index...)
			}
			index[axis] -= shape[axis]
			return at(b, index...)
		}), 0)
		for i, want := range []*tensor.Dense{a, b, a, b} {
			optest.Close(t, "round trip", got[1+i], want, 0)
		}
	})
}

func TestProductsOfDenseAndOneHot(t *testing.T) {
	property.Check(t, 25, func(t *rapid.T) {
		lead, k, n := shapes(0, 2).Draw(t, "lead"), rapid.IntRange(1, 9).Draw(t, "k"), rapid.IntRange(1, 19).Draw(t, "n")
		var x nn.Value = optest.Random(1, array.Append(lead, k)...)
		if rapid.Bool().Draw(t, "one-hot") {
			x = optest.RandomOneHot(1, k, lead...)
		}
		w, bias, a := optest.Random(2, k, n), optest.Random(3, n), optest.Random(4, array.Append(lead, n)...)
		got := optest.Check(t, func(in nodes) (nodes, error) {
			x, w, bias, a := in[0], in[1], in[2], in[3]
			return nodes{must(op.Identity(x)), must(op.MatMul(x, w)), must(op.MatMulT(x, must(op.Permute(w, 1, 0)))),
				must(op.Tanh(must(op.Linear(x, w, bias)))), must(op.TMatMul(x, a)), must(op.Permute(must(op.TMatMul(a, x)), 1, 0))}, nil
		}, x, w, bias, a).Outputs

		dense := got[0]
		product := tabulate(a.Shape(), func(index []int) (sum float64) {
			for j := range k {
				sum += at(dense, array.Append(index[:len(lead)], j)...) * at(w, j, index[len(lead)])
			}
			return sum
		})
		transposed := tabulate(w.Shape(), func(index []int) (sum float64) {
			for row := range array.Product(lead) {
				sum += dense.Float64s()[row*k+index[0]] * a.Float64s()[row*n+index[1]]
			}
			return sum
		})
		activated := tabulate(a.Shape(), func(index []int) float64 { return math.Tanh(at(product, index...) + at(bias, index...)) })
		for i, want := range []*tensor.Dense{product, product, activated, transposed, transposed} {
			optest.Close(t, "product", got[1+i], want, 1e-14)
		}
	})
}

func TestActivations(t *testing.T) {
	x := optest.Random(1, 3, 11)
	got := optest.Check(t, func(in nodes) (nodes, error) {
		return nodes{must(op.ReLU(in[0])), must(op.Tanh(in[0])), must(op.Sigmoid(in[0]))}, nil
	}, x).Outputs
	for i, f := range []func(float64) float64{
		func(v float64) float64 { return max(v, 0) }, math.Tanh, func(v float64) float64 { return 1 / (1 + math.Exp(-v)) },
	} {
		optest.Close(t, "activation", got[i], tabulate(x.Shape(), func(index []int) float64 { return f(at(x, index...)) }), 1e-14)
	}
}

func TestDropoutInOwnGraph(t *testing.T) {
	const n, rate = 20000, 0.25
	g := gorgonia.NewGraph()
	x := input(g, "x", vector(slices.Repeat([]float64{3}, n)...))
	y := must(op.Dropout(x, rate, must(op.NewKey(g, 1))))
	optest.Must(gorgonia.Grad(must(op.Sum(y)), x))
	machine := gorgonia.NewTapeMachine(g)
	var last []float64
	for range 2 {
		optest.NoError(t, machine.RunAll())
		machine.Reset()
		values, grad, dropped := optest.Floats(y.Value()), optest.Floats(optest.Must(x.Grad())), 0.0
		for i, v := range values {
			if v != 0 && math.Abs(v-4) > 1e-14 || math.Abs(3*grad[i]-v) > 1e-14 {
				t.Fatalf("element %d is %v with gradient %v", i, v, grad[i])
			}
			dropped += 1 - v/4
		}
		if math.Abs(dropped/n-rate) > 0.015 || slices.Equal(values, last) {
			t.Fatalf("dropped %v of %d, or the same ones twice", dropped, n)
		}
		last = values
	}
}

func TestBadOperands(t *testing.T) {
	g := gorgonia.NewGraph()
	x, w := input(g, "x", optest.Random(1, 2, 3)), input(g, "w", optest.Random(1, 4, 5))
	refused := func(_ any, err error) func(...string) {
		return func(parts ...string) { t.Helper(); optest.WantError(t, err, parts...) }
	}
	refused(op.Add(x, w))("add", "[2 3]", "[4 5]")
	refused(op.Add(x, nil))("operand 1 is nil")
	refused(op.Add(x, input(g, "single", optest.Random32(1, 2, 3))))("float64", "float32")
	refused(op.Add(x, input(gorgonia.NewGraph(), "x", optest.Random(1, 2, 3))))("another graph")
	refused(op.ReLU(gorgonia.NewMatrix(g, gorgonia.Float64, gorgonia.WithName("loose"))))("loose", "no shape")
	refused(op.MatMul(x, w))("[2 3]", "[4 5]")
	refused(op.TMatMul(x, w))("[2 3]", "[4 5]")
	refused(op.Linear(x, input(g, "square", optest.Random(1, 3, 3)), x))("bias", "[3]")
	refused(op.Reshape(x, 4, -1))("[4 -1]", "6 elements")
	refused(op.Reshape(x, -1, -1))("more than one -1")
	refused(op.Reshape(x, math.MaxInt, math.MaxInt, 6))("limit")
	refused(op.Permute(x, 0, 0))("twice")
	refused(op.Slice(x, 1, 2, 4))("[2, 4)", "[2 3]")
	refused(op.Select(x, 0, 2))("position 2")
	refused(op.Split(x, 1, 1, 1))("[1 1]", "[2 3]")
	refused(op.Concat(0, x, w))("[4 5]", "[2 3]")
	refused(op.Concat(0))("no operands")
	refused(op.Stack(0, x, w))("[4 5]", "[2 3]")
	refused(op.Sum(x, 2))("axis 2", "rank 2")
	refused(op.Dropout(x, 1, must(op.NewKey(g, 1))))("rate is 1")
	refused(op.Grad(x, x))("[2 3]", "one element")
}

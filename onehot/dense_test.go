package onehot_test

import (
	"cmp"
	"math"
	"slices"
	"testing"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
	"pgregory.net/rapid"

	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/onehot"
)

// grid is a dense array for references that work an element at a time.
type grid struct {
	shape []int
	at    func(position []int) float64
}

func positionOf(flat int, shape []int) []int {
	position := make([]int, len(shape))
	for axis, length := range slices.Backward(shape) {
		position[axis], flat = flat%length, flat/length
	}
	return position
}

func flatOf(position, shape []int) (flat int) {
	for axis, length := range shape {
		flat = flat*length + position[axis]
	}
	return flat
}

func (g grid) tensor() *tensor.Dense {
	elems := make([]float64, array.Product(g.shape))
	for i := range elems {
		elems[i] = g.at(positionOf(i, g.shape))
	}
	return optest.Of(elems, g.shape...)
}

func with(s []int, i, v int) []int { return slices.Replace(slices.Clone(s), i, i+1, v) }

// sample is a one-hot array and, made without it, its dense form.
type sample struct {
	*onehot.Array
	grid
	batchAxes int
}

func between(t *rapid.T, low, high int) int { return rapid.IntRange(low, high).Draw(t, "") }

func drawSample(t *rapid.T, d *device.Device, shape []int) sample {
	last := len(shape) - 1
	n := array.Product(shape[:last])
	indices := rapid.SliceOfN(rapid.IntRange(0, shape[last]-1), n, n).Draw(t, "indices")
	dt := rapid.SampledFrom([]tensor.Dtype{tensor.Uint32, tensor.Uint8, tensor.Uint16, tensor.Int64}).Draw(t, "index type")
	x := must(onehot.FromIndices(must(d.Upload(optest.Of(indices, shape[:last]...))), shape[last], onehot.IndexType(dt)))
	return sample{x, grid{shape, func(p []int) float64 {
		if indices[flatOf(p, shape[:last])] == p[last] {
			return 1
		}
		return 0
	}}, last}
}

// forSamples checks a property of arrays with at least the given number of batch axes, on every device.
func forSamples(t *testing.T, batchAxes int, property func(*rapid.T, sample)) {
	for _, d := range optest.Devices() {
		rapid.Check(t, func(t *rapid.T) {
			property(t, drawSample(t, d, rapid.SliceOfN(rapid.IntRange(1, 4), batchAxes+1, 4).Draw(t, "shape")))
		})
	}
}

func wantGrid(t *rapid.T, got onehot.Value, want grid) {
	t.Helper()
	if x, ok := got.(*onehot.Array); ok {
		got = must(x.Dense(tensor.Float64))
	}
	optest.Close(t, "result", got, want.tensor(), 1e-12)
}

// spelled returns axis, or the same axis counted from the end.
func spelled(t *rapid.T, axis, rank int) int { return axis - rank*between(t, 0, 1) }

func TestDenseAndSmooth(t *testing.T) {
	forSamples(t, 0, func(t *rapid.T, s sample) {
		wantGrid(t, must(s.Dense(rapid.SampledFrom([]tensor.Dtype{tensor.Float32, tensor.Int, tensor.Uint8}).Draw(t, "type"))), s.grid)
		amount := rapid.Float64Range(0, 1).Draw(t, "amount")
		wantGrid(t, must(s.Smooth(tensor.Float64, amount)), grid{s.shape, func(p []int) float64 {
			return (1-amount)*s.at(p) + amount/float64(s.Classes())
		}})
	})
}

func TestAtAndElementsMatchDense(t *testing.T) {
	forSamples(t, 0, func(t *rapid.T, s sample) {
		position, axes := positionOf(between(t, 0, array.Product(s.shape)-1), s.shape), between(t, 0, s.batchAxes)
		wantGrid(t, must(s.At(position[:axes]...)), grid{s.shape[axes:], func(p []int) float64 { return s.at(slices.Concat(position[:axes], p)) }})
		host := must(s.To(device.CPU()))
		class := must(host.Class(position[:s.batchAxes]...))
		if must(host.IsHot(position...)) != (s.at(position) == 1) || s.at(with(position, s.batchAxes, class)) != 1 {
			t.Fatalf("element %v disagrees with the dense form", position)
		}
	})
}

func TestSliceAndTakeMatchDense(t *testing.T) {
	forSamples(t, 1, func(t *rapid.T, s sample) {
		axis := between(t, 0, s.batchAxes-1)
		from := between(t, 0, s.shape[axis]-1)
		to := between(t, from+1, s.shape[axis])
		wantGrid(t, must(s.Slice(spelled(t, axis, len(s.shape)), from, to)), grid{with(s.shape, axis, to-from), func(p []int) float64 {
			return s.at(with(p, axis, from+p[axis]))
		}})
		picks := rapid.SliceOfN(rapid.IntRange(0, s.shape[axis]-1), 1, 6).Draw(t, "picks")
		wantGrid(t, must(s.Take(spelled(t, axis, len(s.shape)), picks)), grid{with(s.shape, axis, len(picks)), func(p []int) float64 {
			return s.at(with(p, axis, picks[p[axis]]))
		}})
	})
}

func TestPermuteMatchesDense(t *testing.T) {
	forSamples(t, 0, func(t *rapid.T, s sample) {
		axes := append(rapid.Permutation([]int{0, 1, 2}[:s.batchAxes]).Draw(t, "axes"), s.batchAxes)
		shape := make([]int, len(axes))
		for i, axis := range axes {
			shape[i] = s.shape[axis]
		}
		wantGrid(t, must(s.Permute(axes[:len(axes)-between(t, 0, 1)]...)), grid{shape, func(p []int) float64 {
			source := make([]int, len(p))
			for i, axis := range axes {
				source[axis] = p[i]
			}
			return s.at(source)
		}})
	})
}

func TestConcatMatchesDense(t *testing.T) {
	forSamples(t, 1, func(t *rapid.T, a sample) {
		axis := between(t, 0, a.batchAxes-1)
		b := drawSample(t, a.Device(), with(a.shape, axis, between(t, 1, 3)))
		joined := must(onehot.Concat(spelled(t, axis, len(a.shape)), a.Array, b.Array))
		wantGrid(t, joined, grid{with(a.shape, axis, a.shape[axis]+b.shape[axis]), func(p []int) float64 {
			if p[axis] < a.shape[axis] {
				return a.at(p)
			}
			return b.at(with(p, axis, p[axis]-a.shape[axis]))
		}})
	})
}

func TestStackMatchesDense(t *testing.T) {
	forSamples(t, 0, func(t *rapid.T, a sample) {
		axis, parts := between(t, 0, a.batchAxes), []sample{a, drawSample(t, a.Device(), a.shape)}
		stacked := must(onehot.Stack(spelled(t, axis, len(a.shape)+1), a.Array, parts[1].Array))
		wantGrid(t, stacked, grid{slices.Insert(slices.Clone(a.shape), axis, 2), func(p []int) float64 {
			return parts[p[axis]].at(slices.Concat(p[:axis], p[axis+1:]))
		}})
	})
}

func TestReshapeMatchesDense(t *testing.T) {
	forSamples(t, 0, func(t *rapid.T, s sample) {
		shape := rapid.SampledFrom([][]int{
			{s.Len(), s.Classes()}, {s.Len(), 1, s.Classes()}, {1, s.Len(), s.Classes()}, {s.Len() * s.Classes()},
			{s.Len(), s.Classes(), 1}, rapid.Permutation(s.shape).Draw(t, "shuffled"),
		}).Draw(t, "new shape")
		asked := shape
		if free := between(t, -1, len(shape)-1); free >= 0 {
			asked = with(shape, free, -1)
		}
		got := must(s.Reshape(asked...))
		wantGrid(t, got, grid{shape, func(p []int) float64 { return s.at(positionOf(flatOf(p, shape), s.shape)) }})
		x, hot := got.(*onehot.Array)
		if hot != (shape[len(shape)-1] == s.Classes()) || hot && array.Held(x).Buffer != array.Held(s.Array).Buffer {
			t.Fatalf("reshaping %v to %v gave a %T; it is one-hot and shares storage just if the class axis is kept", s.shape, asked, got)
		}
	})
}

func TestProductsMatchDense(t *testing.T) {
	forSamples(t, 0, func(t *rapid.T, s sample) {
		n, dense := between(t, 1, 9), must(s.Device().Upload(s.tensor()))
		for _, p := range []struct {
			product func(dst, x, w onehot.Value) (gorgonia.Value, error)
			shape   []int
		}{{onehot.MatMul, []int{s.Classes(), n}}, {onehot.MatMulT, []int{n, s.Classes()}}, {onehot.TMatMul, with(s.shape, s.batchAxes, n)}} {
			w := must(s.Device().Upload(optest.Random(1, p.shape...)))
			want := must(p.product(nil, dense, w))
			dst := must(s.Device().Upload(optest.Random(2, want.Shape()...)))
			optest.Close(t, "new result", must(p.product(nil, s.Array, w)), want, 1e-12)
			must(p.product(dst, s.Array, w))
			optest.Close(t, "destination", dst, want, 1e-12)
		}
		optest.Close(t, "two one-hot factors", must(onehot.TMatMul(nil, s.Array, s.Array)), must(onehot.TMatMul(nil, dense, dense)), 0)
	})
}

func TestEqualMatchesDense(t *testing.T) {
	forSamples(t, 0, func(t *rapid.T, a sample) {
		b := drawSample(t, device.CPU(), a.shape)
		same := slices.Equal(optest.Floats(a.tensor()), optest.Floats(b.tensor()))
		if must(a.Equal(b.Array)) != same || must(a.Equal(b.tensor())) != same {
			t.Fatalf("Equal is not %v", same)
		}
		almost := a.tensor()
		almost.Set(between(t, 0, array.Product(a.shape)-1), 0.5)
		if !must(a.Equal(a.tensor())) || must(a.Equal(almost)) || must(a.Equal(must(onehot.Stack(0, a.Array)))) {
			t.Fatal("Equal misses a difference in one element or in the shape")
		}
	})
}

func TestColdAndTopKMatchDense(t *testing.T) {
	forSamples(t, 0, func(t *rapid.T, s sample) {
		optest.Close(t, "cold", must(onehot.Cold(s.Array)), must(onehot.Cold(s.tensor())), 0)
		wantGrid(t, must(onehot.FromScores(must(s.Dense(tensor.Uint8)))), s.grid)
		k := between(t, 1, s.Classes())
		got, _, err := onehot.TopK(s.Array, k)
		optest.NoError(t, err)
		want, _, err := onehot.TopK(s.tensor(), k)
		optest.NoError(t, err)
		optest.Close(t, "top-k", got, want, 0)
	})
}

// ranking returns the classes of one row from best to worst.
func ranking(row []float64) []int {
	order := make([]int, len(row))
	for i := range order {
		order[i] = i
	}
	// cmp.Compare puts NaN first, as it does the largest score once negated.
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(-row[a], -row[b]) })
	return order
}

func TestTopKRanksLargeIntegersExactly(t *testing.T) {
	for _, d := range optest.Devices() {
		rapid.Check(t, func(t *rapid.T) {
			small := rapid.SliceOfN(rapid.Int64Range(-9, 9), 1, 300).Draw(t, "scores")
			k := between(t, 1, len(small))
			want := ranking(optest.Floats(optest.Of(small, len(small))))[:k]
			var low, high []int64
			var unsigned []uint64
			for _, x := range small {
				low, high, unsigned = append(low, x-1<<60), append(high, x+1<<60), append(unsigned, uint64(x)+1<<63)
			}
			n := len(small)
			for _, scores := range []*tensor.Dense{optest.Of(small, n), optest.Of(low, n), optest.Of(high, n), optest.Of(unsigned, n)} {
				got, _, err := onehot.TopK(must(d.Upload(scores)), k)
				optest.NoError(t, err)
				optest.Close(t, "classes", got, optest.Of(want, k), 0)
			}
		})
	}
}

func TestRankingMatchesAStableSort(t *testing.T) {
	odd := []float64{math.NaN(), -math.NaN(), math.Inf(1), math.Inf(-1), 0, math.Copysign(0, -1), 1, -1}
	for _, d := range optest.Devices() {
		rapid.Check(t, func(t *rapid.T) {
			rows, classes := between(t, 1, 3), rapid.SampledFrom([]int{1, 2, 7, 33, 70, 300, 1100}).Draw(t, "classes")
			elems := optest.Floats(optest.Random(rapid.Uint64().Draw(t, "seed"), rows, classes))
			switch between(t, 0, 3) {
			case 0:
				slices.Sort(elems)
			case 1:
				for i, e := range elems {
					elems[i] = math.Round(e)
				}
			}
			for range between(t, 0, 6) {
				elems[between(t, 0, len(elems)-1)] = rapid.SampledFrom(odd).Draw(t, "score")
			}
			k := between(t, 1, classes)
			var wantBest, wantClasses []int
			var wantValues []float64
			for row := range slices.Chunk(elems, classes) {
				order := ranking(row)
				wantBest, wantClasses = append(wantBest, order[0]), append(wantClasses, order[:k]...)
				for _, class := range order[:k] {
					wantValues = append(wantValues, row[class])
				}
			}
			dt := rapid.SampledFrom([]tensor.Dtype{tensor.Float32, tensor.Float64}).Draw(t, "type")
			scores := must(d.Upload(must(array.FromSlice(elems, rows, classes).Convert(dt)).Dense()))
			gotClasses, gotValues, err := onehot.TopK(scores, k)
			optest.NoError(t, err)
			optest.Close(t, "classes", gotClasses, optest.Of(wantClasses, rows, k), 0)
			optest.Close(t, "values", gotValues, optest.Of(wantValues, rows, k), 0)
			optest.Close(t, "best", must(onehot.ColdInto(must(d.Zeros(tensor.Uint16, rows)), scores)), optest.Of(wantBest, rows), 0)
			_, _, err = onehot.TopK(scores, classes+1)
			optest.WantError(t, err, "k is")
		})
	}
}

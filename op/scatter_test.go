package op_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
	"pgregory.net/rapid"

	"github.com/nn/nn"
	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/op"
)

var reductionNames = []string{op.ReduceNone: "none", op.ReduceSum: "sum", op.ReduceProd: "prod", op.ReduceMean: "mean", op.ReduceMax: "max", op.ReduceMin: "min"}

func randomIndex(seed uint64, limit int, shape ...int) *tensor.Dense {
	r, index := rand.New(rand.NewPCG(seed, 2)), make([]int, array.Product(shape))
	for i := range index {
		index[i] = r.IntN(limit)
	}
	return optest.Of(index, shape...)
}

func withType(v nn.Value, dt tensor.Dtype) *tensor.Dense {
	return optest.Must(optest.Must(array.Of(v)).Convert(dt)).Dense()
}

// scattering is the operands of a scatter, in float64 and int.
type scattering struct {
	x, index, src *tensor.Dense
	axis          int
}

func newScattering(seed uint64, shape []int, axis int, indexShape []int) scattering {
	return scattering{optest.Random(seed, shape...), randomIndex(seed, shape[axis], indexShape...), optest.Random(seed+1, indexShape...), axis}
}

func drawScattering(t *rapid.T) scattering {
	shape := rapid.SliceOfN(rapid.IntRange(1, 5), 1, 4).Draw(t, "shape")
	axis, indexShape := rapid.IntRange(0, len(shape)-1).Draw(t, "axis"), slices.Clone(shape)
	for i, n := range shape {
		indexShape[i] = n - rapid.IntRange(0, n-1).Draw(t, "shorter by")
	}
	indexShape[axis] = rapid.IntRange(1, 7).Draw(t, "length")
	return newScattering(rapid.Uint64Max(1000).Draw(t, "seed"), shape, axis, indexShape)
}

// cells returns the position in x that each index names.
func (s scattering) cells() []int {
	strides, shape := array.Strides(s.x.Shape()), s.index.Shape()
	cells := make([]int, array.Product(shape))
	for at, named := range optest.Floats(s.index) {
		for axis, rest := len(shape)-1, at; axis >= 0; axis, rest = axis-1, rest/shape[axis] {
			position := rest % shape[axis]
			if axis == s.axis {
				position = int(named)
			}
			cells[at] += position * strides[axis]
		}
	}
	return cells
}

func (s scattering) gathered() *tensor.Dense {
	var y []float64
	x := optest.Floats(s.x)
	for _, cell := range s.cells() {
		y = append(y, x[cell])
	}
	return optest.Of(y, s.index.Shape()...)
}

func (s scattering) scattered(reduce op.Reduction) *tensor.Dense {
	y, src := optest.Floats(s.x), optest.Floats(s.src)
	counts := slices.Repeat([]float64{1}, len(y))
	for at, cell := range s.cells() {
		old, v := y[cell], src[at%len(src)]
		counts[cell]++
		y[cell] = []float64{v, old + v, old * v, old + (v-old)/counts[cell], max(old, v), min(old, v)}[reduce]
	}
	return optest.Of(y, s.x.Shape()...)
}

func (s scattering) node(reduce op.Reduction) optest.Func {
	return func(in []*nn.Node) ([]*nn.Node, error) {
		return optest.One(op.Scatter(in[0], s.axis, in[1], in[2], reduce))
	}
}

func drawReduction(t *rapid.T) op.Reduction {
	return op.Reduction(rapid.IntRange(0, len(reductionNames)-1).Draw(t, "reduction"))
}

func drawIndexType(t *rapid.T, index *tensor.Dense) *tensor.Dense {
	return withType(index, rapid.SampledFrom([]tensor.Dtype{
		tensor.Int, tensor.Int64, tensor.Int32, tensor.Int16, tensor.Int8, tensor.Uint, tensor.Uint64, tensor.Uint32, tensor.Uint16, tensor.Uint8,
	}).Draw(t, "index type"))
}

func TestScatterAndGatherNodes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, reduce := drawScattering(t), drawReduction(t)
		if rapid.Bool().Draw(t, "scalar") {
			s.src = optest.Random(5000)
		}
		got := optest.Check(t, func(in []*nn.Node) ([]*nn.Node, error) {
			return []*nn.Node{nn.Must(op.Gather(in[0], s.axis-in[0].Dims(), in[1])), nn.Must(op.Scatter(in[0], s.axis, in[1], in[2], reduce))}, nil
		}, s.x, drawIndexType(t, s.index), s.src)
		optest.Close(t, "gather", got.Outputs[0], s.gathered(), 0)
		optest.Close(t, "scatter", got.Outputs[1], s.scattered(reduce), 1e-12)
	})
}

func TestScatterAndGatherValues(t *testing.T) {
	for _, d := range optest.Devices() {
		rapid.Check(t, func(t *rapid.T) {
			s, reduce := drawScattering(t), drawReduction(t)
			dt := rapid.SampledFrom([]tensor.Dtype{tensor.Float64, tensor.Int, tensor.Int32, tensor.Uint32, tensor.Uint16, tensor.Uint8}).Draw(t, "type")
			if reduce == op.ReduceMean {
				dt = tensor.Float64
			} else if dt != tensor.Float64 { // products stay below 256
				s.x, s.src = randomIndex(1, 2, s.x.Shape()...), randomIndex(2, 3, s.src.Shape()...)
			}
			place := func(v *tensor.Dense) *device.Array { return optest.Must(d.Upload(withType(v, dt))) }
			x, index, src := place(s.x), optest.Must(d.Upload(drawIndexType(t, s.index))), place(s.src)
			optest.Close(t, "gather", optest.Must(op.EvalGather(nil, x, s.axis, index)), s.gathered(), 0)
			optest.Close(t, "scatter", optest.Must(op.EvalScatter(nil, x, s.axis, index, src, reduce)), s.scattered(reduce), 1e-12)
			optest.Must(op.EvalScatter(x, x, s.axis, index, src, reduce))
			optest.Close(t, "scatter in place", x, s.scattered(reduce), 1e-12)
			s.src = optest.Of([]float64{2})
			optest.Close(t, "scalar", optest.Must(op.EvalScatterScalar(nil, place(s.x), s.axis, index, 2, reduce)), s.scattered(reduce), 1e-12)
		})
	}
}

// These shapes are shared among workers in each of the ways that the CPU has.
func TestLargeScatters(t *testing.T) {
	for _, s := range []scattering{
		newScattering(1, []int{9000}, 0, []int{20_000}),
		newScattering(2, []int{300, 70}, 0, []int{400, 67}),
		newScattering(6, []int{300}, 0, []int{20_000}),
		newScattering(7, []int{20, 7}, 0, []int{3000, 5}),
		newScattering(3, []int{500, 40}, 1, []int{499, 33}),
		newScattering(4, []int{5, 200, 3, 9}, 1, []int{5, 300, 2, 7}),
		newScattering(5, []int{10_000, 3}, 1, []int{10_000, 1}),
	} {
		optest.Close(t, "gather", optest.Must(op.EvalGather(nil, s.x, s.axis, s.index)), s.gathered(), 0)
		for reduce := range op.Reduction(len(reductionNames)) {
			got := optest.Check(t, s.node(reduce), s.x, s.index, s.src)
			optest.Close(t, reductionNames[reduce], got.Outputs[0], s.scattered(reduce), 1e-12)
		}
	}
}

// wantScatterGradients checks the gradients of the sum of a scatter into one cell.
func wantScatterGradients(t *testing.T, reduce op.Reduction, x float64, src []float64, dx float64, dsrc ...float64) {
	t.Helper()
	s := scattering{optest.Of([]float64{x}, 1), randomIndex(1, 1, len(src)), optest.Of(src, len(src)), 0}
	for _, way := range optest.Ways() {
		model := optest.Must(nn.NewNetworkModel(s.node(reduce), way.Options()...))
		got := optest.Must(way.Run(model, s.node(reduce), nn.Training, []nn.Value{s.x, s.index, s.src}, []nn.Value{optest.Of([]float64{1}, 1)}))
		optest.Close(t, way.String()+": x", got.InputGrads[0], optest.Of([]float64{dx}, 1), 0)
		optest.Close(t, way.String()+": src", got.InputGrads[2], optest.Of(dsrc, len(dsrc)), 0)
	}
}

func TestScatterProductWithZero(t *testing.T) {
	wantScatterGradients(t, op.ReduceProd, 1, []float64{0, 3}, 0, 3, 0)
	wantScatterGradients(t, op.ReduceProd, 2, []float64{0, 3, 0}, 0, 0, 0, 0)
	wantScatterGradients(t, op.ReduceProd, 0, []float64{2, 3}, 6, 0, 0)
}

func TestScatterMaxTieSharesGradient(t *testing.T) {
	wantScatterGradients(t, op.ReduceMax, 0, []float64{2, 2}, 0, 0.5, 0.5)
	wantScatterGradients(t, op.ReduceMin, 1, []float64{1, 5, 1, 1}, 0.25, 0.25, 0, 0.25, 0.25)
}

func TestScatterMaxKeepsNaN(t *testing.T) {
	wantScatterGradients(t, op.ReduceMax, 0, []float64{math.NaN(), 2}, math.NaN(), math.NaN(), math.NaN())
}

func TestScatterLastWinsTheGradient(t *testing.T) {
	wantScatterGradients(t, op.ReduceNone, 7, []float64{1, 2, 3}, 0, 0, 0, 1)
}

func TestScatterMovesAnyElementType(t *testing.T) {
	index := optest.Of([]int{2, 0}, 2)
	got := optest.Must(op.EvalScatter(nil, optest.Of([]complex128{1, 2, 3}, 3), 0, index, optest.Of([]complex128{4i, 5i}, 2), op.ReduceNone))
	if want := []complex128{5i, 2, 4i}; !slices.Equal(got.Data().([]complex128), want) {
		t.Fatalf("got %v, want %v", got, want)
	}
	_, err := op.EvalScatter(nil, got, 0, index, optest.Of([]complex128{1, 1}, 2), op.ReduceMax)
	optest.WantError(t, err, "complex128", "reduction")
}

func TestScatterDestinationMayBeItsSource(t *testing.T) {
	x := optest.Of([]float64{1, 2, 3}, 3)
	optest.Must(op.EvalScatter(x, x, 0, optest.Of([]int{1, 2, 0}, 3), x, op.ReduceSum))
	optest.Close(t, "x", x, optest.Of([]float64{4, 3, 5}, 3), 0)
}

// IndexSelect and IndexAdd are Gather and Scatter with an index that is the same on every line.
func TestIndexSelectAndAdd(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawScattering(t)
		shape := slices.Clone(s.x.Shape())
		picks := randomIndex(1, shape[s.axis], rapid.SliceOfN(rapid.IntRange(1, 3), 0, 2).Draw(t, "index shape")...)
		selected, listed := slices.Concat(shape[:s.axis], picks.Shape(), shape[s.axis+1:]), optest.Floats(picks)
		shape[s.axis] = len(listed)
		repeated := make([]float64, array.Product(shape))
		for at := range repeated {
			repeated[at] = listed[at/array.Strides(shape)[s.axis]%len(listed)]
		}
		s.index, s.src = optest.Of(repeated, shape...), optest.Random(9, selected...)
		wantSelect, wantAdd, index := optest.Of(optest.Floats(s.gathered()), selected...), s.scattered(op.ReduceSum), drawIndexType(t, picks)

		got := optest.Check(t, func(in []*nn.Node) ([]*nn.Node, error) {
			return []*nn.Node{nn.Must(op.IndexSelect(in[0], s.axis, in[1])), nn.Must(op.IndexAdd(in[0], s.axis-len(shape), in[1], in[2]))}, nil
		}, s.x, index, s.src)
		optest.Close(t, "select", got.Outputs[0], wantSelect, 0)
		optest.Close(t, "add", got.Outputs[1], wantAdd, 1e-12)
		for _, d := range optest.Devices() {
			x, i := optest.Must(d.Upload(s.x)), optest.Must(d.Upload(index))
			optest.Close(t, "select values", optest.Must(op.EvalIndexSelect(nil, x, s.axis, i)), wantSelect, 0)
			optest.Must(op.EvalIndexAdd(x, x, s.axis, i, optest.Must(d.Upload(s.src))))
			optest.Close(t, "add in place", x, wantAdd, 1e-12)
		}
	})
}

func TestIndexingTakesOneHotOperands(t *testing.T) {
	hot, picks, index := optest.RandomOneHot(1, 4, 3), optest.Of([]int{2, 0}, 2), randomIndex(1, 3, 3, 4)
	x := optest.Random(2, 3, 4)
	net := func(in []*nn.Node) ([]*nn.Node, error) {
		return []*nn.Node{
			nn.Must(op.Identity(in[0])), nn.Must(op.IndexSelect(in[0], 0, in[1])), nn.Must(op.IndexSelect(in[0], 1, in[1])),
			nn.Must(op.Gather(in[0], 0, in[2])), nn.Must(op.ScatterScalar(in[0], 1, in[2], 3, op.ReduceSum)),
			nn.Must(op.Scatter(in[3], 0, in[2], in[0], op.ReduceProd)),
		}, nil
	}
	got := optest.Check(t, net, hot, picks, index, x).Outputs
	for i, want := range optest.Check(t, net, got[0], picks, index, x).Outputs {
		optest.Close(t, fmt.Sprint("output ", i), got[i], want, 0)
	}
	optest.Close(t, "values", optest.Must(op.EvalScatterScalar(nil, hot, 1, index, 3, op.ReduceSum)), got[4], 0)
}

func TestBadIndexWritesNothing(t *testing.T) {
	const n = 50_000
	for _, d := range optest.Devices() {
		for _, bad := range []int32{n, -1} {
			indices := make([]int32, n)
			indices[n-2], indices[n-1] = bad, bad
			before := optest.Random(1, n)
			x, dst, index := optest.Must(d.Upload(optest.Random(2, n))), optest.Must(d.Upload(before)), optest.Must(d.Upload(optest.Of(indices, n)))
			for _, call := range []func() (gorgonia.Value, error){
				func() (gorgonia.Value, error) { return op.EvalGather(dst, x, 0, index) },
				func() (gorgonia.Value, error) { return op.EvalScatter(dst, x, 0, index, x, op.ReduceNone) },
				func() (gorgonia.Value, error) { return op.EvalScatter(dst, dst, 0, index, x, op.ReduceSum) },
				func() (gorgonia.Value, error) { return op.EvalIndexSelect(dst, x, 0, index) },
				func() (gorgonia.Value, error) { return op.EvalIndexAdd(dst, x, 0, index, x) },
			} {
				_, err := call()
				optest.WantError(t, err, fmt.Sprintf("index %d at position %d is out of range [0, %d)", bad, n-2, n))
				optest.Close(t, "destination", dst, before, 0)
			}
		}
	}
}

func TestBadIndexInASharedScatter(t *testing.T) {
	s := newScattering(1, []int{10}, 0, []int{50_000})
	s.index.Set(40_001, 10)
	for reduce := range op.Reduction(len(reductionNames)) {
		_, err := op.EvalScatter(s.x, s.x, 0, s.index, s.src, reduce)
		optest.WantError(t, err, "index 10 at position 40001")
		optest.Close(t, "x", s.x, optest.Random(1, 10), 0)
	}
}

func TestScatterRefusesLooseShapes(t *testing.T) {
	scatter := func(x, index, src nn.Value, axis int, reduce op.Reduction) error {
		_, err := op.EvalScatter(nil, x, axis, index, src, reduce)
		return err
	}
	x, ints := optest.Random(1, 9), randomIndex(1, 9, 9)
	_, addErr := op.EvalIndexAdd(nil, optest.Random(1, 9, 2), 0, ints, x)
	_, scalarErr := op.EvalScatterScalar(nil, ints, 0, ints, 0.5, op.ReduceSum)
	for want, err := range map[string]error{
		"scatter: index has rank 2 (shape [9 1]) but x has rank 1 (shape [9]); ranks must match": scatter(x, randomIndex(1, 9, 9, 1), x, 0, op.ReduceNone),

		"src has rank 2 (shape [9 1]) but index has rank 1": scatter(x, ints, optest.Random(1, 9, 1), 0, op.ReduceNone),
		"src has shape [1] but index has shape [9]":         scatter(x, ints, optest.Random(1, 1), 0, op.ReduceNone),
		"index may be longer only on axis 1":                scatter(optest.Random(1, 2, 2), randomIndex(1, 2, 3, 2), optest.Random(1), 1, op.ReduceNone),
		"axis -2 is out of range for rank 1":                scatter(x, ints, x, -2, op.ReduceNone),
		"the index is float64 [9], want integers":           scatter(x, x, x, 0, op.ReduceNone),
		"no reduction number 6":                             scatter(x, ints, x, 0, 6),
		"a mean needs floats":                               scatter(ints, ints, ints, 0, op.ReduceMean),
		"src has shape [9], want [9 2]":                     addErr,
		"x holds int, which cannot be 0.5":                  scalarErr,
	} {
		optest.WantError(t, err, want)
	}
}

func BenchmarkScatter(b *testing.B) {
	for _, s := range []scattering{
		newScattering(1, []int{512, 64}, 0, []int{4096, 64}),
		newScattering(1, []int{10}, 0, []int{30}),
		newScattering(1, []int{1000}, 0, []int{300_000}),
		newScattering(1, []int{700, 3}, 0, []int{50_000, 3}),
		newScattering(1, []int{300, 900}, 1, []int{300, 500}),
		newScattering(1, []int{20_000, 100}, 0, []int{30_000, 100}),
	} {
		x, src := withType(s.x, tensor.Float32), withType(s.src, tensor.Float32)
		name := fmt.Sprintf("x=%d/index=%d/", []int(x.Shape()), []int(src.Shape()))
		dst, gathered := x.Clone().(*tensor.Dense), src.Clone().(*tensor.Dense)
		for reduce, how := range reductionNames {
			b.Run(name+how, func(b *testing.B) {
				for b.Loop() {
					optest.Must(op.EvalScatter(dst, x, s.axis, s.index, src, op.Reduction(reduce)))
				}
			})
		}
		b.Run(name+"gather", func(b *testing.B) {
			for b.Loop() {
				optest.Must(op.EvalGather(gathered, x, s.axis, s.index))
			}
		})
	}
}

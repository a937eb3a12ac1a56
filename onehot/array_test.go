package onehot_test

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"testing"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/onehot"
	"github.com/nn/nn/op"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

func must[T any](v T, err error) T { return optest.Must(v, err) }

func errOf[T any](_ T, err error) error { return err }

// wantRows fails unless x has the given shape and classes.
func wantRows(t *testing.T, x *onehot.Array, shape []int, classes ...int) {
	t.Helper()
	if got := must(must(x.To(device.CPU())).Ints()); !slices.Equal(x.Shape(), shape) || !slices.Equal(got, classes) {
		t.Fatalf("got shape %v and classes %v, want %v and %v", x.Shape(), got, shape, classes)
	}
}

func TestFromIndicesTakesEveryForm(t *testing.T) {
	type class int16
	transposed := optest.Of([]int32{1, 0, 2, 3}, 2, 2)
	optest.NoError(t, transposed.T())
	for _, indices := range []any{
		[][]int{{1, 2}, {0, 3}}, [2][2]uint64{{1, 2}, {0, 3}}, [][]class{{1, 2}, {0, 3}},
		[]any{[]int8{1, 2}, []any{uint(0), 3}}, transposed,
		optest.Of([]int8{1, 2, 0, 3}, 2, 2), optest.Of([]uint64{1, 2, 0, 3}, 2, 2),
		must(device.FromSlice([]uint16{1, 2, 0, 3}, 2, 2)),
	} {
		wantRows(t, must(onehot.FromIndices(indices, 4)), []int{2, 2, 4}, 1, 2, 0, 3)
	}
	for _, index := range []any{2, uint8(2), gorgonia.NewI(2), tensor.New(tensor.FromScalar(2))} {
		wantRows(t, must(onehot.FromIndices(index, 3)), []int{3}, 2)
	}
}

func TestIndicesAreCopiedInAndOut(t *testing.T) {
	given := []uint32{1, 2}
	x := must(onehot.FromIndices(given, 3))
	given[0] = 99
	must(x.Indices()).Data().([]uint32)[1] = 99
	wantRows(t, x, []int{2, 3}, 1, 2)
}

func TestIndexTypes(t *testing.T) {
	for dt, classes := range map[tensor.Dtype]int{tensor.Uint8: 256, tensor.Uint16: 1 << 16, tensor.Int32: math.MaxInt32, tensor.Int64: math.MaxInt32} {
		x := must(onehot.FromIndices([]int{0, classes - 1}, classes, onehot.IndexType(dt)))
		wantRows(t, x, []int{2, classes}, 0, classes-1)
		if x.Dtype() != dt || x.MemSize() != 2*dt.Size() {
			t.Fatalf("got %v in %d bytes, want %v", x.Dtype(), x.MemSize(), dt)
		}
	}
}

func TestBadInputIsRefused(t *testing.T) {
	from := func(indices any, classes int, options ...onehot.Option) error {
		return errOf(onehot.FromIndices(indices, classes, options...))
	}
	endless := []any{nil}
	endless[0] = endless
	x, vector := must(onehot.FromIndices([][]int{{1, 2, 0}, {0, 3, 1}}, 4)), must(onehot.FromIndices(1, 4))
	for want, err := range map[string]error{
		"index 4 at position 1 is out of range [0, 4)": from([]int{0, 4}, 4),
		"index -1 at position 3":                       from([][]int8{{0, 1}, {2, -1}}, 300),
		"index 257 at position 0":                      from(257, 4, onehot.IndexType(tensor.Uint8)),
		"out of range [0, 5)":                          from([]uint64{math.MaxUint64}, 5),
		"uint8 cannot tell 257 classes apart":          from(0, 257, onehot.IndexType(tensor.Uint8)),
		"index type is float32":                        from(0, 2, onehot.IndexType(tensor.Float32)),
		"there are 0 classes":                          from(0, 0),
		"axis 1 has lengths 2 and 1":                   from([][]int{{0, 1}, {0}}, 2),
		"nested 1 deep in one place and 2":             from([]any{0, []int{0}}, 2),
		"nested 2 deep in one place and 1":             from([]any{[]int{0}, 0}, 2),
		"more than 8 deep":                             from(endless, 2),
		"no room for the class axis":                   from([1][1][1][1][1][1][1][1]int{}, 2),
		"got a float64, want integers":                 from([]float64{1}, 2),
		"float64 [1], want integers":                   from(optest.Random(1, 1), 2),
		"one-hot [4], want integers":                   from(vector, 4),
		"got nil":                                      from(nil, 2),
		"is empty: it was not made":                    errOf(new(onehot.Array).Dense(tensor.Float32)),
		"the array is nil":                             errOf(onehot.Concat(0, x, nil)),
		"the device is nil":                            errOf(x.To(nil)),
		"element type is missing":                      errOf(x.Dense(tensor.Dtype{})),
		"amount is NaN":                                errOf(x.Smooth(tensor.Float32, math.NaN())),
		"type is int, want float32":                    errOf(x.Smooth(tensor.Int, 0.1)),
		"cannot hold the 24 elements":                  errOf(x.Reshape(5, 4)),
		"more than one -1":                             errOf(x.Reshape(-1, -1, 4)),
		"position 3 is outside axis 1":                 errOf(x.At(0, 3)),
		"IsHot reads one element":                      errOf(x.At(0, 0, 0)),
		"position 4 is outside axis 2":                 errOf(x.IsHot(0, 0, 4)),
		"has 2 batch axes":                             errOf(x.Class(0)),
		"index 2 at position 1":                        errOf(x.Take(0, []int{0, 2})),
		"no operands":                                  errOf(onehot.Stack(0)),
		"they must match":                              errOf(onehot.Stack(0, x, vector)),
		"may differ only on axis 0":                    errOf(onehot.Concat(0, x, must(onehot.FromIndices([][]int{{0, 0, 0}}, 5)))),
		"must match axis 0 of W":                       errOf(onehot.MatMul(nil, x, optest.Random(1, 5, 2))),
		"the destination is float64 [2 3 3]":           errOf(onehot.MatMul(optest.Random(1, 2, 3, 3), x, optest.Random(1, 4, 2))),
		"want a class axis":                            errOf(onehot.Cold(gorgonia.NewF32(1))),
		"holds 300 classes":                            errOf(onehot.ColdInto(optest.Of([]uint8{0}, 1), optest.Random(1, 1, 300))),
	} {
		optest.WantError(t, err, want)
	}
	for _, err := range []error{
		errOf(onehot.Concat(-1, x, x)), errOf(onehot.Stack(3, x, x)), errOf(onehot.Concat(0, vector, vector)),
		errOf(x.Slice(2, 0, 1)), errOf(x.Take(-1, 0)), errOf(x.Permute(2, 0, 1)),
	} {
		optest.WantError(t, err, "class axis", "Dense()")
	}
}

func TestPrinting(t *testing.T) {
	long := must(onehot.FromIndices(slices.Repeat([]int{41}, 1000), 100))
	want := "one-hot [1000 100], uint32 indices\n       class\n[0]       41\n[1]       41\n[2]       41\n[3]       41\n[4]       41\n[5]       41" +
		"\n⋮          ⋮\n[994]     41\n[995]     41\n[996]     41\n[997]     41\n[998]     41\n[999]     41"
	if got := fmt.Sprintf("%+v", long); got != want {
		t.Fatalf("got\n%s\nwant\n%s", got, want)
	}
	if got := fmt.Sprint(new(onehot.Array), (*onehot.Array)(nil)); got != "one-hot (empty) one-hot (empty)" {
		t.Fatalf("got %q", got)
	}
}

func allocatedBy(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestMillionClassesTake40kBAndTrain(t *testing.T) {
	const classes, samples = 1_000_000, 10_000
	indices, parities := make([]int, samples), make([]int, samples)
	for i := range indices {
		indices[i], parities[i] = i*97, i%2
	}
	y := must(onehot.FromIndices(parities, 2))
	var x *onehot.Array
	if used := allocatedBy(func() { x = must(onehot.FromIndices(indices, classes)) }); x.MemSize() != 40_000 || used > 48_000 {
		t.Fatalf("the array holds %d bytes and took %d to make, want about 40,000", x.MemSize(), used)
	}
	used := allocatedBy(func() {
		model := must(nn.NewModel(layers.NewDense(classes, 2), nn.Seed(1)))
		trainer := train.New(model, loss.CrossEntropy(), solver.NewAdam(0.1))
		for range 5 {
			must(trainer.Step(x, y))
		}
		if !must(y.Equal(must(onehot.FromScores(must(model.Predict(x)))))) {
			t.Fatal("the layer has not learned its labels")
		}
	})
	if used > 200<<20 { // the weights are 8 MB, and the dense input would be 40 GB
		t.Fatalf("training allocated %d bytes", used)
	}
}

func TestInputInOwnGraph(t *testing.T) {
	for _, indices := range []any{[]int{2, 0, 2}, 1} {
		x := must(onehot.FromIndices(indices, 3, onehot.IndexType(tensor.Uint8)))
		g := gorgonia.NewGraph()
		node := must(onehot.NewInput(g, tensor.Float64, x.Shape()...))
		table := optest.Random(1, 3, 2)
		byIndex := must(op.MatMul(node, gorgonia.NewMatrix(g, tensor.Float64, gorgonia.WithValue(table))))
		stock := must(gorgonia.Neg(node))
		optest.NoError(t, onehot.Let(node, x))
		optest.NoError(t, gorgonia.NewTapeMachine(g).RunAll())

		dense := must(x.Dense(tensor.Float64))
		optest.Close(t, "product", byIndex.Value(), must(onehot.MatMul(nil, dense, table)), 0)
		optest.Close(t, "stock op", stock.Value(), must(tensor.Neg(dense.(*tensor.Dense))), 0)
		optest.WantError(t, onehot.Let(node, must(onehot.FromIndices(indices, 4))), "4] but the node has shape")
		optest.WantError(t, onehot.Let(byIndex, x), "not from onehot.NewInput")
	}
}

func TestGPUArraysStayOnTheirDevice(t *testing.T) {
	for _, gpu := range optest.Devices()[1:] {
		index, scores := must(gpu.Upload(optest.Of([]int{1, 2, 0, 3}, 2, 2))), must(gpu.Upload(optest.Random(1, 2, 2, 4)))
		table, before := must(gpu.Upload(optest.Random(2, 4, 4))), gpu.Counts()
		x := must(onehot.FromIndices(index, 4))
		best, _, err := onehot.TopK(scores, 2)
		optest.NoError(t, err)
		for i, result := range []onehot.Value{
			x, best, must(onehot.Cold(x)), must(onehot.Cold(scores)), must(onehot.FromScores(scores)), must(x.Indices()),
			must(x.At(1)), must(x.Slice(1, 0, 1)), must(x.Permute(1, 0)), must(x.Reshape(-1)), must(onehot.Stack(1, x, x)),
			must(x.Smooth(tensor.Float32, 0.1)), must(onehot.MatMul(nil, x, table)), must(onehot.TMatMul(nil, x, scores)),
		} {
			if placed, ok := result.(interface{ Device() *device.Device }); !ok || placed.Device() != gpu {
				t.Fatalf("result %d, a %T, is not on %v", i, result, gpu)
			}
		}
		if after := gpu.Counts(); after.Uploads != before.Uploads || after.DownloadedBytes != before.DownloadedBytes {
			t.Fatalf("transfers went from %+v to %+v", before, after)
		}
		for _, err := range []error{errOf(x.Class(0, 0)), errOf(x.IsHot(0, 0, 0)), errOf(x.Ints())} {
			optest.WantError(t, err, gpu.String(), "To(device.CPU())")
		}
		optest.WantError(t, errOf(onehot.FromIndices(index, 3)), "index 3 at position 3")
		optest.WantError(t, errOf(onehot.MatMul(nil, x, optest.Random(1, 4, 4))), "move them to one device")
	}
}

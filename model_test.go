package nn_test

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/op"
)

var must = nn.Must

func mlp() nn.Layer {
	return nn.Chain(layers.NewDense(4, 7), layers.Tanh(), layers.NewDense(7, 3))
}

func newModel(l nn.Layer, options ...nn.Option) *nn.Model {
	return optest.Must(nn.NewModel(l, append([]nn.Option{nn.Seed(1)}, options...)...))
}

type block struct {
	Body, SkipPath nn.Layer
	Gains          []*nn.Param
	Hidden         nn.Layer `nn:"-"`
	QKVProj        *layers.Dense
	Head           *layers.Dense `nn:"fc"`
}

func (b *block) Params() []nn.NamedParam { return nn.ParamsOf(b) }

func (b *block) Forward(s *nn.Scope, x *nn.Node) (*nn.Node, error) {
	return op.Add(must(b.Body.Forward(s, x)), must(s.Apply("skip", b.SkipPath, x)))
}

func namesOf(params []nn.NamedParam) (names []string) {
	for _, p := range params {
		names = append(names, p.Name)
	}
	return names
}

func TestParamsOfNamesFields(t *testing.T) {
	b := &block{Body: mlp(), SkipPath: layers.NewDense(4, 3, layers.NoBias()), Gains: []*nn.Param{nil, nn.NewParam(nil, 1)},
		Hidden: mlp(), QKVProj: layers.NewDense(1, 1, layers.NoBias()), Head: layers.NewDense(1, 1, layers.NoBias())}
	want := []string{"body.0.weight", "body.0.bias", "body.2.weight", "body.2.bias", "skip_path.weight", "gains.1", "qkv_proj.weight", "fc.weight"}
	if got := namesOf(b.Params()); !slices.Equal(got, want) {
		t.Fatalf("names are %q, want %q", got, want)
	}
}

func TestGradientsThroughBlocksAndTiedWeights(t *testing.T) {
	optest.CheckLayer(t, func() nn.Layer {
		shared := layers.NewDense(3, 3)
		return nn.Chain(&block{Body: mlp(), SkipPath: layers.NewDense(4, 3)}, shared, layers.Sigmoid(), layers.Dropout(0.3), shared)
	}, optest.Random(1, 5, 4))
}

func TestPredictTakesAnyBatchAndKeepsItsResults(t *testing.T) {
	for _, d := range optest.Devices() {
		model, x := newModel(mlp(), nn.On(d)), optest.Random32(1, 6, 4)
		all := optest.Must(model.Predict(x))
		before := optest.Floats(all)
		for rows := 1; rows <= 6; rows++ {
			some := optest.Must(model.Predict(optest.Of(x.Float32s()[:rows*4], rows, 4)))
			optest.Close(t, "the first rows", some, optest.Of(before[:rows*3], rows, 3), 1e-6)
		}
		optest.Must(model.Predict(optest.Random32(2, 6, 4)))
		optest.Close(t, "an earlier result", all, optest.Of(before, 6, 3), 0)

		optest.NoError(t, model.Params()[2].Param.Set(optest.Of(make([]float64, 21), 3, 7)))
		bias := optest.Floats(optest.Must(model.Params()[3].Param.Value()))
		optest.Close(t, "after Set", optest.Must(model.Predict(x)), optest.Of(slices.Repeat(bias, 6), 6, 3), 0)
	}
}

func TestSeedFixesTheWeights(t *testing.T) {
	weights := func(options ...nn.Option) []float64 {
		return optest.Floats(optest.Must(optest.Must(nn.NewModel(mlp(), options...)).Params()[0].Param.Value()))
	}
	if !slices.Equal(weights(nn.Seed(1)), weights(nn.Seed(1))) || slices.Equal(weights(nn.Seed(1)), weights(nn.Seed(2))) || slices.Equal(weights(), weights()) {
		t.Fatal("want equal weights for equal seeds only")
	}
}

func TestSecondModelSharesParameters(t *testing.T) {
	net, x := mlp(), optest.Random32(1, 2, 4)
	first, second := newModel(net), optest.Must(nn.NewModel(nn.Chain(net)))
	optest.Close(t, "the second model", optest.Must(second.Predict(x)), optest.Must(first.Predict(x)), 0)
	_, err := nn.NewModel(net, nn.Float64())
	optest.WantError(t, err, "0.weight", "float32", "float64")
}

func TestASeedThatWouldSetNoWeightIsRefused(t *testing.T) {
	net := mlp()
	newModel(net)
	_, err := nn.NewModel(net, nn.Seed(9))
	optest.WantError(t, err, "seed 9", "from seed 1", "build new layers")
	newModel(net)                                              // the same seed
	newModel(nn.Chain(net, layers.NewDense(3, 2)), nn.Seed(9)) // a new head
}

func TestRunWritesIntoDestinations(t *testing.T) {
	for _, d := range optest.Devices() {
		model := optest.Must(nn.NewNetworkModel(optest.Func(func(in []*nn.Node) ([]*nn.Node, error) {
			swapped := must(op.Permute(in[0], 1, 0))
			return []*nn.Node{swapped, in[1], swapped}, nil
		}), nn.On(d)))
		a, b := optest.Of([]float64{1, 2, 3, 4}, 2, 2), optest.Of([]float64{5}, 1)
		out := optest.Must(model.Run([]nn.Value{a, nil, nil}, a, b))
		if out[0] != nn.Value(a) {
			t.Fatal("the first output is not its destination")
		}
		optest.Close(t, "the destination that is an input", a, optest.Of([]float64{1, 3, 2, 4}, 2, 2), 0)
		optest.Close(t, "the repeated output", out[2], a, 0)
		b.Set(0, 6.0)
		optest.Close(t, "the input that is an output", out[1], optest.Of([]float64{5}, 1), 0)

		_, err := model.Run([]nn.Value{b, nil, nil}, a, b)
		optest.WantError(t, err, "destination 0", "[1]", "[2 2]")
		_, err = model.Run([]nn.Value{a, nil, a}, a, b)
		optest.WantError(t, err, "destinations 0 and 2")
		_, err = model.Run([]nn.Value{a}, a, b)
		optest.WantError(t, err, "1 destinations for 3")
	}
}

func TestViewsAreReadAsTheyLook(t *testing.T) {
	identity := newModel(nn.Chain())
	x := func() *tensor.Dense { return optest.Of([]float64{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}, 3, 4) }
	slice := func(s ...tensor.Slice) *tensor.Dense { return optest.Must(x().Slice(s...)).(*tensor.Dense) }
	transposed := x()
	optest.NoError(t, transposed.T())
	for name, c := range map[string]struct{ view, want *tensor.Dense }{
		"rows":       {slice(gorgonia.S(1, 3)), optest.Of([]float64{4, 5, 6, 7, 8, 9, 10, 11}, 2, 4)},
		"column":     {slice(nil, gorgonia.S(2)), optest.Of([]float64{2, 6, 10}, 3)},
		"step":       {slice(nil, gorgonia.S(0, 4, 2)), optest.Of([]float64{0, 2, 4, 6, 8, 10}, 3, 2)},
		"element":    {slice(gorgonia.S(1), gorgonia.S(2)), optest.Of([]float64{6})},
		"transposed": {transposed, optest.Of([]float64{0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11}, 4, 3)},
		"by columns": {tensor.New(tensor.WithShape(2, 3), tensor.AsFortran([]float64{0, 1, 2, 3, 4, 5})), optest.Of([]float64{0, 1, 2, 3, 4, 5}, 2, 3)},
	} {
		optest.Close(t, name, optest.Must(identity.Predict(c.view)), c.want, 0)
	}
}

type unlisted struct{ weight *nn.Param }

func (unlisted) Params() []nn.NamedParam { return nil }
func (u unlisted) Forward(s *nn.Scope, x *nn.Node) (*nn.Node, error) {
	return op.Mul(x, s.Param(u.weight))
}

func TestErrorsNameTheLayerAndLeaveTheModelWorking(t *testing.T) {
	model, x := newModel(mlp()), optest.Random32(1, 2, 4)
	want := optest.Must(model.Predict(x))
	for _, c := range []struct {
		x     nn.Value
		parts []string
	}{
		{optest.Random32(1, 2, 5), []string{"layer 0 (Dense 4→7): input has shape [2 5], want last axis 4"}},
		{optest.Random(1, 2, 4), []string{"layer 0 (Dense 4→7)", "float64 [2 4]", "float32"}},
		{optest.Of([]int{1, 2, 3, 4}, 1, 4), []string{"layer 0", "int [1 4]", "float32"}},
		{optest.RandomOneHot(1, 9, 2), []string{"layer 0", "[2 9]", "4"}},
		{optest.Of([]float32{1}), []string{"layer 0", "shape []"}},
		{nil, []string{"input 0", "nil"}},
		{(*tensor.Dense)(nil), []string{"input 0", "nil"}},
		{tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(0, 5)), []string{"layer 0", "[0 5]"}},
	} {
		_, err := model.Predict(c.x)
		optest.WantError(t, err, c.parts...)
		optest.Close(t, "the model afterwards", optest.Must(model.Predict(x)), want, 0)
	}
	for _, c := range []struct {
		net   nn.Layer
		parts []string
	}{
		{nn.Chain(layers.ReLU(), nil), []string{"layer 1 is nil"}},
		{nn.Chain(&block{Body: mlp(), SkipPath: layers.NewDense(5, 3)}), []string{"layer 0 (block): layer skip (Dense 5→3)"}},
		{nn.Chain(&block{Body: layers.NewDense(5, 3)}), []string{"layer 0 (block)", "want last axis 5"}},
		{layers.Dropout(1.5), []string{"Dropout 1.5", "below 1"}},
		{unlisted{nn.NewParam(nil, 4)}, []string{"unlisted", "not listed by Params"}},
		{layers.Func("Empty", func(*nn.Node) (*nn.Node, error) { return nil, nil }), []string{"Empty", "neither"}},
		{layers.Func("Stock", func(x *nn.Node) (*nn.Node, error) { return gorgonia.Must(gorgonia.Mul(x, x)), nil }), []string{"Stock", "panic"}},
	} {
		_, err := newModel(c.net).Predict(x)
		optest.WantError(t, err, c.parts...)
	}
	for _, c := range []struct {
		net   nn.Layer
		parts []string
	}{
		{nil, []string{"layer is nil"}},
		{nn.Chain(layers.ReLU(), layers.NewDense(-1, 3)), []string{"1.weight", "[3 -1]"}},
		{layers.NewDense(1<<18, 1<<18), []string{"weight", "cannot allocate"}},
		{layers.NewDense(math.MaxInt32, math.MaxInt32), []string{"weight", "limit"}},
	} {
		_, err := nn.NewModel(c.net)
		optest.WantError(t, err, c.parts...)
	}
}

func TestConcurrentPredictions(t *testing.T) {
	model, reference := newModel(mlp()), newModel(mlp())
	var group sync.WaitGroup
	for i := range 8 {
		x := optest.Random32(uint64(i), 1+i%3, 4)
		want := optest.Must(reference.Predict(x))
		group.Go(func() {
			for range 50 {
				if err := optest.Compare(optest.Must(model.Predict(x)), want, 0); err != nil {
					t.Error(err)
				}
			}
		})
	}
	group.Wait()
}

// runningSum adds each input to a carried total, and counts its runs in a statistic.
type runningSum struct {
	Runs  *nn.Param
	total nn.State
}

func (r *runningSum) Params() []nn.NamedParam { return nn.ParamsOf(r) }

func (r *runningSum) Forward(s *nn.Scope, x *nn.Node) (*nn.Node, error) {
	y := must(op.Add(s.Carried(&r.total, must(op.Scale(x, 100))), x))
	s.Carry(&r.total, y)
	s.Update(r.Runs, must(op.Add(s.Param(r.Runs), must(op.Scalar(x, 1)))))
	return y, nil
}

func TestStateIsCommittedOnlyByARunThatSucceeds(t *testing.T) {
	for _, d := range optest.Devices() {
		counter, table := &runningSum{Runs: nn.NewStatistic(nil)}, layers.NewEmbedding(3, 1)
		model := newModel(nn.Chain(table, counter), nn.On(d))
		optest.NoError(t, table.Weight.Set(optest.Of([]float64{1, 2, 3}, 3, 1)))
		step := func(index int, want float64) {
			t.Helper()
			optest.Close(t, "the total", optest.Must(model.Predict(optest.Of([]int{index}, 1))), optest.Of([]float64{want}, 1, 1), 0)
		}
		step(0, 101)
		step(1, 103)
		_, err := model.Predict(optest.Of([]int{3}, 1))
		optest.WantError(t, err, "index 3", "[0, 3)")
		_, err = model.Predict(optest.Of([]int{0, 0}, 2))
		optest.WantError(t, err, "[1 1]", "[2 1]", "Reset")
		step(2, 106)
		model.Reset()
		step(1, 202)
		optest.Close(t, "the runs", optest.Must(counter.Runs.Value()), optest.Of([]float64{4}), 0)
	}
}

func ExampleModel_Summary() {
	model, _ := nn.NewModel(nn.Chain(layers.Flatten(), layers.NewDense(784, 32), layers.ReLU(), layers.NewDense(32, 10)))
	summary, _ := model.Summary(tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(64, 28, 28)))
	fmt.Println(summary)
	// Output:
	// name  kind          shape     parameters
	// 0     Flatten       [64 784]           0
	// 1     Dense 784→32  [64 32]        25120
	// 2     ReLU          [64 32]            0
	// 3     Dense 32→10   [64 10]          330
	// 25450 parameters, 25450 trainable
}

func TestGradientOfANodeThatFusionWouldRemove(t *testing.T) {
	dense := layers.NewDense(1, 1)
	model := newModel(dense)
	optest.NoError(t, dense.Weight.Set(optest.Of([]float64{3}, 1, 1)))
	optest.NoError(t, dense.Bias.Set(optest.Of([]float64{0}, 1)))
	program := model.Program(nn.Evaluation, func(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) {
		z := must(dense.Forward(s, in[0]))
		cost := must(op.Scale(must(op.ReLU(z)), 2))
		first, err := s.Grad(cost, in[0])
		return append(first, optest.Must(s.Grad(cost, z))...), err
	})
	grads := optest.Must(program.Run(nil, optest.Of([]float32{1}, 1)))
	optest.Close(t, "the input's gradient", grads[0], optest.Of([]float64{6}, 1), 0)
	optest.Close(t, "the product's gradient", grads[1], optest.Of([]float64{2}, 1), 0)
	_, err := program.Run(nil, optest.RandomOneHot(1, 1))
	optest.WantError(t, err, "one-hot", "dense form")
}

// This one is for the race detector.
func TestModelsOverSharedLayersAreMadeWhileOthersPredict(t *testing.T) {
	net, x := mlp(), optest.Random32(1, 2, 4)
	want := optest.Floats(optest.Must(newModel(net).Predict(x)))
	var clients sync.WaitGroup
	for range 8 {
		clients.Go(func() {
			if got := optest.Floats(optest.Must(newModel(net).Predict(x))); !slices.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
		})
	}
	clients.Wait()
}

func TestRunningAModelInsideForwardIsAnError(t *testing.T) {
	inner, x := newModel(mlp()), optest.Random32(1, 2, 4)
	_, err := newModel(layers.Func("Nested", func(n *nn.Node) (*nn.Node, error) {
		_, err := inner.Predict(x)
		return n, err
	})).Predict(x)
	optest.WantError(t, err, "Nested", "apply its layers")
	optest.Must(inner.Predict(x))
}

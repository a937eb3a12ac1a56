package nn_test

import (
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/attention"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/op"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

// counting returns a layer that does nothing, and counts the graphs that it is in.
func counting(builds *atomic.Int64) nn.Layer {
	return layers.Func("Count", func(x *nn.Node) (*nn.Node, error) {
		builds.Add(1)
		return x, nil
	})
}

func together(callers int, call func()) {
	var all sync.WaitGroup
	for range callers {
		all.Go(call)
	}
	all.Wait()
}

func transformer(blocks, width int, first nn.Layer) nn.Layer {
	net := nn.Chain(first)
	for range blocks {
		net.Layers = append(net.Layers, attention.NewBlock(width, 2, width))
	}
	return net
}

func TestCallersOfANewShapeShareOneCompile(t *testing.T) {
	var builds atomic.Int64
	var arriving sync.WaitGroup
	arriving.Add(64)
	late := layers.Func("Late", func(x *nn.Node) (*nn.Node, error) { // so that all ask before a plan exists
		arriving.Wait()
		return x, nil
	})
	model, x := newModel(nn.Chain(counting(&builds), late, mlp())), optest.Random32(1, 3, 4)
	together(64, func() {
		arriving.Done()
		optest.Must(model.Predict(x))
	})
	if builds.Load() != 1 {
		t.Fatalf("64 callers built %d graphs", builds.Load())
	}
	together(64, func() {
		if _, err := model.Predict(optest.Random32(1, 3, 5)); err == nil {
			t.Error("a caller missed the error of a shared compile")
		}
	})
}

func TestASlowCompileDoesNotHoldUpOtherModels(t *testing.T) {
	entered, release := make(chan bool), make(chan bool)
	slow := newModel(layers.Func("Slow", func(x *nn.Node) (*nn.Node, error) {
		if x.Shape()[0] == 2 {
			entered <- true
			<-release
		}
		return x, nil
	}))
	optest.Must(slow.Predict(optest.Random32(1, 1)))
	go func() { _, _ = slow.Predict(optest.Random32(1, 2)) }()
	<-entered
	optest.Must(slow.Predict(optest.Random32(1, 1)))
	optest.Must(newModel(mlp()).Predict(optest.Random32(1, 3, 4)))
	close(release)
}

func TestADeepNetworkKeepsAPlanForEveryLength(t *testing.T) {
	var builds atomic.Int64
	frozen := optest.Must(newModel(transformer(12, 4, counting(&builds))).Freeze())
	for range 2 {
		for length := 1; length <= 256; length++ {
			optest.Must(frozen.Predict(optest.Random32(1, length%16+1, length/16+1, 4)))
		}
	}
	if builds.Load() != 256+255 { // each new shape also checks the graph before it
		t.Fatalf("two passes over 256 shapes built %d graphs", builds.Load())
	}
}

func TestRunsAtOnceAreBoundedByTheCores(t *testing.T) {
	var running, most atomic.Int64
	watch := op.Custom{Dtype: tensor.Float32, Forward: func(*tensor.Dense, []*tensor.Dense) error {
		now := running.Add(1)
		defer running.Add(-1)
		for seen := most.Load(); now > seen && !most.CompareAndSwap(seen, now); {
			seen = most.Load()
		}
		for range 200 {
			runtime.Gosched()
		}
		return nil
	}}
	model := newModel(layers.Func("Watch", func(x *nn.Node) (*nn.Node, error) { return watch.Apply(x) }))
	limit := 2 * runtime.GOMAXPROCS(0)
	together(16*limit, func() { optest.Must(model.Predict(optest.Random32(1, 2))) })
	if most.Load() > int64(limit) {
		t.Fatalf("%d runs were under way at once, want at most %d", most.Load(), limit)
	}
}

// With equal weights in both layers the output is w², so a mixture of two sets shows.
func TestPredictionsNeverMixTwoSetsOfWeights(t *testing.T) {
	const width = 64
	build := func(w float64) (*nn.Model, nn.Layer) {
		net := nn.Chain(layers.NewDense(1, width, layers.NoBias()), layers.NewDense(width, width, layers.NoBias()))
		for _, p := range net.Params() {
			p.Param.Init = nn.Constant(w)
		}
		return newModel(net), net
	}
	paths := []string{filepath.Join(t.TempDir(), "1"), filepath.Join(t.TempDir(), "2")}
	for i, path := range paths {
		model, _ := build(float64(1 + i))
		optest.NoError(t, model.Save(path))
	}
	x := optest.Of([]float32{1}, 1, 1)
	negating := func(model *nn.Model, s gorgonia.Solver) func(int) error { // the gradient of Σw² is 2w
		trainer := train.NewCustom(model, func(s *nn.Scope, _ []*nn.Node) (train.Observation, error) {
			var squares []*nn.Node
			for _, p := range model.Params() {
				squares = append(squares, must(loss.MSE(loss.Sum)(s.Param(p.Param), must(op.Scale(s.Param(p.Param), 0)))))
			}
			return train.Observation{Loss: must(op.Add(squares[0], squares[1]))}, nil
		}, s)
		return func(int) error { _, err := trainer.Step(x); return err }
	}
	for name, changer := range map[string]func(*nn.Model) func(int) error{
		"Load":   func(m *nn.Model) func(int) error { return func(i int) error { return m.Load(paths[i%2]) } },
		"a step": func(m *nn.Model) func(int) error { return negating(m, solver.NewSGD(1)) },
		"a stock solver": func(m *nn.Model) func(int) error {
			return negating(m, gorgonia.NewVanillaSolver(gorgonia.WithLearnRate(1)))
		},
	} {
		model, net := build(1)
		change, sharing := changer(model), newModel(nn.Chain(net))
		var done atomic.Bool
		go func() {
			defer done.Store(true)
			for i := range 300 {
				optest.NoError(t, change(i))
			}
		}()
		for i := 0; !done.Load(); i++ {
			y := optest.Must([]*nn.Model{model, sharing}[i%2].Predict(x)).Float32s()
			if slices.Min(y) != slices.Max(y) || y[0] != width && y[0] != 4*width {
				t.Fatalf("during %s the outputs are from %v to %v, want all %d or all %d", name, slices.Min(y), slices.Max(y), width, 4*width)
			}
		}
	}
}

func nestedChain(depth int) nn.Layer {
	var net nn.Layer = nn.Chain()
	for range depth {
		net = nn.Chain(net, layers.NewDense(2, 2))
	}
	return net
}

func TestNestedChainsTakeLinearWork(t *testing.T) {
	x := optest.Random32(1, 1, 2)
	allocations := func(depth int) float64 {
		return testing.AllocsPerRun(1, func() { optest.Must(newModel(nestedChain(depth)).Predict(x)) })
	}
	if few, many := allocations(100), allocations(400); many > 5*few {
		t.Fatalf("100 layers take %v allocations, and 400 take %v", few, many)
	}
	if got := namesOf(nestedChain(2).Params()); !slices.Equal(got, []string{"0.1.weight", "0.1.bias", "1.weight", "1.bias"}) {
		t.Fatalf("the names are %q", got)
	}
}

func BenchmarkNestedChain(b *testing.B) {
	for b.Loop() {
		optest.Must(newModel(nestedChain(400)).Predict(optest.Random32(1, 1, 2)))
	}
}

// The difference between the two is the cost of a new shape.
func BenchmarkTransformer(b *testing.B) {
	model := newModel(transformer(12, 16, layers.ReLU()))
	x, other := optest.Random32(1, 8, 1, 16), optest.Random32(1, 7, 1, 16)
	for _, name := range []string{"warm", "first shape", "new shape"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if name != "warm" {
					model.Trim()
				}
				if name == "new shape" { // which also checks the plan before it
					b.StopTimer()
					optest.Must(model.Predict(other))
					b.StartTimer()
				}
				optest.Must(model.Predict(x))
			}
		})
	}
}

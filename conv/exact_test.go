package conv_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/conv"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
)

func normals(shape ...int) (*tensor.Dense, []float32) {
	random, values := rand.New(rand.NewPCG(1, 2)), make([]float32, tensor.Shape(shape).TotalSize())
	for i := range values {
		values[i] = float32(random.NormFloat64())
	}
	return tensor.New(tensor.WithShape(shape...), tensor.WithBacking(values)), values
}

// runner is a model, frozen or not.
type runner interface {
	Run(dst []nn.Value, inputs ...nn.Value) ([]nn.Value, error)
}

func predicted(model runner, x nn.Value) []float32 {
	return optest.Must(model.Run(nil, x))[0].(*tensor.Dense).Float32s()
}

func TestTheFutureLeavesEarlierOutputsAlone(t *testing.T) {
	const width, steps = 64, 200
	left := func(before ...int) conv.WindowOption { return conv.PaddingSides(before, make([]int, len(before))) }
	for name, c := range map[string]struct {
		layer nn.Layer
		size  []int // the last that is longer than 1 is time
	}{
		"causal":     {conv.New1D(width, width, 2, conv.Causal()), []int{steps}},
		"unpadded":   {conv.New1D(width, width, 5), []int{steps}},
		"left":       {conv.New1D(width, width, 3, left(2)), []int{steps}},
		"dilated":    {conv.New1D(width, width, 3, conv.Causal(), conv.Dilation(2)), []int{steps}},
		"grouped":    {conv.New1D(width, width, 4, conv.Causal(), conv.Groups(2)), []int{steps}},
		"transposed": {conv.NewTranspose1D(width, width, 3, conv.Causal()), []int{steps}},
		"row":        {conv.New(width, width, []int{1, 3}), []int{1, steps}},
		"column":     {conv.New(width, width, []int{3, 1}), []int{steps, 1}},
		"many rows":  {conv.New(width, width, []int{1, 3}), []int{4, steps}},
		"whole rows": {conv.New2D(width, width, 3), []int{3, steps}},
		"causal 2-D": {conv.New2D(width, width, 3, conv.Causal()), []int{8, steps}},
	} {
		model := optest.Must(nn.NewModel(c.layer))
		x, values := normals(append([]int{2, width}, c.size...)...)
		want := predicted(model, x)
		length := slices.Max(optest.Must(model.Run(nil, x))[0].Shape()[2:])
		for _, later := range []float32{1e6, float32(math.NaN())} {
			for from := 104; from > 100; from-- {
				x, changed := normals(x.Shape()...)
				for i := range values {
					if i%steps >= from {
						changed[i] = later
					}
				}
				for i, got := range predicted(model, x) {
					if step := i%length + steps - length; step < from && got != want[i] {
						t.Fatalf("%s: %v from step %d on moves step %d from %v to %v", name, later, from, step, want[i], got)
					}
				}
			}
		}
	}
}

func TestABlackBackgroundStaysBlack(t *testing.T) {
	const width, side, lit = 32, 24, 10 // only the first columns are lit
	x, values := normals(4, width, side, side)
	for i := range values {
		if i%side >= lit {
			values[i] = 0
		}
	}
	plain := func() nn.Layer { return conv.New2D(width, width, 3, conv.Same(), conv.NoBias()) }
	for name, c := range map[string]struct {
		layer         nn.Layer
		columns, dark int
	}{
		"plain":      {plain(), side, lit + 1},
		"pooled":     {nn.Chain(plain(), layers.ReLU(), conv.MaxPool2D(2)), side / 2, lit/2 + 1},
		"folded":     {nn.Chain(plain(), layers.NewBatchNorm(width), layers.ReLU()), side, lit + 1},
		"transposed": {conv.NewTranspose2D(width, width, 3, conv.Same(), conv.NoBias()), side, lit + 1},
	} {
		model := optest.Must(nn.NewModel(c.layer))
		for _, model := range []runner{model, optest.Must(model.Freeze())} {
			for i, y := range predicted(model, x) {
				if i%c.columns >= c.dark && y != 0 {
					t.Fatalf("%s: column %d has %v, want 0", name, i%c.columns, y)
				}
			}
		}
	}
}

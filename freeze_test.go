package nn_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

func TestFrozenServesManyGoroutinesWhileTheModelTrains(t *testing.T) {
	wide := func() nn.Layer { // wide enough to be packed, with one weight used both ways round
		up, down := layers.NewDense(20, 37), layers.NewEmbedding(37, 20)
		down.Weight = up.Weight
		return nn.Chain(layers.NewDense(4, 20), up, layers.Tanh(), down, layers.NewDense(20, 3))
	}
	for _, d := range optest.Devices() {
		model, reference := newModel(wide(), nn.On(d)), newModel(wide())
		frozen := optest.Must(model.Freeze())
		var group sync.WaitGroup
		for i := range 8 {
			group.Go(func() {
				for rows := 1; rows < 20; rows += 1 + i {
					x := optest.Random32(uint64(i), rows, 4)
					if err := optest.Compare(optest.Must(frozen.Predict(x)), optest.Must(reference.Predict(x)), 1e-6); err != nil {
						t.Error(err)
					}
				}
			})
		}
		trainer := train.New(model, loss.MSE(), solver.NewSGD(0.05))
		for range 20 {
			optest.Must(trainer.Step(optest.Random32(1, 2, 4), optest.Random32(2, 2, 3)))
		}
		group.Wait()
	}
}

func TestFrozenRefusesState(t *testing.T) {
	_, err := optest.Must(newModel(&runningSum{Runs: nn.NewStatistic(nil)}).Freeze()).Predict(optest.Random32(1, 2))
	optest.WantError(t, err, "runningSum", "frozen", "carry state")
}

// BenchmarkFrozenServing has a caller for each processor; compare -cpu 1,2.
func BenchmarkFrozenServing(b *testing.B) {
	frozen := optest.Must(newModel(nn.Chain(layers.NewDense(784, 256), layers.ReLU(), layers.NewDense(256, 10))).Freeze())
	for _, rows := range []int{1, 16} {
		b.Run(fmt.Sprint("batch ", rows), func(b *testing.B) {
			b.RunParallel(func(calls *testing.PB) {
				for x := optest.Random32(1, rows, 784); calls.Next(); {
					optest.Must(frozen.Predict(x))
				}
			})
		})
	}
}

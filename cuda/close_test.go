//go:build gpu

package cuda_test

import (
	"path/filepath"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/data"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/onehot"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

func TestUseAfterCloseIsAnError(t *testing.T) {
	gpu, x, path := open(t), optest.Random32(1, 4, 2), filepath.Join(t.TempDir(), "weights")
	model := optest.Must(nn.NewModel(nn.Chain(layers.NewDense(2, 2), layers.Dropout(0.5)), nn.On(gpu)))
	trainer, frozen := train.New(model, loss.MSE(), solver.NewAdam(0.1)), optest.Must(model.Freeze())
	there, hot := optest.Must(gpu.Upload(x)), optest.Must(optest.Must(onehot.FromIndices([]int{0, 1}, 2)).To(gpu))
	loader := optest.Must(data.NewLoader(there, there, data.Shuffle(1)))
	uses := []func() (any, error){
		func() (any, error) { return model.Predict(x) },
		func() (any, error) { return model.Run(nil, hot) },
		func() (any, error) { return model.Freeze() },
		func() (any, error) { return frozen.Predict(there) },
		func() (any, error) { return trainer.Step(x, x) },
		func() (any, error) { return trainer.Fit(t.Context(), loader) },
		func() (any, error) { return model.Params()[0].Param.Value() },
		func() (any, error) { return nil, model.Save(path) },
		func() (any, error) { return nil, model.Load(path) },
		func() (any, error) { return there.Download() },
		func() (any, error) { return onehot.Cold(there) },
		func() (any, error) { return gpu.Upload(x) },
		func() (any, error) { return nn.NewModel(layers.NewDense(2, 2), nn.On(gpu)) },
	}
	for range 3 { // by then each plan is replayed
		for _, use := range uses {
			optest.Must(use())
		}
	}
	optest.NoError(t, gpu.Close())
	for _, use := range uses {
		_, err := use()
		optest.WantError(t, err, "cuda:0 is closed")
	}
	model.Trim()
	model.Reset()
}

package stress

import (
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/attention"
	"github.com/nn/nn/conv"
	"github.com/nn/nn/data"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/rnn"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

func errorOf[T any](_ T, err error) error { return err }

func predict(l nn.Layer, x nn.Value) error {
	model, err := nn.NewModel(l)
	if err != nil {
		return err
	}
	return errorOf(model.Predict(x))
}

func TestNilAndZeroLayersAreErrors(t *testing.T) {
	for cause, l := range map[string]nn.Layer{
		"the layer is nil": nil, "layer is nil": (*layers.Dense)(nil), "layer 1 is nil": nn.Chain(layers.ReLU(), nil),
		"layer body is nil": layers.NewResidual(nil), "layer 0 is nil": layers.NewParallel(1, (*conv.Layer)(nil)),
		"cell is nil": new(rnn.Scan), "the cell is nil": new(rnn.Stateful), "rnn.NewCell": rnn.NewScan(new(rnn.Cell)),
		"conv.New2D": new(conv.Layer), "conv.MaxPool2D": new(conv.Resampler), "rnn.NewLSTM": new(rnn.Layer),
		"layers.NewDense": &layers.Dense{Weight: nn.NewWeight(nil, 2, 2)}, "layers.NewEmbedding": new(layers.Embedding),
		"layers.NewEmbeddingBag": new(layers.EmbeddingBag), "layers.NewBatchNorm": new(layers.BatchNorm),
		"layers.NewGroupNorm": new(layers.GroupNorm), "at least one axis": new(layers.LayerNorm), "least one axis": new(layers.RMSNorm),
		"attention.NewBlock": new(attention.Block), "attention.NewMultiHead": new(attention.MultiHead),
		"attention.NewPositions": new(attention.Positions), "Join is nil": new(layers.Parallel),
	} {
		optest.WantError(t, predict(l, inputs[1]), cause)
	}
}

func TestTrainingOnAnEmptyBatchIsAnError(t *testing.T) {
	model, empty := optest.Must(nn.NewModel(layers.NewDense(2, 2))), emptyBatch(2)
	trainer := train.New(model, loss.MSE(), solver.NewSGD(1))
	for _, err := range []error{
		errorOf(trainer.Step(empty, empty)), errorOf(data.Arrays(empty)), errorOf(data.NewLoader(empty, empty)),
	} {
		optest.WantError(t, err, "axis of length 0")
	}
	optest.WantError(t, errorOf(trainer.Step(inputs[0], empty)), "[0 2]")
	optest.WantError(t, errorOf(trainer.Step()), "the batch has 0 arrays")
	optest.WantError(t, errorOf(model.Run(nil)), "got 0 inputs")
	optest.WantError(t, errorOf(optest.Must(data.Arrays(inputs[0])).Batch(nil)), "no samples")
}

func TestAClosedEpochGivesAnErrorInPlaceOfItsBatches(t *testing.T) {
	e := optest.Must(data.NewLoader(inputs[0], inputs[0], data.BatchSize(1))).Epoch()
	e.Next()
	if e.Close(); e.Err() != nil || e.Next() {
		t.Fatalf("closing gave %v, or left a batch", e.Err())
	}
	optest.WantError(t, e.Err(), "closed after batch 1 of 2")
}

func TestNilOptionsChangeNothing(t *testing.T) {
	got := optest.Must(nn.NewModel(conv.New1D(2, 2, 1, nil), nil, nn.Seed(1)))
	want := optest.Must(nn.NewModel(conv.New1D(2, 2, 1), nn.Seed(1)))
	optest.Close(t, "output", optest.Must(got.Predict(inputs[1])), optest.Must(want.Predict(inputs[1])), 0)
}

func TestAttachmentsThatJSONWouldLoseAreRefused(t *testing.T) {
	model := optest.Must(nn.NewModel(layers.ReLU()))
	optest.WantError(t, model.Attach("sizes", &struct{ hidden int }{64}), "exported fields")
	optest.WantError(t, model.Attach("means", inputs[0]), "*tensor.Dense", "use a slice")
}

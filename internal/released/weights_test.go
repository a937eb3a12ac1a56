package released

import (
	"reflect"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/onehot"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

func TestWeights(t *testing.T) {
	for name, c := range map[string]struct {
		model *nn.Model
		x     nn.Value
	}{
		"weights-conv":      {convolutional(), wave(tensor.Float32, 4, 1, 4, 4)},
		"weights-attention": {attending(), wave(tensor.Float32, 4, 2, 4)},
		"weights-tied":      {tied(), wave(tensor.Float32, 4, 2)},
		"weights-float64":   {normed(nn.Float64()), wave(tensor.Float64, 4, 2)},
	} {
		t.Run(name, func(t *testing.T) {
			if *write {
				must(train.New(c.model, loss.CrossEntropy(), solver.NewSGD(0.1)).Step(c.x, labels(4, classes)))
				check(t, c.model.Save(stored(name)))
			} else {
				wipe(t, c.model)
				check(t, c.model.Load(stored(name)))
			}
			record{"output": floats(must(c.model.Predict(c.x)))}.addWeights(c.model).compare(t, name, c.model.Dtype())
		})
	}
}

func TestAttachments(t *testing.T) {
	type settings struct {
		Hidden int
		Means  []float64 `json:"means"`
		Units  map[string]string
	}
	path := stored("attachments")
	want := settings{3, []float64{0.1, -2}, map[string]string{"length": "µm"}}
	wantWords := must(onehot.NewStrings([]string{"cat", "<dog>", "émeu"}))
	if *write {
		model := mlp()
		check(t, model.Attach("settings", &want))
		check(t, model.Attach("words", wantWords))
		check(t, model.Save(path))
	}
	var attached, alone settings
	model, words := mlp(), must(onehot.NewStrings([]string{"other"}))
	check(t, model.Attach("settings", &attached))
	check(t, model.Attach("words", words))
	check(t, model.Load(path))
	check(t, nn.LoadAttachment(path, "settings", &alone))
	if !reflect.DeepEqual(attached, want) || !reflect.DeepEqual(alone, want) || !reflect.DeepEqual(words, wantWords) {
		t.Errorf("got %v, %v and %v, want %v twice and %v", attached, alone, words, want, wantWords)
	}
}

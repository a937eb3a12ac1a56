// Interchange is the Go half of scripts/interchange. For each network, it checks that the weights
// in the folder THEIRS give the outputs recorded beside them. It then trains the network from
// scratch on the same batch, and writes its weights and outputs to the folder OURS. It also checks the
// models that the transformers library has saved in THEIRS.
//
//	interchange THEIRS OURS
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

const tolerance, steps, rate = 1e-4, 100, 0.01

// record is the file NAME.json beside NAME.safetensors.
type record struct {
	Inputs []values `json:"inputs"`
	Target values   `json:"target"`
	Output values   `json:"output"`
}

type values struct {
	Shape  []int     `json:"shape"`
	Floats []float32 `json:"floats,omitempty"`
	Ints   []int64   `json:"ints,omitempty"`
}

func (v values) value() nn.Value {
	if v.Ints != nil {
		return array.FromSlice(v.Ints, v.Shape...).Dense()
	}
	return array.FromSlice(v.Floats, v.Shape...).Dense()
}

func (r record) inputs() (all []nn.Value) {
	for _, v := range r.Inputs {
		all = append(all, v.value())
	}
	return all
}

func (r record) outputOf(model *nn.Model) values {
	a := fail.Must(array.Of(fail.Must(model.Run(nil, r.inputs()...))[0]))
	return values{Shape: a.Shape, Floats: a.Dense().Float32s()}
}

func main() {
	if log.SetFlags(0); len(os.Args) != 3 {
		log.Fatal("usage: interchange THEIRS OURS")
	}
	for _, n := range networks {
		theirs, ours := filepath.Join(os.Args[1], n.name), filepath.Join(os.Args[2], n.name)
		if err := errors.Join(check(n.build, theirs, os.Stdout), export(n.build, theirs, ours)); err != nil {
			log.Fatal(err)
		}
	}
	if err := checkPretrained(os.Args[1], os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func read[T any](stem string) (r T) {
	fail.Check(json.Unmarshal(fail.Must(os.ReadFile(stem+".json")), &r))
	return r
}

// check loads the weights at stem, and compares their outputs with the recorded ones.
func check(build func(...nn.Option) (*nn.Model, error), stem string, out io.Writer) (err error) {
	defer fail.Guard(stem, &err)
	model, r := fail.Must(build()), read[record](stem)
	fail.Check(model.Load(stem + ".safetensors"))
	return r.compare(filepath.Base(stem), model, out)
}

// compare reports how far the model's outputs are from the recorded ones.
func (r record) compare(name string, model *nn.Model, out io.Writer) error {
	got := r.outputOf(model)
	if !slices.Equal(got.Shape, r.Output.Shape) {
		return fmt.Errorf("the output has shape %v, want %v", got.Shape, r.Output.Shape)
	}
	largest := 0.0
	for i, want := range r.Output.Floats {
		largest = max(largest, math.Abs(float64(got.Floats[i]-want)))
	}
	if !(largest <= tolerance) {
		return fmt.Errorf("the outputs differ by %.2g, over %v", largest, tolerance)
	}
	_, err := fmt.Fprintf(out, "PyTorch to nn  %-12s largest difference %.1e\n", name, largest)
	return err
}

// export trains a new model on the batch recorded at from, and saves it and its record at to.
func export(build func(...nn.Option) (*nn.Model, error), from, to string) (err error) {
	defer fail.Guard(to, &err)
	model, r := fail.Must(build(nn.Seed(1))), read[record](from)
	trainer, batch := train.New(model, loss.CrossEntropy(), solver.NewAdam(rate)), append(r.inputs(), r.Target.value())
	losses := make([]float64, steps)
	for i := range losses {
		losses[i] = fail.Must(trainer.Step(batch...))
	}
	if losses[steps-1] > losses[0]/2 {
		return fmt.Errorf("training took the loss only from %.3f to %.3f", losses[0], losses[steps-1])
	}
	r.Output = r.outputOf(model)
	return errors.Join(model.Save(to+".safetensors"), os.WriteFile(to+".json", fail.Must(json.Marshal(r)), 0o600))
}

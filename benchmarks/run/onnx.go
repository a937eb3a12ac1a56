package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/nn/nn"
	"github.com/nn/nn/onnx"
)

func init() { kinds["onnx"] = imported }

// imported runs $NN_MODELS/NAME/model.onnx, frozen, on its first set of inputs or on all in turn.
func imported(w *workload) (step, error) {
	var s struct {
		All bool
		Of  any // the workload that export_onnx.py makes the model from
	}
	if err := w.read(&s, "infer", "load"); err != nil {
		return nil, err
	}
	folder := filepath.Join(os.Getenv("NN_MODELS"), w.Name)
	var frozen *nn.Frozen
	load := func(sample ...nn.Value) error {
		net, err := onnx.Load(filepath.Join(folder, "model.onnx"))
		if err != nil {
			return err
		}
		model, err := nn.NewNetworkModel(net, w.options()...)
		if err == nil {
			frozen, err = w.freeze(model, sample...)
		}
		return err
	}
	if w.Mode == "load" {
		return func() error { return load() }, load()
	}
	sets := []string{filepath.Join(folder, "test_data_set_0")}
	if s.All {
		sets, _ = filepath.Glob(filepath.Join(folder, "test_data_set_*"))
	}
	var calls []step
	for _, set := range sets {
		inputs, err := w.inputsIn(set)
		if err == nil && frozen == nil {
			err = load(inputs...)
		}
		if err != nil {
			return nil, err
		}
		calls = append(calls, reusing(frozen.Run, inputs...))
	}
	return func() error {
		for _, call := range calls {
			if err := call(); err != nil {
				return err
			}
		}
		return nil
	}, nil
}

// inputsIn uploads input_0.pb, input_1.pb and so on.
func (w *workload) inputsIn(set string) ([]nn.Value, error) {
	files, _ := filepath.Glob(filepath.Join(set, "input_*.pb"))
	inputs := make([]nn.Value, len(files))
	for i := range inputs {
		x, err := onnx.LoadTensor(filepath.Join(set, fmt.Sprintf("input_%d.pb", i)))
		if err == nil {
			inputs[i], err = w.device.Upload(x)
		}
		if err != nil {
			return nil, err
		}
	}
	return inputs, nil
}

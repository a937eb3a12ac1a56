package onnx_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/testkit/onnxtest"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/onnx"
)

// scripts/onnx_gradients.py wrote the folders.
func TestGradientsMatchPyTorch(t *testing.T) {
	for _, name := range []string{"resnet", "bert"} {
		for _, d := range optest.Devices() {
			t.Run(fmt.Sprint(name, "/", d), func(t *testing.T) { checkGradients(t, filepath.Join("testdata", name), d) })
		}
	}
}

func checkGradients(t *testing.T, folder string, d *device.Device) {
	read := func(name string) nn.Value { return fail.Must(onnx.LoadTensor(filepath.Join(folder, name+".pb"))) }
	net := fail.Must(onnx.Load(filepath.Join(folder, "model.onnx")))
	weights := strings.Fields(string(fail.Must(os.ReadFile(filepath.Join(folder, "weights.txt")))))
	if got := trainableNames(net); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(weights))) {
		t.Fatalf("the trainable parameters are %q, want %q", got, weights)
	}
	inputs, params := []nn.Value{read("seed")}, map[string]*nn.Param{}
	for i := range net.Inputs() {
		inputs = append(inputs, read(fmt.Sprint("test_data_set_0/input_", i)))
	}
	for _, p := range net.Params() {
		params[p.Name] = p.Param
	}
	model := fail.Must(nn.NewNetworkModel(net, nn.On(d)))
	results := fail.Must(model.Program(nn.Training, func(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) {
		outputs, wrt := fail.Must(s.Forward(in[1:]...)), make([]*nn.Node, len(weights))
		for i, name := range weights {
			wrt[i] = s.Param(params[name])
		}
		grads, err := s.Backpropagate(outputs, in[:1], wrt)
		return append(outputs, grads...), err
	}).Run(nil, inputs...))
	if err := onnxtest.Compare(results[0], read("test_data_set_0/output_0"), 1e-5); err != nil {
		t.Errorf("the output: %v", err)
	}
	all := fail.Must(nn.Float32s(read("gradients")))
	// The gradient of a key's bias is 0 but for rounding, so the scale is at least a share of the largest of all.
	floor := slices.Max(all) / 100
	for i, name := range weights {
		got := fail.Must(nn.Float32s(results[1+i]))
		want := append(slices.Clone(all[:len(got)]), floor)
		if err := onnxtest.Compare(arrayOf(append(got, floor)), arrayOf(want), 1e-4); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		all = all[len(got):]
	}
}

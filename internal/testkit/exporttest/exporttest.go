// Package exporttest checks exported models. If NN_EXPORTS names a folder, it leaves each model there with
// its inputs and outputs, for scripts/test-export to run in ONNX Runtime.
package exporttest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/onnxexport"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/onnx"
)

// Inputs returns a model's inputs for a batch size and a length, each from 1 to 10.
type Inputs func(batch, length int) []nn.Value

// sizes has the sample's first.
var sizes = [][2]int{{2, 5}, {1, 1}, {3, 10}, {9, 4}}

// Check exports the model and imports it again, and compares the outputs at several sizes.
func Check(t *testing.T, model onnx.Runner, inputs Inputs, options ...onnx.SaveOption) *onnx.Network {
	t.Helper()
	net, err := onnx.Load(record(t, model, inputs, options...))
	optest.NoError(t, err)
	imported := optest.Must(nn.NewNetworkModel(net))
	for _, size := range sizes {
		in := inputs(size[0], size[1])
		got, err := imported.Run(nil, plain(in)...)
		optest.NoError(t, err)
		for i, want := range optest.Must(model.Run(nil, in...)) {
			optest.Close(t, fmt.Sprintf("output %d at size %v", i, size), got[i], want, 2e-5)
		}
	}
	return net
}

// record exports the model, and returns the path.
func record(t *testing.T, model onnx.Runner, inputs Inputs, options ...onnx.SaveOption) string {
	t.Helper()
	folder, kept := t.TempDir(), os.Getenv("NN_EXPORTS")
	if kept != "" {
		folder = optest.Must(os.MkdirTemp(kept, strings.ReplaceAll(t.Name(), "/", "-")+"-")) //nolint:usetesting // it outlives the test
	}
	path := filepath.Join(folder, "model.onnx")
	optest.NoError(t, onnx.SaveWith(path, model, inputs(sizes[0][0], sizes[0][1]), options...))
	for i, size := range sizes {
		if in := inputs(size[0], size[1]); kept != "" {
			write(t, folder, fmt.Sprintf("%d_input", i), plain(in))
			write(t, folder, fmt.Sprintf("%d_output", i), optest.Must(model.Run(nil, in...)))
		}
	}
	return path
}

func write(t *testing.T, folder, prefix string, values []nn.Value) {
	t.Helper()
	for i, v := range values {
		content := optest.Must(proto.Marshal(onnxexport.Tensor("", optest.Must(array.Of(v)))))
		optest.NoError(t, os.WriteFile(filepath.Join(folder, fmt.Sprintf("%s_%d.pb", prefix, i)), content, 0o600))
	}
}

// plain replaces one-hot arrays by their indices.
func plain(values []nn.Value) (all []nn.Value) {
	for _, v := range values {
		if a := optest.Must(array.Of(v)); a.Classes > 0 {
			a.Classes = 0
			v = graph.Value(optest.Must(a.Convert(tensor.Int64)))
		}
		all = append(all, v)
	}
	return all
}

// Lengths returns one for each sequence, from steps down to least and round again.
func Lengths(batch, least, steps int) nn.Value {
	lengths := make([]int, batch)
	for i := range lengths {
		lengths[i] = steps - i%(steps-least+1)
	}
	return optest.Of(lengths, batch)
}

// Package onnx runs and fine-tunes models from ONNX files. Their nodes become our own ops, so an imported
// network has the kernels, gradients and devices of any other. [Save] exports our own models.
package onnx

import (
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/onnxfile"
	"github.com/nn/nn/internal/onnxops"
	"github.com/nn/nn/internal/option"
)

// ErrUnsupported answers to errors.Is for a valid model that needs something that this package lacks.
var ErrUnsupported = onnxfile.Unsupported.Err

// LoadOption is a setting of [Load], [LoadFS] and [Read].
type LoadOption func(*loadSettings)

type loadSettings struct{ outputs []string }

// UpTo is [Network.Cut] while loading, so that what follows those values need not be supported.
func UpTo(values ...string) LoadOption {
	values = append([]string{}, values...)
	return func(s *loadSettings) { s.outputs = values }
}

// Load reads the model in a file. Its external data must be inside the file's folder, even through links.
func Load(file string, options ...LoadOption) (_ *Network, err error) {
	defer fail.Guard("onnx: load "+file, &err)
	f := fail.Must(os.Open(file))
	defer f.Close()
	folder := fail.Must(os.OpenRoot(filepath.Dir(file)))
	defer folder.Close()
	return read(f, folder.FS(), options), nil
}

// LoadFS is [Load] from a file system, such as an embed.FS.
func LoadFS(files fs.FS, name string, options ...LoadOption) (_ *Network, err error) {
	defer fail.Guard("onnx: load "+name, &err)
	if array.IsNil(files) {
		fail.With("the file system is nil")
	}
	f := fail.Must(files.Open(name))
	defer f.Close()
	return read(f, fail.Must(fs.Sub(files, path.Dir(name))), options), nil
}

// Read is [Load] for a model without external data.
func Read(r io.Reader, options ...LoadOption) (_ *Network, err error) {
	defer fail.Guard("onnx: read", &err)
	if array.IsNil(r) {
		fail.With("the reader is nil")
	}
	return read(r, nil, options), nil
}

func read(r io.Reader, folder fs.FS, options []LoadOption) *Network {
	var s loadSettings
	for set := range option.Given(options) {
		set(&s)
	}
	file := onnxfile.Read(r, folder)
	inputs, outputs := file.Inputs, file.Outputs
	if s.outputs != nil {
		inputs, outputs = cut(file, inputs, s.outputs)
	}
	needed := onnxfile.Needed(slices.Concat(inputs, outputs))
	onnxops.CheckSupport(needed)
	return &Network{file, onnxops.Program{Inputs: inputs, Outputs: outputs, Weights: onnxops.NewWeights(needed)}, needed}
}

// LoadTensor reads a file of one tensor, such as the input_0.pb that comes with a model for testing it.
func LoadTensor(file string) (_ nn.Value, err error) {
	defer fail.Guard("onnx: load "+file, &err)
	f := fail.Must(os.Open(file))
	defer f.Close()
	return graph.Value(onnxfile.ReadTensor(f)), nil
}

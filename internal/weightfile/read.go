// Package weightfile reads and writes named arrays as safetensors, and matches them with a model's parameters.
package weightfile

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
)

// OwnPrefix starts the names of the tensors and metadata that are neither weights nor another program's.
const OwnPrefix = "nn."

// File is an open file, or the shards of an index, with headers that have been checked against their sizes.
type File struct {
	Metadata map[string]string
	Tensors  map[string]*Tensor

	open []io.Closer
}

// Open reads only headers, so a wrong or oversized file is refused at once.
// The path is that of a safetensors file, or of the JSON index of several.
func Open(path string) (*File, error) {
	f, err := openOne(path)
	if errors.Is(err, errNoHeader) && strings.EqualFold(filepath.Ext(path), ".json") {
		return openIndex(path)
	}
	return f, err
}

func openOne(path string) (*File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	f := &File{open: []io.Closer{file}}
	info, err := file.Stat()
	if err == nil {
		err = f.readHeader(file, info.Size())
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Decode is Open for the content of a safetensors file.
func Decode(content []byte) (*File, error) {
	f := new(File)
	return f, f.readHeader(bytes.NewReader(content), int64(len(content)))
}

// Close ends the reading of tensors. Their list and the metadata stay.
func (f *File) Close() (err error) {
	for _, file := range f.open {
		err = errors.Join(err, file.Close())
	}
	return err
}

// Read returns a tensor in the file as a host array. Half-precision types become float32.
func (f *File) Read(name string) (_ array.Array, err error) {
	defer fail.Guard(name, &err)
	t := f.Tensors[name]
	dt, known := dtype.FromSafetensors(t.Type)
	switch {
	case !known:
		return array.Array{}, fail.Type.Errorf("it has type %s, which cannot be read; convert it to F16 or wider", t.Type)
	case dt == tensor.Bool: // Go's bool must be 0 or 1, and a file may hold any byte
		return t.read(tensor.Uint8).Convert(dt)
	case dtype.Info(dt).Kind == dtype.Half:
		return t.read(dt).Convert(dtype.Info(dt).Accumulator)
	}
	return t.read(dt), nil
}

func (t *Tensor) read(dt tensor.Dtype) array.Array {
	a := array.Unfilled(array.Spec{Dtype: dt, Shape: t.Shape})
	fail.Check(pool.ReadAt(a.Buffer.Bytes(), t.data, t.Offsets[0]))
	return a
}

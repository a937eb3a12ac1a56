// Package weightfile reads and writes named arrays as safetensors.
package weightfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/nlpodyssey/safetensors"
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
)

// The format version is in the metadata of our files. PyTorch's have none, and read as version 1.
const versionKey, version = "nn.version", "1"

// maxHeader is the limit that the format sets on its JSON header.
const maxHeader = 100_000_000

var stored = map[kernel.Dtype]safetensors.DType{
	tensor.Float32: safetensors.F32, tensor.Float64: safetensors.F64, tensor.Int64: safetensors.I64, tensor.Uint8: safetensors.U8,
}

// File is an open file whose header has been checked against its size.
type File struct {
	Metadata map[string]string
	Tensors  map[string]*safetensors.TensorInfo

	io.Closer
	file io.ReaderAt
	data int64 // where the tensors start
}

// Open reads only the header, so a wrong or oversized file is refused at once.
func Open(path string) (*File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	f := &File{Closer: file, file: file}
	info, err := file.Stat()
	if err == nil {
		err = f.readHeader(info.Size())
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Decode is Open for the content of a file.
func Decode(content []byte) (*File, error) {
	f := &File{Closer: io.NopCloser(nil), file: bytes.NewReader(content)}
	return f, f.readHeader(int64(len(content)))
}

func (f *File) readHeader(size int64) error {
	var start [9]byte
	if _, err := f.file.ReadAt(start[:], 0); err != nil {
		return fmt.Errorf("not a safetensors file (%d bytes): %w", size, err)
	}
	length := binary.LittleEndian.Uint64(start[:])
	switch {
	case start[8] != '{' && bytes.HasPrefix(start[:], []byte("PK")):
		return errors.New("this is a zip archive, as torch.save writes; save with safetensors.torch.save_file instead")
	case start[8] != '{' || length > maxHeader:
		return errors.New("not a safetensors file: it does not start with a header")
	case int64(length)+8 > size:
		return fmt.Errorf("the file is cut short: it has %d bytes, but its header alone needs %d", size, length+8)
	}
	text := make([]byte, length)
	if _, err := f.file.ReadAt(text, 8); err != nil {
		return err
	}
	var header safetensors.Metadata
	if err := header.UnmarshalJSON(text); err != nil {
		return fmt.Errorf("the header is corrupt: %w", err)
	}
	f.Metadata, f.Tensors, f.data = header.Metadata(), header.Tensors(), int64(length)+8
	if v, ours := f.Metadata[versionKey]; ours && v != version {
		return fmt.Errorf("the file has format version %q, but this release reads only %q; upgrade nn", v, version)
	}
	return f.checkExtents(uint64(size - f.data))
}

func (f *File) checkExtents(available uint64) error {
	var total float64
	for name, t := range f.Tensors {
		size := float64(t.DType.Size()) // exact below 2^53, and cannot wrap around
		for _, d := range t.Shape {
			size *= float64(d)
		}
		switch from, to := t.DataOffsets[0], t.DataOffsets[1]; {
		case from > to || float64(to-from) != size:
			return fmt.Errorf("the header is corrupt: %s is %v %v but has bytes [%d, %d)", name, t.DType, t.Shape, from, to)
		case to > available:
			return fmt.Errorf("the file is cut short: %s ends at byte %d of %d", name, to, available)
		}
		total += size
	}
	if total > float64(available) {
		return fmt.Errorf("the header is corrupt: its tensors overlap, with %.0f bytes in %d", total, available)
	}
	return nil
}

// Shape returns the shape of a tensor in the file.
func (f *File) Shape(name string) []int {
	shape := make([]int, len(f.Tensors[name].Shape))
	for i, d := range f.Tensors[name].Shape {
		shape[i] = int(d)
	}
	return shape
}

// Read returns a tensor in the file as a host array. Half-precision types become float32.
func (f *File) Read(name string) (array.Array, error) {
	kind := f.Tensors[name].DType
	for dt, as := range stored {
		if as == kind {
			return f.readAs(name, dt)
		}
	}
	if kind != safetensors.F16 && kind != safetensors.BF16 {
		return array.Array{}, fmt.Errorf("%s has type %v, want F64, F32, F16, BF16, I64 or U8", name, kind)
	}
	dt, _ := dtype.FromSafetensors(kind.String())
	halves, err := f.readAs(name, dt)
	if err != nil {
		return array.Array{}, err
	}
	return halves.Convert(dtype.Info(dt).Accumulator)
}

func (f *File) readAs(name string, dt kernel.Dtype) (array.Array, error) {
	a, err := array.New(array.Host, array.Spec{Dtype: dt, Shape: f.Shape(name)})
	if err == nil {
		err = pool.ReadAt(a.Buffer.Bytes(), f.file, f.data+int64(f.Tensors[name].DataOffsets[0]))
	}
	if err != nil {
		return array.Array{}, fmt.Errorf("%s: %w", name, err)
	}
	return a, nil
}

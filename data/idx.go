package data

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"io"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
)

// MaxIDXBytes is the most data, once decompressed, that an IDX file may hold.
const MaxIDXBytes = 1 << 30

// LoadIDX is [ReadIDX] on the file at path.
func LoadIDX(path string) (*tensor.Dense, error) { return load(path, ReadIDX) }

// ReadIDX reads an array in the format of MNIST, gzipped or not. The result has the file's shape
// and element type: uint8, int8, int16, int32, float32 or float64. A header that claims more than
// [MaxIDXBytes] is refused at once, and memory grows only as the data arrives.
func ReadIDX(r io.Reader) (_ *tensor.Dense, err error) {
	defer fail.Guard("idx", &err)
	requireReader(r)
	var start [2]byte
	n, _ := io.ReadFull(r, start[:]) // the header reports a file that is too short
	whole := io.MultiReader(bytes.NewReader(start[:n]), r)
	if string(start[:]) == "\x1f\x8b" {
		r = fail.Must(gzip.NewReader(whole))
		whole = r
	}
	spec, err := readIDXHeader(whole)
	if err != nil {
		return nil, err
	}
	return readElements(r, spec, binary.BigEndian).Dense(), nil
}

// readIDXHeader reads two zero bytes, the type, the rank, and the length of each axis.
func readIDXHeader(r io.Reader) (array.Spec, error) {
	var magic [4]byte
	if _, err := io.ReadFull(r, magic[:]); err != nil {
		return array.Spec{}, fmt.Errorf("reading the header: %w", err)
	}
	dt, known := dtype.FromIDX(magic[2])
	if magic[0] != 0 || magic[1] != 0 || !known {
		return array.Spec{}, fmt.Errorf("not an IDX file: it starts with bytes % x", magic)
	}
	lengths := make([]uint32, magic[3])
	if err := binary.Read(r, binary.BigEndian, lengths); err != nil {
		return array.Spec{}, fmt.Errorf("reading the header's %d lengths: %w", len(lengths), err)
	}
	spec, room := array.Spec{Dtype: dt}, uint32(MaxIDXBytes/dt.Size())
	for _, n := range lengths {
		spec.Shape, room = append(spec.Shape, int(n)), room/max(n, 1)
	}
	if room == 0 {
		return array.Spec{}, fmt.Errorf("the header says %v %v, which is past the limit of %d bytes", dt, lengths, MaxIDXBytes)
	}
	return spec, array.CheckShape(spec.Shape)
}

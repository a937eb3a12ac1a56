package weightfile

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/nn/nn/internal/dtype"
)

// The format version is in the metadata of our files. PyTorch's have none, and read as version 1.
const versionKey, version = OwnPrefix + "version", "1"

// metadataKey is the one key of a header that is no tensor.
const metadataKey = "__metadata__"

// maxHeader is the limit that the format sets on its JSON header.
const maxHeader = 100_000_000

var errNoHeader = errors.New("not a safetensors file")

// Tensor is an entry of a header.
type Tensor struct {
	Type    string  `json:"dtype"` // possibly one that cannot be read
	Shape   []int   `json:"shape"`
	Offsets []int64 `json:"data_offsets"` // from and to, in data

	data io.ReaderAt
}

func (f *File) readHeader(file io.ReaderAt, size int64) error {
	var start [9]byte
	if _, err := file.ReadAt(start[:], 0); err != nil {
		return fmt.Errorf("%w (%d bytes): %w", errNoHeader, size, err)
	}
	length := binary.LittleEndian.Uint64(start[:])
	switch {
	case start[8] != '{' && bytes.HasPrefix(start[:], []byte("PK")):
		return errors.New("this is a zip archive, as torch.save writes; save with safetensors.torch.save_file instead")
	case start[8] != '{' || length > maxHeader:
		return fmt.Errorf("%w: it does not start with a header", errNoHeader)
	case int64(length)+8 > size:
		return fmt.Errorf("the file is cut short: it has %d bytes, but its header alone needs %d", size, length+8)
	}
	text := make([]byte, length)
	if _, err := file.ReadAt(text, 8); err != nil {
		return err
	}
	data := io.NewSectionReader(file, int64(length)+8, size-int64(length)-8)
	if err := f.parseHeader(text, data); err != nil {
		return fmt.Errorf("the header is corrupt: %w", err)
	}
	if v, ours := f.Metadata[versionKey]; ours && v != version {
		return fmt.Errorf("the file has format version %q, but this release reads only %q; upgrade nn", v, version)
	}
	return f.checkExtents(data.Size())
}

func (f *File) parseHeader(text []byte, data io.ReaderAt) error {
	var entries map[string]json.RawMessage
	if err := json.NewDecoder(bytes.NewReader(text)).Decode(&entries); err != nil {
		return err
	}
	f.Tensors = make(map[string]*Tensor, len(entries))
	for name, entry := range entries {
		var err error
		if name == metadataKey {
			err = json.Unmarshal(entry, &f.Metadata)
		} else {
			f.Tensors[name] = &Tensor{data: data}
			err = f.Tensors[name].parse(entry)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (t *Tensor) parse(entry []byte) error {
	if err := json.Unmarshal(entry, t); err != nil {
		return err
	}
	if t.Type == "" || t.Shape == nil || len(t.Offsets) != 2 {
		return errors.New("want a dtype, a shape and two data_offsets")
	}
	dt, known := dtype.FromSafetensors(t.Type)
	size := float64(dtype.Info(dt).Size) // exact below 2^53, and cannot wrap around
	for _, d := range t.Shape {
		size *= float64(d)
	}
	from, to := t.Offsets[0], t.Offsets[1]
	negative := slices.ContainsFunc(t.Shape, func(d int) bool { return d < 0 })
	if negative || from < 0 || from > to || known && float64(to-from) != size {
		return fmt.Errorf("it is %s %v but has bytes [%d, %d)", t.Type, t.Shape, from, to)
	}
	return nil
}

func (f *File) checkExtents(available int64) error {
	var total int64
	for name, t := range f.Tensors {
		if t.Offsets[1] > available {
			return fmt.Errorf("the file is cut short: %s ends at byte %d of %d", name, t.Offsets[1], available)
		}
		total += t.Offsets[1] - t.Offsets[0]
	}
	if total > available {
		return fmt.Errorf("the header is corrupt: its tensors overlap, with %d bytes in %d", total, available)
	}
	return nil
}

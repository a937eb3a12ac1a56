package data

import (
	"archive/zip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/weightfile"
)

// SaveNPY is [WriteNPY] to the file at path, which it replaces in one step.
func SaveNPY(path string, v Value) (err error) {
	defer fail.Guard(path, &err)
	return weightfile.Replace(path, func(w io.Writer) error { return WriteNPY(w, v) })
}

// WriteNPY writes an array from any device as numpy.save does. Of a one-hot array it writes the classes.
func WriteNPY(w io.Writer, v Value) (err error) {
	defer fail.Guard("npy", &err)
	if array.IsNil(w) {
		return errors.New("the writer is nil")
	}
	a := fail.Must(fail.Must(array.Of(v)).On(array.Host))
	fail.Must(w.Write(npyHeaderOf(a.Spec)))
	fail.Must(w.Write(a.Buffer.Bytes()))
	return nil
}

func npyHeaderOf(spec array.Spec) []byte {
	tag := dtype.Info(dtype.Sized(spec.Dtype)).NPY
	if tag == "" {
		fail.Type.With("the array is %v, which NumPy has no type for; see data.Convert", spec)
	}
	order := "<"
	if spec.Dtype.Size() == 1 {
		order = "|"
	} else if binary.NativeEndian.Uint16([]byte{0, 1}) == 1 {
		order = ">"
	}
	shape := strings.ReplaceAll(strings.Trim(fmt.Sprint(spec.Shape), "[]"), " ", ", ")
	if spec.Rank() == 1 {
		shape += ","
	}
	const start, alignment = "\x93NUMPY\x01\x00", 64
	text := fmt.Sprintf("{'descr': '%s%s', 'fortran_order': False, 'shape': (%s), }", order, tag, shape)
	text += strings.Repeat(" ", -(len(start)+2+len(text)+1)&(alignment-1)) + "\n"
	return append(binary.LittleEndian.AppendUint16([]byte(start), uint16(len(text))), text...)
}

// SaveNPZ writes named arrays as numpy.savez does, and replaces the file at path in one step.
func SaveNPZ(path string, arrays map[string]Value) (err error) {
	defer fail.Guard(path, &err)
	return weightfile.Replace(path, func(w io.Writer) error {
		archive := zip.NewWriter(w)
		for _, name := range slices.Sorted(maps.Keys(arrays)) {
			member, err := archive.CreateHeader(&zip.FileHeader{Name: name + ".npy"})
			if err == nil {
				err = WriteNPY(member, arrays[name])
			}
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
		return archive.Close()
	})
}

package data

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
)

// load calls read on the file at path, and names the file in any error.
func load[T any](path string, read func(io.Reader) (T, error)) (result T, err error) {
	file, err := os.Open(path)
	if err != nil {
		return result, err
	}
	defer file.Close()
	defer fail.Guard(path, &err)
	return read(file)
}

func requireReader(r io.Reader) {
	if array.IsNil(r) {
		fail.With("the reader is nil")
	}
}

// remaining returns how many bytes r has left, or -1 if it cannot tell.
func remaining(r io.Reader) int64 {
	switch r := r.(type) {
	case *os.File:
		info, err := r.Stat()
		if at, failed := r.Seek(0, io.SeekCurrent); err == nil && failed == nil && info.Mode().IsRegular() {
			return info.Size() - at
		}
	case interface{ Len() int }:
		return int64(r.Len())
	}
	return -1
}

// checkLength compares the bytes that follow a header with those of the array that it describes.
func checkLength(spec array.Spec, length int64) error {
	switch size := int64(spec.Len()) * int64(spec.Dtype.Size()); {
	case length < size:
		return fmt.Errorf("the header says %v, which is %d bytes, but only %d follow", spec, size, length)
	case length > size:
		return fmt.Errorf("the header says %v, which is %d bytes, but more follow", spec, size)
	}
	return nil
}

// readElements reads the rest of r as an array of a checked spec. It allocates only what r is
// known to hold, whatever the header has claimed.
func readElements(r io.Reader, spec array.Spec, order binary.ByteOrder) array.Array {
	width, length := int(spec.Dtype.Size()), remaining(r)
	if length < 0 {
		fail.Check(pool.CheckMemory(spec.Len(), spec.Dtype.Size()))
		size := int64(spec.Len()) * int64(width)
		body, err := io.ReadAll(io.LimitReader(r, size+1)) // reading to the end checks a compressor's sum
		if err != nil {
			fail.With("after %d of %d bytes of data: %w", len(body), size, err)
		}
		r, length = bytes.NewReader(body), int64(len(body))
	}
	fail.Check(checkLength(spec, length))
	a := fail.Must(array.New(array.Host, spec))
	if file, ok := r.(*os.File); ok {
		fail.Check(pool.ReadAt(a.Buffer.Bytes(), file, fail.Must(file.Seek(length, io.SeekCurrent))-length))
	} else {
		fail.Must(io.ReadFull(r, a.Buffer.Bytes()))
	}
	if dtype.IsComplex(spec.Dtype) {
		width /= 2
	}
	if probe := []byte{1, 0}; width > 1 && order.Uint16(probe) != binary.NativeEndian.Uint16(probe) {
		for number := range slices.Chunk(a.Buffer.Bytes(), width) {
			slices.Reverse(number)
		}
	}
	return a
}

package data

import (
	"encoding/binary"
	"errors"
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

// allocate returns a host array for the contents of a file, within the memory that is left.
func allocate(spec array.Spec) array.Array { return fail.Must(array.New(array.Host, withinRoom(spec))) }

func withinRoom(spec array.Spec) array.Spec {
	fail.Check(array.CheckShape(spec.Shape))
	fail.Check(pool.CheckRoom(spec.Len(), spec.Dtype.Size()))
	return spec
}

// readStream reads the rest of r, whose length is not known. It believes the header, and allocates
// the array, once a 32nd of the data has come.
func readStream(r io.Reader, spec array.Spec) array.Array {
	size, read := int64(spec.Len())*int64(spec.Dtype.Size()), int64(0)
	want := func(wanted, n int64, err error) {
		if read += n; err != nil {
			fail.With("after %d of %d bytes of data: %w", read, size, err)
		} else if n != wanted {
			fail.Check(checkLength(spec, read))
		}
	}
	fail.Check(pool.CheckRoom(int(size+size/8), 1))
	start, err := io.ReadAll(io.LimitReader(r, size/32))
	want(size/32, int64(len(start)), err)
	a := array.Unfilled(withinRoom(spec))
	rest := a.Buffer.Bytes()[copy(a.Buffer.Bytes(), start):]
	n, err := io.ReadFull(r, rest)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = nil // the lengths say more
	}
	want(int64(len(rest)), int64(n), err)
	more, err := io.CopyN(io.Discard, r, 1) // reading to the end checks a compressor's sum
	if errors.Is(err, io.EOF) {
		err = nil
	}
	want(0, more, err)
	return a
}

// readElements reads the rest of r as an array of a checked spec.
func readElements(r io.Reader, spec array.Spec, order binary.ByteOrder) (a array.Array) {
	width, length := int(spec.Dtype.Size()), remaining(r)
	if length >= 0 {
		fail.Check(checkLength(spec, length))
	}
	if file, ok := r.(*os.File); ok && length >= 0 {
		a = array.Unfilled(withinRoom(spec))
		fail.Check(pool.ReadAt(a.Buffer.Bytes(), file, fail.Must(file.Seek(length, io.SeekCurrent))-length))
	} else {
		a = readStream(r, spec)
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

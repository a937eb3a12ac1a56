package onnxfile

import (
	"io"
	"io/fs"
	"path"
	"strconv"
	"strings"

	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/onnxpb"
)

// folder reads external data.
type folder struct {
	files fs.FS
	taken map[string]int64 // the bytes read from each file
}

func newFolder(files fs.FS) *folder { return &folder{files, map[string]int64{}} }

// maxRereads bounds how often tensors may name the same bytes, so that a small file cannot fill memory.
const maxRereads = 4

// read returns the size bytes that the entries of a tensor point to.
func (f *folder) read(entries []*onnxpb.Entry, size int64) []byte {
	name, offset := locate(entries, size)
	if f.files == nil {
		fail.With("its data is in the file %s, which a reader cannot reach; use onnx.Load or onnx.LoadFS", Quote(name))
	}
	info, err := fs.Stat(f.files, name)
	switch f.taken[name] += size; {
	case err != nil:
		fail.With("external data: %w", err)
	case !info.Mode().IsRegular():
		fail.With("external data %s is not a regular file", Quote(name))
	case offset > info.Size()-size:
		fail.With("it takes %d bytes from offset %d of %s, which has %d", size, offset, Quote(name), info.Size())
	case f.taken[name] > maxRereads*info.Size():
		fail.With("the tensors in %s take more than %d times its %d bytes", Quote(name), maxRereads, info.Size())
	}
	fail.Check(pool.CheckMemory(int(size), 1))
	file := fail.Must(f.files.Open(name))
	defer file.Close()
	if seeker, ok := file.(io.Seeker); ok {
		fail.Must(seeker.Seek(offset, io.SeekStart))
	} else { // as in a zip archive
		fail.Must(io.CopyN(io.Discard, file, offset))
	}
	data := make([]byte, size)
	fail.Must(io.ReadFull(file, data))
	return data
}

func locate(entries []*onnxpb.Entry, size int64) (name string, offset int64) {
	for _, e := range entries {
		switch e.Key {
		case "location":
			name = e.Value
		case "offset":
			offset = count(e)
		case "length":
			if count(e) != size {
				fail.With("its shape takes %d bytes, but its external data has %d", size, count(e))
			}
		}
	}
	clean := path.Clean(strings.ReplaceAll(name, `\`, "/")) // as Windows writes it
	if !fs.ValidPath(clean) || clean == "." || strings.Contains(clean, ":") {
		fail.With("its data is at %s, which is not a file inside the model's folder", Quote(name))
	}
	return clean, offset
}

func count(e *onnxpb.Entry) int64 {
	n, err := strconv.ParseInt(e.Value, 10, 64)
	if err != nil || n < 0 {
		fail.With("the %s of its external data is %s, want a number of bytes", e.Key, Quote(e.Value))
	}
	return n
}

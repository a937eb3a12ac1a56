package onnxexport

import (
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/onnxpb"
	"github.com/nn/nn/internal/weightfile"
)

const (
	maxFileBytes = math.MaxInt32 - 1 // protobuf's own limit
	pageBytes    = 4096              // external tensors start on a page, so that a runtime can map them
)

// Write replaces the file at path in one step. If external is set or the model is too large, the weights
// go to a file beside it. That has a name from its content, so the old model keeps its own until it is replaced.
func Write(path string, m *onnxpb.Model, external bool) {
	var data string
	var err error
	if external || proto.Size(m) > maxFileBytes {
		var created bool
		data, created = writeData(path, m.Graph.Initializers)
		defer func() {
			if err != nil && created {
				_ = os.Remove(data)
			}
		}()
	}
	err = weightfile.Replace(path, func(w io.Writer) error {
		if size := proto.Size(m); size > maxFileBytes {
			return fmt.Errorf("its nodes and constants take %d bytes, and the limit is %d; make the constants parameters", size, maxFileBytes)
		}
		content, err := proto.Marshal(m)
		if err == nil {
			_, err = w.Write(content)
		}
		return err
	})
	fail.Check(err)
	removeOldData(path, data)
}

// writeData moves the long tensors to a file, and returns its path.
func writeData(model string, tensors []*onnxpb.Tensor) (path string, created bool) {
	var pieces [][]byte
	var locations []*onnxpb.Entry
	sum, offset := crc32.NewIEEE(), int64(0)
	for _, t := range tensors {
		size := int64(len(t.RawData))
		if size < pageBytes {
			continue
		}
		location := &onnxpb.Entry{Key: "location"}
		t.Location, t.ExternalData = onnxpb.Tensor_EXTERNAL, []*onnxpb.Entry{location,
			{Key: "offset", Value: strconv.FormatInt(offset, 10)}, {Key: "length", Value: strconv.FormatInt(size, 10)}}
		gap := make([]byte, -size&(pageBytes-1))
		_, _ = sum.Write(t.RawData)
		pieces, locations, offset = append(pieces, t.RawData, gap), append(locations, location), offset+size+int64(len(gap))
		t.RawData = nil
	}
	if len(pieces) == 0 {
		return "", false
	}
	path = fmt.Sprintf("%s.%08x.data", model, sum.Sum32())
	for _, location := range locations {
		location.Value = filepath.Base(path)
	}
	_, absent := os.Lstat(path)
	fail.Check(weightfile.Replace(path, func(w io.Writer) error {
		for _, piece := range pieces {
			if _, err := w.Write(piece); err != nil {
				return err
			}
		}
		return nil
	}))
	return path, absent != nil
}

// removeOldData removes what writeData wrote for earlier models at the same path. The model is saved whatever fails here.
func removeOldData(model, kept string) {
	ours := regexp.MustCompile(`^\.[0-9a-f]{8}\.data$`)
	folder, name := filepath.Split(model)
	entries, _ := os.ReadDir(folder + ".")
	for _, entry := range entries {
		if suffix, beside := strings.CutPrefix(entry.Name(), name); beside && ours.MatchString(suffix) && model+suffix != kept {
			_ = os.Remove(model + suffix)
		}
	}
}

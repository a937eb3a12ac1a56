package onnxfile

import (
	"bytes"
	"io"
	"io/fs"
	"math"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/onnxpb"
)

const (
	maxFileBytes = math.MaxInt32 // protobuf's own limit
	maxNodes     = 1 << 18       // with functions written out
	maxValues    = 1 << 22       // the operands and results of all those
	maxNesting   = 32            // of branches and functions

	maxRepeatedBytes = 256 << 20 // of the tensors that each call of a function stores again
)

// Read parses a model. Its external data is in folder, which may be nil.
func Read(r io.Reader, folder fs.FS) *Model {
	var file onnxpb.Model
	data := readAll(r)
	switch err := parse(data, &file); {
	case err != nil:
		fail.With("it is not an ONNX model, or is cut short: %w", err)
	case len(file.Graph.GetOutputs()) == 0:
		fail.With("it is not an ONNX model: it has no graph with outputs")
	}
	b := &builder{folder: newFolder(folder), functions: functionsOf(&file), constants: map[*onnxpb.Attribute]*Value{},
		room: maxRepeatedBytes + 8*int64(len(data))} // one byte may hold an int64
	top := &scope{names: map[string]*Value{}, opset: opsetOf(file.Opsets, 0)}
	m := &Model{Name: file.Graph.Name, Producer: file.ProducerName, Opset: top.opset, Named: top.names,
		Metadata: map[string]string{}}
	m.Inputs, m.Outputs = b.graph(file.Graph, top)
	for _, entry := range file.Metadata {
		m.Metadata[entry.Key] = entry.Value
	}
	return m
}

func parse(data []byte, into proto.Message) error {
	new(census).count(data, into.ProtoReflect().Descriptor(), 0)
	return proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(data, into)
}

// readAll reads a file into one allocation, and refuses one that is too long before it reads it.
func readAll(r io.Reader) []byte {
	var size int64
	if file, ok := r.(fs.File); ok {
		size = fail.Must(file.Stat()).Size()
	}
	all := new(bytes.Buffer)
	if size < maxFileBytes {
		all = bytes.NewBuffer(pool.Aligned(int(size) + bytes.MinRead)[:0])
		size = fail.Must(all.ReadFrom(io.LimitReader(r, maxFileBytes)))
	}
	if size >= maxFileBytes {
		fail.With("it has %d bytes or more; a model of 2 GiB keeps its weights as external data", size)
	}
	return all.Bytes()
}

func isDefault(domain string) bool { return domain == "" || domain == "ai.onnx" }

func opsetOf(opsets []*onnxpb.Opset, otherwise int) int {
	if i := slices.IndexFunc(opsets, func(o *onnxpb.Opset) bool { return isDefault(o.GetDomain()) }); i >= 0 {
		return int(min(opsets[i].Version, math.MaxInt32))
	}
	return otherwise
}

// ReadTensor parses a file of one tensor.
func ReadTensor(r io.Reader) array.Array {
	var t onnxpb.Tensor
	if err := parse(readAll(r), &t); err != nil || t.Element == onnxpb.Element_UNDEFINED {
		fail.With("it is not an ONNX tensor, or is cut short")
	}
	return Decode(&t)
}

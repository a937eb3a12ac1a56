package weightfile

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
)

// maxMetadata leaves the rest of the header to the names and shapes of the arrays.
const maxMetadata = maxHeader / 10 * 9

// Write replaces the file at path in one step, so a crash leaves the old file or the new.
// The arrays are on the host.
func Write(path string, arrays map[string]array.Array, metadata map[string]string) error {
	if strings.HasSuffix(path, ".index.json") {
		return errors.New("that is the name of an index of shards, which are only read; save to a .safetensors file")
	}
	return Replace(path, func(w io.Writer) error { return Encode(w, arrays, metadata) })
}

// Encode writes the content of such a file.
func Encode(w io.Writer, arrays map[string]array.Array, metadata map[string]string) error {
	// With the widest elements first, each tensor is aligned.
	names := slices.SortedFunc(maps.Keys(arrays), func(a, b string) int {
		return cmp.Or(cmp.Compare(arrays[b].Dtype.Size(), arrays[a].Dtype.Size()), cmp.Compare(a, b))
	})
	header, err := encodeHeader(names, arrays, metadata)
	if err != nil {
		return err
	}
	if _, err := w.Write(append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...)); err != nil {
		return err
	}
	for _, name := range names {
		if _, err := w.Write(arrays[name].Buffer.Bytes()); err != nil {
			return err
		}
	}
	return nil
}

// encodeHeader returns JSON that is padded to a multiple of 8 bytes.
func encodeHeader(names []string, arrays map[string]array.Array, metadata map[string]string) ([]byte, error) {
	all := map[string]string{}
	maps.Copy(all, metadata)
	all["format"], all[versionKey] = "pt", version
	text, err := json.Marshal(all)
	if err != nil || len(text) > maxMetadata {
		return nil, errors.Join(err, fmt.Errorf("the attachments take %d bytes; the limit is %d", len(text), maxMetadata))
	}
	entries, offset := map[string]any{metadataKey: json.RawMessage(text)}, int64(0)
	for _, name := range names {
		a := arrays[name]
		tag, end := dtype.Info(dtype.Sized(a.Dtype)).Safetensors, offset+int64(a.Buffer.Size())
		switch {
		case name == metadataKey:
			return nil, fmt.Errorf("safetensors reserves the name %s", name)
		case tag == "":
			return nil, fail.Type.Errorf("%s has elements of type %v, which safetensors cannot hold", name, a.Dtype.Type)
		}
		entries[name] = Tensor{Type: tag, Shape: append([]int{}, a.Shape...), Offsets: []int64{offset, end}}
		offset = end
	}
	text, err = json.Marshal(entries)
	return append(text, bytes.Repeat([]byte(" "), -len(text)&7)...), err
}

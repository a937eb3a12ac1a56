package weightfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// index lists the shards of a model, as Hugging Face's model.safetensors.index.json does.
type index struct {
	Shards map[string]string `json:"weight_map"` // by tensor
}

func readIndex(path string) (index, error) {
	file, err := os.Open(path)
	if err != nil {
		return index{}, err
	}
	text, err := io.ReadAll(io.LimitReader(file, maxHeader+1))
	if err := errors.Join(err, file.Close()); err != nil {
		return index{}, err
	}
	if len(text) > maxHeader {
		return index{}, fmt.Errorf("not an index of shards: it has more than %d bytes", maxHeader)
	}
	var ix index
	if err := json.Unmarshal(text, &ix); err != nil {
		return index{}, fmt.Errorf("not an index of shards: %w", err)
	}
	if len(ix.Shards) == 0 {
		return index{}, errors.New("not an index of shards: it has no weight_map, or an empty one")
	}
	return ix, nil
}

// openIndex gives the tensors that an index lists, and the metadata of all their shards.
func openIndex(path string) (*File, error) {
	ix, err := readIndex(path)
	if err != nil {
		return nil, err
	}
	namesIn := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(ix.Shards)) {
		// Only the name is checked. Links are followed, since Hugging Face's cache is made of them.
		shard := ix.Shards[name]
		if !filepath.IsLocal(shard) {
			return nil, fmt.Errorf("the shard of %s is %q, which is not inside the index's folder", name, shard)
		}
		shard = filepath.Clean(shard)
		namesIn[shard] = append(namesIn[shard], name)
	}
	folder, _ := filepath.Split(path)
	f := &File{Metadata: map[string]string{}, Tensors: map[string]*Tensor{}}
	for _, shard := range slices.Sorted(maps.Keys(namesIn)) {
		if err := f.addShard(folder+shard, namesIn[shard]); err != nil {
			return nil, errors.Join(fmt.Errorf("shard %s: %w", shard, err), f.Close())
		}
	}
	return f, nil
}

func (f *File) addShard(path string, names []string) error {
	shard, err := openOne(path)
	if err != nil {
		return err
	}
	f.open = append(f.open, shard)
	for _, name := range names {
		if shard.Tensors[name] == nil {
			return fmt.Errorf("it lacks %s, which the index puts there", name)
		}
		f.Tensors[name] = shard.Tensors[name]
	}
	for key, value := range shard.Metadata {
		earlier, seen := f.Metadata[key]
		if !seen {
			f.Metadata[key] = value
		} else if earlier != value && strings.HasPrefix(key, OwnPrefix) {
			return fmt.Errorf("its %s differs from that of an earlier shard", key)
		}
	}
	return nil
}

package nn

import (
	"errors"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/option"
	"github.com/nn/nn/internal/weightfile"
)

// Save writes the parameters and attachments to a safetensors file, with PyTorch's names and
// layouts. Attachments and other metadata of a file that the model loaded are written again.
// It replaces the file in one step: a crash leaves the old one or the new one.
func (m *Model) Save(path string) (err error) {
	defer fail.Guard("save "+path, &err)
	arrays, metadata := m.core().Export()
	return weightfile.Write(path, arrays, metadata)
}

// LoadOption is a setting of [Model.Load].
type LoadOption func(*loading)

type loading weightfile.Matching

// Rename maps each name in the file to one of the model's, or to "" to pass over it.
func Rename(f func(name string) string) LoadOption { return func(l *loading) { l.Rename = f } }

// Partial loads the names that the file and the model share, and allows others in either.
// A shape that differs is still an error, and so is a file that shares no name.
func Partial() LoadOption { return func(l *loading) { l.Partial = true } }

// Load reads parameters from a safetensors file that [Model.Save] or PyTorch wrote, or from the shards
// that a file such as model.safetensors.index.json lists, and converts them to the model's type.
// If names or shapes differ, the error lists every one. After any error the model is unchanged.
func (m *Model) Load(path string, options ...LoadOption) (err error) {
	defer fail.Guard("load "+path, &err)
	core := m.core()
	var l loading
	for set := range option.Given(options) {
		set(&l)
	}
	f := fail.Must(weightfile.Open(path))
	defer func() { err = errors.Join(err, f.Close()) }()
	core.Change(core.Stage(f, weightfile.Matching(l)))
	return nil
}

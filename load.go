package nn

import (
	"errors"
	"slices"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/option"
	"github.com/nn/nn/internal/quantise"
	"github.com/nn/nn/internal/weightfile"
)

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
	if f.Metadata[quantise.MetadataKey] != "" {
		fail.With("it holds a quantised snapshot, which nn.LoadFrozen reads")
	}
	core.Change(core.Stage(f, weightfile.Matching(l)))
	return nil
}

// LoadOption is a setting of [Model.Load]. Those that change the file's tensors apply in order,
// each to the names that the one before has left. In their names, * stands for any text,
// and a name that no tensor has is an error.
type LoadOption func(*loading)

type loading weightfile.Matching

func editing(edits ...weightfile.Edit) LoadOption {
	return func(l *loading) { l.Edits = append(l.Edits, edits...) }
}

// Partial loads the names that the file and the model share, and allows others in either.
// A shape that differs is still an error, and so is a file that shares no name.
func Partial() LoadOption { return func(l *loading) { l.Partial = true } }

// Rename maps each name in the file to one of the model's, or to "" to pass over it.
func Rename(f func(name string) string) LoadOption { return editing(weightfile.Rename(f)) }

// Join concatenates the file's tensors parts along an axis, into one named whole.
// Each * stands for the same text in all the names.
func Join(axis int, whole string, parts ...string) LoadOption {
	return editing(weightfile.Join(axis, whole, slices.Clone(parts)))
}

// Split cuts the file's tensor whole into equal parts along an axis. A part named "" is passed over.
// Each * stands for the same text in all the names.
func Split(axis int, whole string, parts ...string) LoadOption {
	return editing(weightfile.Split(axis, whole, nil, slices.Clone(parts)))
}

// SplitLengths is [Split] with the length of each part.
func SplitLengths(axis int, whole string, lengths []int, parts ...string) LoadOption {
	return editing(weightfile.Split(axis, whole, append([]int{}, lengths...), slices.Clone(parts)))
}

// Transpose swaps the axes of the file's matrices of these names, once even if several names fit.
func Transpose(names ...string) LoadOption {
	return editing(weightfile.Permute(slices.Clone(names), []int{1, 0}))
}

// Permute reorders the axes of the file's tensors of a name: axis i of the result is their axis axes[i].
func Permute(name string, axes ...int) LoadOption {
	return editing(weightfile.Permute([]string{name}, slices.Clone(axes)))
}

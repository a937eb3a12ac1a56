package nn

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/option"
	"github.com/nn/nn/internal/weightfile"
)

// Save writes the parameters and attachments to a safetensors file, with PyTorch's names and
// layouts. It replaces the file in one step: a crash leaves the old one or the new one.
func (m *Model) Save(path string) (err error) {
	defer fail.Guard("save "+path, &err)
	m.requireMade()
	return weightfile.Write(path, m.exported(), m.encodeAttachments())
}

func (m *Model) exported() map[string]array.Array {
	m.exclusive.Lock()
	defer m.exclusive.Unlock()
	arrays := map[string]array.Array{}
	for _, p := range m.named {
		arrays[p.Name] = p.Param.export(p.Param.current())
	}
	return arrays
}

// LoadOption is a setting of [Model.Load].
type LoadOption func(*loading)

type loading struct {
	rename  func(string) string
	partial bool
}

// Rename maps each name in the file to one of the model's, or to "" to pass over it.
func Rename(f func(name string) string) LoadOption { return func(l *loading) { l.rename = f } }

// Partial loads the names that the file and the model share, and allows others in either.
// A shape that differs is still an error, and so is a file that shares no name.
func Partial() LoadOption { return func(l *loading) { l.partial = true } }

// Load reads parameters from a safetensors file that [Model.Save] or PyTorch wrote, converting
// F64, F32, F16 and BF16 to the model's type. If names or shapes differ, the error lists
// every one, and the model is unchanged.
func (m *Model) Load(path string, options ...LoadOption) (err error) {
	defer fail.Guard("load "+path, &err)
	m.requireMade()
	var l loading
	for set := range option.Given(options) {
		set(&l)
	}
	f := fail.Must(weightfile.Open(path))
	defer func() { err = errors.Join(err, f.Close()) }()
	m.load(f, l)
	return nil
}

func (m *Model) load(f *weightfile.File, l loading) {
	sources := fail.Must(m.match(f, l))
	values, stored := map[*Param]array.Array{}, map[*Param]array.Array{}
	for _, p := range m.named {
		if source, found := sources[p.Name]; found {
			a := fail.Must(f.Read(source))
			if tied, seen := stored[p.Param]; seen && !sameNumbers(tied, a) {
				fail.With("%s and %s are one parameter in the model, but differ in the file", m.names[p.Param], p.Name)
			}
			stored[p.Param], values[p.Param] = a, p.Param.imported(a)
		}
	}
	restoreAttachments := m.decodeAttachments(f)
	m.exclusive.Lock()
	defer m.exclusive.Unlock()
	for p, a := range values {
		p.assign(a)
	}
	restoreAttachments()
}

// sameNumbers compares the bits of two arrays from a file, in the type of the first.
func sameNumbers(a, b array.Array) bool {
	return bytes.Equal(a.Buffer.Bytes(), fail.Must(b.Convert(a.Dtype)).Buffer.Bytes())
}

// match returns the name in the file for each of the model's names that it has.
func (m *Model) match(f *weightfile.File, l loading) (map[string]string, error) {
	var problems []string
	wanted, sources := map[string]*Param{}, map[string]string{}
	for _, p := range m.named {
		wanted[p.Name] = p.Param
	}
	found := map[*Param]bool{}
	for _, source := range slices.Sorted(maps.Keys(f.Tensors)) {
		if strings.HasPrefix(source, ownPrefix) && wanted[source] == nil {
			continue
		}
		name := source
		if l.rename != nil {
			name = l.rename(source)
		}
		p := wanted[name]
		switch _, twice := sources[name]; {
		case p == nil && (name == "" || l.partial):
			continue
		case p == nil:
			problems = append(problems, fmt.Sprintf("extra: %s %v", name, f.Shape(source)))
			continue
		case twice:
			problems = append(problems, fmt.Sprintf("ambiguous: %s and %s are both renamed %s", sources[name], source, name))
		case !slices.Equal(f.Shape(source), p.shape):
			problems = append(problems, fmt.Sprintf("misshapen: %s is %v in the file, %v in the model", name, f.Shape(source), p.shape))
		}
		sources[name], found[p] = source, true
	}
	for _, p := range m.params {
		if !found[p] && (!l.partial || len(found) == 0) {
			problems = append(problems, fmt.Sprintf("missing: %s %v", m.names[p], p.shape))
		}
	}
	if len(problems) > 0 {
		return nil, errors.New("the file does not match the model:\n  " + strings.Join(problems, "\n  "))
	}
	return sources, nil
}

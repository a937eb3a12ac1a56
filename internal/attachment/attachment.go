// Package attachment keeps the values that a model stores beside its weights, as JSON in a file's metadata.
// Its functions panic as fail.Must does.
package attachment

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/weightfile"
)

const prefix = weightfile.OwnPrefix + "attachment."

// Set is a model's attachments. The zero value is empty, and goroutines may share one.
type Set struct {
	mu       sync.Mutex
	pointers map[string]any    // by name
	loaded   map[string]string // metadata from loaded files that no pointer took, for the next save
}

// Attach adds what v points to under a name.
func (s *Set) Attach(name string, v any) {
	checkPointer(v)
	fail.Must(json.Marshal(v))
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pointers == nil {
		s.pointers = map[string]any{}
	}
	s.pointers[name] = v
}

// CopyFrom gives an empty set the attachments that other has now. Both then point to the same values.
func (s *Set) CopyFrom(other *Set) {
	other.mu.Lock()
	defer other.mu.Unlock()
	s.pointers, s.loaded = maps.Clone(other.pointers), maps.Clone(other.loaded)
}

// Metadata returns a new map of what a file should hold.
func (s *Set) Metadata() map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	metadata := map[string]string{}
	maps.Copy(metadata, s.loaded)
	for name, v := range s.pointers {
		text, err := json.Marshal(v)
		if err != nil {
			fail.With("attachment %q: %w", name, err)
		}
		metadata[prefix+name] = string(text)
	}
	return metadata
}

// Stage does all that can fail in taking a file's metadata, and returns the step that changes the attachments.
// After a partial load the weights come from several files, so the metadata of earlier ones stays.
func (s *Set) Stage(metadata map[string]string, partial bool) (commit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var steps []func()
	loaded := map[string]string{}
	if partial {
		maps.Copy(loaded, s.loaded)
	}
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		name, isAttachment := strings.CutPrefix(key, prefix)
		switch {
		case isAttachment && s.pointers[name] != nil:
			steps = append(steps, stage(name, metadata[key], s.pointers[name]))
		case isAttachment || !strings.HasPrefix(key, weightfile.OwnPrefix):
			loaded[key] = metadata[key]
		}
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.loaded = loaded
		for _, step := range steps {
			step()
		}
	}
}

// Load reads one attachment of the file at path into what v points to.
func Load(path, name string, v any) {
	checkPointer(v)
	f := fail.Must(weightfile.Open(path))
	fail.Check(f.Close())
	text, found := f.Metadata[prefix+name]
	if !found {
		fail.With("the file has no attachment %q", name)
	}
	stage(name, text, v)()
}

func checkPointer(v any) {
	if array.IsNil(v) || reflect.TypeOf(v).Kind() != reflect.Pointer {
		fail.With("got a %T, want a pointer that is not nil", v)
	}
	_, isArray := v.(array.Value)
	t := reflect.TypeOf(v).Elem()
	hidden := t.Kind() == reflect.Struct && !slices.ContainsFunc(reflect.VisibleFields(t), reflect.StructField.IsExported)
	if isArray || hidden && !decodesItself(t) {
		fail.With("JSON does not hold a %T; use a slice, or a struct with exported fields", v)
	}
}

func stage(name, text string, v any) (commit func()) {
	dst := reflect.ValueOf(v).Elem()
	stored, err := decode([]byte(text), dst.Type())
	if err != nil {
		fail.With("attachment %q: %w", name, err)
	}
	var present reflect.Value // stays invalid if JSON cannot hold v now, as with a NaN
	if text, err := json.Marshal(v); err == nil {
		present, _ = decode(text, dst.Type())
	}
	return func() { update(dst, present, stored) }
}

func decode(text []byte, t reflect.Type) (reflect.Value, error) {
	v := reflect.New(t)
	if err := json.Unmarshal(text, v.Interface()); err != nil {
		return reflect.Value{}, err
	}
	return v.Elem(), nil
}

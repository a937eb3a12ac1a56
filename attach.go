package nn

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/weightfile"
)

const attachmentPrefix = "nn.attachment."

// Attach has [Model.Save] store what v points to, as JSON, and [Model.Load] replace it
// if the file has one of that name. It suits a vocabulary, or the model's sizes.
// A struct keeps only its exported fields.
func (m *Model) Attach(name string, v any) (err error) {
	defer fail.Guard("attach "+name, &err)
	m.requireMade()
	checkPointer(v)
	fail.Must(json.Marshal(v))
	if m.attachments == nil {
		m.attachments = map[string]any{}
	}
	m.attachments[name] = v
	return nil
}

// LoadAttachment reads one attachment of a saved model into what v points to. It needs no
// model, so it can supply the sizes that building one takes.
func LoadAttachment(path, name string, v any) (err error) {
	defer fail.Guard("load "+path, &err)
	checkPointer(v)
	f := fail.Must(weightfile.Open(path))
	defer func() { err = errors.Join(err, f.Close()) }()
	restore := decodeAttachment(f, name, v)
	if restore == nil {
		return fmt.Errorf("the file has no attachment %q", name)
	}
	restore()
	return nil
}

func checkPointer(v any) {
	if array.IsNil(v) || reflect.TypeOf(v).Kind() != reflect.Pointer {
		fail.With("got a %T, want a pointer that is not nil", v)
	}
	_, isArray := v.(Value)
	_, decodes := v.(json.Unmarshaler)
	_, decodesText := v.(encoding.TextUnmarshaler)
	t := reflect.TypeOf(v).Elem()
	hidden := t.Kind() == reflect.Struct && !slices.ContainsFunc(reflect.VisibleFields(t), reflect.StructField.IsExported)
	if isArray || hidden && !decodes && !decodesText {
		fail.With("JSON does not hold a %T, so loading would wipe it; use a slice, or a struct with exported fields", v)
	}
}

func (m *Model) encodeAttachments() map[string]string {
	metadata := map[string]string{}
	for name, v := range m.attachments {
		metadata[attachmentPrefix+name] = string(fail.Must(json.Marshal(v)))
	}
	return metadata
}

// decodeAttachments does all that can fail, and returns the step that changes the attachments.
func (m *Model) decodeAttachments(f *weightfile.File) func() {
	var steps []func()
	for name, v := range m.attachments {
		if restore := decodeAttachment(f, name, v); restore != nil {
			steps = append(steps, restore)
		}
	}
	return func() {
		for _, restore := range steps {
			restore()
		}
	}
}

func decodeAttachment(f *weightfile.File, name string, v any) func() {
	text, found := f.Metadata[attachmentPrefix+name]
	if !found {
		return nil
	}
	decoded := reflect.New(reflect.TypeOf(v).Elem())
	if err := json.Unmarshal([]byte(text), decoded.Interface()); err != nil {
		fail.With("attachment %q: %w", name, err)
	}
	return func() { reflect.ValueOf(v).Elem().Set(decoded.Elem()) }
}

package onehot

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"unicode/utf8"

	"github.com/nn/nn/internal/fail"
)

// savedVocabulary is a Vocabulary as JSON.
type savedVocabulary struct {
	Kind    string          `json:"kind"` // of the labels, so that runes do not load as ints
	Labels  json.RawMessage `json:"labels,omitempty"`
	Bytes   [][]byte        `json:"bytes,omitempty"`   // in place of strings that are not all UTF-8
	Default *int            `json:"default,omitempty"` // a class
}

// MarshalJSON implements json.Marshaler. It refuses labels that would not come back as
// they are, such as structs with unexported fields.
func (v Vocabulary[L]) MarshalJSON() (_ []byte, err error) {
	defer fail.Guard("vocabulary", &err)
	saved := savedVocabulary{Kind: reflect.TypeFor[L]().Kind().String()}
	if v.fallback > 0 {
		saved.Default = new(int(v.fallback - 1))
	}
	if words, ok := any(v.labels).([]string); ok && slices.ContainsFunc(words, func(w string) bool { return !utf8.ValidString(w) }) {
		for _, w := range words {
			saved.Bytes = append(saved.Bytes, []byte(w))
		}
	} else {
		saved.Labels = fail.Must(json.Marshal(v.labels))
	}
	if !reflect.DeepEqual(any(savedLabels[L](saved)), any(v.labels)) {
		return nil, fmt.Errorf("labels of type %v do not survive JSON; use strings, numbers or structs of exported ones", reflect.TypeFor[L]())
	}
	return json.Marshal(saved)
}

// UnmarshalJSON implements json.Unmarshaler. On an error it leaves v as it was.
func (v *Vocabulary[L]) UnmarshalJSON(text []byte) (err error) {
	defer fail.Guard("vocabulary", &err)
	v.requireMade()
	var saved savedVocabulary
	fail.Check(json.Unmarshal(text, &saved))
	if kind := reflect.TypeFor[L]().Kind().String(); saved.Kind != kind {
		return fmt.Errorf("the saved labels are of kind %q, want %q", saved.Kind, kind)
	}
	loaded := newVocabulary(savedLabels[L](saved))
	if saved.Default != nil {
		loaded = fail.Must(loaded.WithDefault(fail.Must(loaded.Label(*saved.Default))))
	}
	*v = *loaded
	return nil
}

func savedLabels[L comparable](saved savedVocabulary) (labels []L) {
	if saved.Labels != nil {
		fail.Check(json.Unmarshal(saved.Labels, &labels))
	} else if words, ok := any(&labels).(*[]string); ok {
		for _, b := range saved.Bytes {
			*words = append(*words, string(b))
		}
	}
	return labels
}

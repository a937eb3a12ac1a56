package onehot

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/nn/nn/internal/fail"
)

// Vocabulary numbers a list of labels: class i is label i. It is saved with a model by
// model.Attach("vocabulary", v), and the zero Vocabulary is ready for nn.LoadAttachment.
// Only loading changes it, so goroutines may share one.
type Vocabulary[L comparable] struct {
	labels  []L
	classes map[L]uint32
	// small has 1 + the class of each rune or int label below its length, and 0 elsewhere.
	small []uint32
	// fallback is 1 + the class of unknown labels, or 0 if they are an error.
	fallback uint32
}

// Vocabularies of the usual label types, under names that notebooks can use.
type (
	// Strings is a vocabulary of words, or of the names of classes.
	Strings = Vocabulary[string]
	// Runes is a vocabulary of characters. It encodes a string as its runes.
	Runes = Vocabulary[rune]
	// Ints is a vocabulary of numbers that need not run from 0.
	Ints = Vocabulary[int]
)

// NewVocabulary returns the vocabulary of labels, which are distinct, in their order.
func NewVocabulary[L comparable](labels []L) (_ *Vocabulary[L], err error) {
	defer fail.Guard("vocabulary", &err)
	return newVocabulary(slices.Clone(labels)), nil
}

// NewStrings is [NewVocabulary] for strings.
func NewStrings(labels []string) (*Strings, error) { return NewVocabulary(labels) }

// NewRunes is [NewVocabulary] for the runes of alphabet.
func NewRunes(alphabet string) (*Runes, error) { return NewVocabulary([]rune(alphabet)) }

// NewInts is [NewVocabulary] for ints.
func NewInts(labels []int) (*Ints, error) { return NewVocabulary(labels) }

// VocabularyOf returns the vocabulary of the distinct values in data, in ascending order.
func VocabularyOf[L cmp.Ordered](data []L) (*Vocabulary[L], error) {
	seen := map[L]bool{}
	for _, label := range data {
		if !seen[label] {
			seen[label] = true
		}
	}
	return NewVocabulary(slices.Sorted(maps.Keys(seen)))
}

// StringsOf is [VocabularyOf] for strings.
func StringsOf(words []string) (*Strings, error) { return VocabularyOf(words) }

// IntsOf is [VocabularyOf] for ints.
func IntsOf(data []int) (*Ints, error) { return VocabularyOf(data) }

// RunesOf is [VocabularyOf] for the runes of text. Invalid UTF-8 counts as U+FFFD.
func RunesOf(text string) (*Runes, error) {
	var seen []bool
	var runes []rune
	for _, r := range text {
		if int(r) >= len(seen) {
			seen = append(seen, make([]bool, int(r)+1-len(seen))...)
		}
		if !seen[r] {
			seen[r], runes = true, append(runes, r)
		}
	}
	return VocabularyOf(runes)
}

func newVocabulary[L comparable](labels []L) *Vocabulary[L] {
	if len(labels) == 0 {
		fail.With("there are no labels")
	}
	v := &Vocabulary[L]{labels: labels, classes: make(map[L]uint32, len(labels))}
	for class, label := range labels {
		if !isComparable(label) {
			fail.With("label %d is a %T, which cannot be compared", class, label)
		}
		if first, repeated := v.classes[label]; repeated {
			fail.With("label %s is listed twice, at %d and %d", quote(label), first, class)
		}
		v.classes[label] = uint32(class)
		if _, found := v.classes[label]; !found {
			fail.With("label %d is %v, which is not equal to itself", class, label)
		}
	}
	switch labels := any(labels).(type) {
	case []rune:
		v.small = smallTable(labels)
	case []int:
		v.small = smallTable(labels)
	case []byte:
		v.small = smallTable(labels)
	}
	return v
}

func (v *Vocabulary[L]) requireMade() { fail.UnlessMade(v != nil, "onehot.NewVocabulary or the like") }

func isComparable(label any) bool { return label == nil || reflect.ValueOf(label).Comparable() }

// quote shows a label as it would be written in Go.
func quote(label any) string {
	switch label := label.(type) {
	case string:
		return fmt.Sprintf("%q", label)
	case rune:
		return fmt.Sprintf("%q (%d)", label, label)
	}
	return fmt.Sprint(label)
}

// WithDefault returns a vocabulary that encodes unknown labels as label, which v must have.
func (v *Vocabulary[L]) WithDefault(label L) (_ *Vocabulary[L], err error) {
	defer fail.Recover(&err)
	v.requireMade()
	strict := *v
	strict.fallback = 0
	class, err := strict.Class(label)
	if err != nil {
		return nil, fmt.Errorf("the default must be one of the labels: %w", err)
	}
	strict.fallback = uint32(class) + 1
	return &strict, nil
}

// Len returns the number of labels, which is the number of classes.
func (v *Vocabulary[L]) Len() int { return len(v.labels) }

// Labels returns a copy of the labels, in the order of their classes.
func (v *Vocabulary[L]) Labels() []L { return slices.Clone(v.labels) }

// Label returns the label of a class.
func (v *Vocabulary[L]) Label(class int) (label L, err error) {
	defer fail.Recover(&err)
	v.requireMade()
	if class < 0 || class >= len(v.labels) {
		return label, fail.Index.Errorf("class %d is out of range [0, %d)", class, len(v.labels))
	}
	return v.labels[class], nil
}

// Class returns the class of a label, or that of the default if it is unknown.
func (v *Vocabulary[L]) Class(label L) (_ int, err error) {
	defer fail.Recover(&err)
	v.requireMade()
	class, known := v.find(label)
	if !known {
		return 0, fmt.Errorf("label %s is not among the %d labels", quote(label), len(v.labels))
	}
	return int(class), nil
}

func (v *Vocabulary[L]) find(label L) (class uint32, known bool) {
	if class, found := v.classes[label]; found {
		return class, true
	}
	return v.fallback - 1, v.fallback > 0
}

// Decode returns the best label of each row of scores [..., labels], or of a one-hot array,
// as [Cold] picks it, in row-major order. From a GPU it downloads only the classes.
func (v *Vocabulary[L]) Decode(scores Value) (_ []L, err error) {
	defer fail.Guard("decode", &err)
	v.requireMade()
	classes := coldLabels(scores, len(v.labels))
	labels := make([]L, len(classes))
	for i, class := range classes {
		labels[i] = v.labels[class]
	}
	return labels, nil
}

// String gives the number and type of the labels.
func (v *Vocabulary[L]) String() string {
	return fmt.Sprintf("vocabulary of %d labels of type %v", len(v.labels), reflect.TypeFor[L]())
}

package onehot

import (
	"fmt"
	"reflect"
	"slices"
	"unicode/utf8"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
)

// Encode returns the one-hot array [..., labels] of data [...]: one label, a slice of them
// nested to any rank, or a host tensor of them. For rune labels, a string is a row of runes.
// An unknown label is an error that names it, unless the vocabulary has a default.
func (v *Vocabulary[L]) Encode(data any, options ...Option) (_ *Array, err error) {
	defer fail.Guard("encode", &err)
	v.requireMade()
	return v.encode(data, reflect.TypeFor[L](), options), nil
}

// encode takes the type of the labels in data, which L may be an interface around.
func (v *Vocabulary[L]) encode(data any, labelType reflect.Type, options []Option) *Array {
	e := encoder[L]{Vocabulary: v, labelType: labelType}
	walk := nested{row: e.row, want: fmt.Sprint("labels of type ", labelType)}
	var shape []int
	if t, ok := data.(Value); ok {
		a := stored(t)
		if a.Classes > 0 || !a.Backend.OnHost {
			fail.Type.With("the data is %v on %s, want labels on the host; for class numbers use FromIndices", a.Spec, a.Backend.Name)
		}
		walk.shapeOf(a.Slice())
		shape = a.Shape
	} else {
		shape = walk.shapeOf(data)
	}
	spec, a := specFor(shape, len(v.labels), options), array.FromSlice(e.flat, shape...)
	if spec.Dtype != a.Dtype {
		a = fail.Must(a.Convert(spec.Dtype))
	}
	a.Classes = spec.Classes
	return wrap(a)
}

// encoder collects the classes of labels.
type encoder[L comparable] struct {
	*Vocabulary[L]
	labelType reflect.Type
	flat      []uint32
}

// row is nested.row.
func (e *encoder[L]) row(v reflect.Value) int {
	if v.Type() == e.labelType || v.Type().AssignableTo(e.labelType) && v.Comparable() {
		e.flat = append(e.flat, e.classOf(v.Interface().(L)))
		return single
	}
	before := len(e.flat)
	if labels, ok := v.Interface().([]L); ok && reflect.TypeFor[L]().Kind() != reflect.Interface {
		e.addAll(labels)
	} else if runes, ok := any(e).(*encoder[rune]); ok && v.Kind() == reflect.String {
		addText(runes, v.String())
	} else {
		return deeper
	}
	return len(e.flat) - before
}

// classOf returns the class of the next label.
func (e *encoder[L]) classOf(label L) uint32 {
	class, known := e.find(label)
	if !known {
		fail.With("label %s at position %d is not among the %d labels, and there is no default", quote(label), len(e.flat), len(e.labels))
	}
	return class
}

func (e *encoder[L]) addAll(labels []L) {
	e.flat = grown(e.flat, len(labels))
	switch small := any(e).(type) {
	case *encoder[rune]:
		addSmall(small, any(labels).([]rune))
	case *encoder[int]:
		addSmall(small, any(labels).([]int))
	case *encoder[byte]:
		addSmall(small, any(labels).([]byte))
	default:
		for _, label := range labels {
			e.flat = append(e.flat, e.classOf(label))
		}
	}
}

// smallLabel is the label types that a table can look up, several times faster than a map.
type smallLabel interface{ rune | int | byte }

// smallLimit covers Unicode's basic plane in 256 kB.
const smallLimit = 1 << 16

func smallTable[L smallLabel](labels []L) []uint32 {
	table := make([]uint32, min(max(int(slices.Max(labels)), 0), smallLimit-1)+1)
	for class, label := range labels {
		if uint(label) < uint(len(table)) {
			table[label] = uint32(class) + 1
		}
	}
	return table
}

func addSmall[L smallLabel](e *encoder[L], labels []L) {
	flat, table := e.flat, e.small
	for _, label := range labels {
		if uint(label) < uint(len(table)) && table[label] > 0 {
			flat = append(flat, table[label]-1)
		} else {
			e.flat = flat
			flat = append(flat, e.classOf(label))
		}
	}
	e.flat = flat
}

// addText decodes a little at a time, so that a long text is never held as runes.
func addText(e *encoder[rune], text string) {
	e.flat = grown(e.flat, utf8.RuneCountInString(text))
	runes := make([]rune, 0, 256)
	for _, r := range text {
		if runes = append(runes, r); len(runes) == cap(runes) {
			addSmall(e, runes)
			runes = runes[:0]
		}
	}
	addSmall(e, runes)
}

// FromLabels encodes data, as [Vocabulary.Encode] does, with a vocabulary for this one call.
// labels is a slice of any comparable type, or a string of runes.
func FromLabels(data, labels any, options ...Option) (_ *Array, err error) {
	defer fail.Guard("encode", &err)
	return fromLabels(data, labelList(labels), nil, options), nil
}

// FromLabelsOr is [FromLabels], but encodes unknown labels as fallback, which is one of labels.
func FromLabelsOr(data, labels, fallback any, options ...Option) (_ *Array, err error) {
	defer fail.Guard("encode", &err)
	return fromLabels(data, labelList(labels), &fallback, options), nil
}

// ColdLabels returns the best label of each row of scores, as [Vocabulary.Decode] does.
// labels is as in [FromLabels], and the result is a slice of its element type.
func ColdLabels(scores Value, labels any) (_ any, err error) {
	defer fail.Guard("decode", &err)
	list := labelList(labels)
	classes := coldLabels(scores, list.Len())
	best := reflect.MakeSlice(reflect.SliceOf(list.Type().Elem()), len(classes), len(classes))
	for i, class := range classes {
		best.Index(i).Set(list.Index(class))
	}
	return best.Interface(), nil
}

func labelList(labels any) reflect.Value {
	if alphabet, ok := labels.(string); ok {
		labels = []rune(alphabet)
	}
	list := reflect.ValueOf(labels)
	if !isList(list) {
		fail.Type.With("the labels are a %T, want a slice", labels)
	}
	return list
}

func fromLabels(data any, list reflect.Value, fallback *any, options []Option) *Array {
	labelType := list.Type().Elem()
	switch labels := list.Interface().(type) {
	case []string:
		return withFallback(labels, fallback).encode(data, labelType, options)
	case []rune:
		return withFallback(labels, fallback).encode(data, labelType, options)
	case []int:
		return withFallback(labels, fallback).encode(data, labelType, options)
	}
	boxed := make([]any, list.Len())
	for i := range boxed {
		boxed[i] = list.Index(i).Interface()
	}
	return withFallback(boxed, fallback).encode(data, labelType, options)
}

func withFallback[L comparable](labels []L, fallback *any) *Vocabulary[L] {
	v := newVocabulary(labels)
	if fallback == nil {
		return v
	}
	label, ok := (*fallback).(L)
	if !ok || !isComparable(label) {
		fail.Type.With("the default is a %T, want one of the labels, which are of type %T", *fallback, labels[0])
	}
	return fail.Must(v.WithDefault(label))
}

package attachment

import (
	"bytes"
	"encoding"
	"encoding/json"
	"reflect"
)

// update gives dst the JSON of stored, and keeps what JSON does not hold, such as unexported fields.
// present is dst after a trip through JSON, or invalid. Parts where it equals stored are left alone.
// Maps, slices and pointers that differ are replaced by new ones, as others may share the old.
func update(dst, present, stored reflect.Value) {
	if same(present, stored) {
		return
	}
	switch dst.Kind() {
	case reflect.Struct:
		updateFields(dst, present, stored)
		if dst.CanSet() && decodesItself(dst.Type()) && !decodeInPlace(dst, stored) {
			dst.Set(stored)
		}
	case reflect.Array:
		for i := range dst.Len() {
			update(dst.Index(i), part(present, reflect.Value.Index, i), stored.Index(i))
		}
	case reflect.Pointer:
		if !dst.IsNil() && !stored.IsNil() {
			updated := reflect.New(dst.Type().Elem())
			updated.Elem().Set(dst.Elem())
			update(updated.Elem(), reflect.Indirect(present), stored.Elem())
			stored = updated
		}
		dst.Set(stored)
	default:
		if present.IsValid() && !decodesItself(dst.Type()) {
			keepSameElements(dst, present, stored)
		}
		dst.Set(stored)
	}
}

func same(present, stored reflect.Value) bool {
	return present.IsValid() && present.CanInterface() && reflect.DeepEqual(present.Interface(), stored.Interface())
}

func part(v reflect.Value, at func(reflect.Value, int) reflect.Value, i int) reflect.Value {
	if !v.IsValid() {
		return v
	}
	return at(v, i)
}

func updateFields(dst, present, stored reflect.Value) {
	for i := range dst.NumField() {
		field := dst.Type().Field(i)
		visible := field.IsExported() || field.Anonymous && field.Type.Kind() == reflect.Struct
		if visible && field.Tag.Get("json") != "-" {
			update(dst.Field(i), part(present, reflect.Value.Field, i), stored.Field(i))
		}
	}
}

// keepSameElements puts in stored those elements of a slice or map dst that loading does not change.
func keepSameElements(dst, present, stored reflect.Value) {
	switch dst.Kind() {
	case reflect.Slice:
		for i := range min(dst.Len(), present.Len(), stored.Len()) {
			if same(present.Index(i), stored.Index(i)) {
				stored.Index(i).Set(dst.Index(i))
			}
		}
	case reflect.Map:
		for key, element := range dst.Seq2() {
			if loaded := stored.MapIndex(key); loaded.IsValid() && same(present.MapIndex(key), loaded) {
				stored.SetMapIndex(key, element)
			}
		}
	}
}

func decodesItself(t reflect.Type) bool {
	p := reflect.PointerTo(t)
	return p.Implements(reflect.TypeFor[json.Unmarshaler]()) || p.Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

// decodeInPlace leaves it to a type's own method which of its unexported fields to replace.
// It reports false if the method merged old and new.
func decodeInPlace(dst, stored reflect.Value) bool {
	want, err := json.Marshal(stored.Addr().Interface())
	if err != nil || json.Unmarshal(want, dst.Addr().Interface()) != nil {
		return false
	}
	got, err := json.Marshal(dst.Addr().Interface())
	return err == nil && bytes.Equal(got, want)
}

// Package option applies the options that users pass in.
package option

import (
	"iter"
	"reflect"
)

// Given yields the options that are not nil, so that a variable can stand for an option that may be absent.
func Given[O any](options []O) iter.Seq[O] {
	return func(yield func(O) bool) {
		for _, o := range options {
			v := reflect.ValueOf(o)
			if absent := !v.IsValid() || v.Kind() == reflect.Func && v.IsNil(); !absent && !yield(o) {
				return
			}
		}
	}
}

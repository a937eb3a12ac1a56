package kernel

import (
	"sync"
	"unsafe"
)

// Memo marks a buffer whose elements never change, and holds forms that kernels derive from
// them, such as packed weights. It lives as long as the buffer does.
type Memo struct{ forms sync.Map }

type memoKey[K comparable] struct {
	host        unsafe.Pointer
	offset, len int
	form        K
}

// Derived returns the form of b, which has a Memo, that key names. It calls derive the first
// time, perhaps on several goroutines, and all get one result. key must not depend on the
// batch size, or forms would pile up.
func Derived[K comparable, V any](b Buffer, key K, derive func() V) V {
	at := memoKey[K]{b.Host, b.Offset, b.Len, key}
	form, found := b.Memo.forms.Load(at)
	if !found {
		form, _ = b.Memo.forms.LoadOrStore(at, derive())
	}
	return form.(V)
}

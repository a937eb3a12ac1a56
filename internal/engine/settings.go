package engine

import (
	"reflect"
	"sync"
	"sync/atomic"
	"unsafe"
)

// settings notices edits to a model's layers, so that no plan outlives what it was built from.
// It watches each layer's exported fields, the lists of layers among them, and Frozen on statistics.
type settings struct{ seen atomic.Pointer[[]watched] }

// watched is some memory, and a copy from when the plans were current.
type watched struct {
	live, copy unsafe.Pointer // the copy keeps what it points to alive, so no address is used again
	bytes      int
}

func (s *settings) edited() bool {
	for _, w := range *s.seen.Load() {
		if unsafe.String((*byte)(w.live), w.bytes) != unsafe.String((*byte)(w.copy), w.bytes) {
			return true
		}
	}
	return false
}

func (s *settings) record(m *Model) {
	r := recorder{visited: map[visit]bool{}}
	r.descend(reflect.ValueOf(m.root))
	for _, p := range m.params {
		if p.Statistic && m.snapshot == nil {
			r.watch(reflect.ValueOf(p.Frozen).Elem())
		}
	}
	s.seen.Store(&r.all)
}

// followSettings drops the plans if a layer has been edited.
func (m *Model) followSettings() {
	if !m.settings.edited() {
		return
	}
	defer m.lockTracing().Unlock() // a layer may write to its own fields in Forward
	if m.settings.edited() {
		m.plans.clear()
		m.settings.record(m)
	}
}

type recorder struct {
	all     []watched
	visited map[visit]bool
}

type visit struct {
	at unsafe.Pointer
	as reflect.Type
}

func (r *recorder) watch(v reflect.Value) {
	if size := v.Type().Size(); size > 0 {
		live, saved := v.Addr().UnsafePointer(), reflect.New(v.Type())
		saved.Elem().Set(reflect.NewAt(v.Type(), live).Elem()) // v may be behind an unexported field
		r.all = append(r.all, watched{live, saved.UnsafePointer(), int(size)})
	}
}

// descend finds the layers in v.
func (r *recorder) descend(v reflect.Value) {
	switch v.Kind() {
	case reflect.Interface:
		r.descend(v.Elem())
	case reflect.Pointer:
		if at := (visit{v.UnsafePointer(), v.Type()}); !v.IsNil() && isLayer(v.Type()) && !r.visited[at] {
			r.visited[at] = true
			r.descend(v.Elem())
		}
	case reflect.Slice, reflect.Array:
		if isLayer(v.Type().Elem()) {
			r.elements(v)
		}
	case reflect.Struct:
		if isLayer(v.Type()) {
			r.fields(v)
		}
	default:
	}
}

func (r *recorder) elements(list reflect.Value) {
	for i := range list.Len() {
		e := list.Index(i)
		if e.CanAddr() && e.Kind() != reflect.Struct {
			r.watch(e)
		}
		r.descend(e)
	}
}

func (r *recorder) fields(layer reflect.Value) {
	for field, v := range layer.Fields() {
		if field.IsExported() && v.CanAddr() && v.Kind() != reflect.Struct { // a struct may be a lock or a State
			r.watch(v)
		}
		r.descend(v)
	}
}

var layerTypes sync.Map // whether each reflect.Type is a layer

// isLayer reports whether t, or a pointer to it, has a Params method.
func isLayer(t reflect.Type) bool {
	is, known := layerTypes.Load(t)
	if !known {
		_, direct := t.MethodByName("Params")
		_, byPointer := reflect.PointerTo(t).MethodByName("Params")
		is = (direct || byPointer) && !isModel(t)
		layerTypes.Store(t, is)
	}
	return is.(bool)
}

func isModel(t reflect.Type) bool { return t.ConvertibleTo(reflect.TypeFor[*Model]()) }

package engine

import (
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"
)

// settings notices edits to a model's layers, so that no plan outlives what it was built from.
// It watches each layer's exported fields, the lists and structs among them, its other floats and bools, and Frozen on
// statistics. Other unexported fields may be counters that runs write to, and are left to recheck.
type settings struct {
	seen atomic.Pointer[[]watched]
	// scratch is the fields that layers write while a graph is built, such as a count of calls. They
	// are not watched, or models over the same layers would drop each other's plans. Guarded by tracing.
	scratch map[unsafe.Pointer]bool
}

// watched is some memory, and a copy from when the plans were current.
type watched struct {
	live, copy unsafe.Pointer // the copy keeps what it points to alive, so no address is used again
	bytes      int
}

func (w watched) changed() bool {
	return unsafe.String((*byte)(w.live), w.bytes) != unsafe.String((*byte)(w.copy), w.bytes)
}

func (s *settings) edited() bool { return slices.ContainsFunc(*s.seen.Load(), watched.changed) }

// noteScratch follows the building of a graph.
func (s *settings) noteScratch(m *Model) {
	if !s.edited() {
		return
	}
	for _, w := range *s.seen.Load() {
		if w.changed() {
			s.scratch[w.live] = true
		}
	}
	s.record(m)
}

func (s *settings) record(m *Model) {
	if s.scratch == nil {
		s.scratch = map[unsafe.Pointer]bool{}
	}
	r := recorder{visited: map[visit]bool{}}
	r.descend(reflect.ValueOf(m.root))
	for _, p := range m.params {
		if p.Statistic && m.snapshot == nil {
			r.watch(reflect.ValueOf(p.Frozen).Elem())
		}
	}
	s.seen.Store(new(slices.DeleteFunc(r.all, func(w watched) bool { return s.scratch[w.live] })))
}

// followSettings drops the plans if a layer has been edited.
func (m *Model) followSettings() {
	if m.settings.edited() {
		defer m.lockTracing().Unlock()
		m.dropStalePlans()
	}
}

func (m *Model) dropStalePlans() {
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
		if v.CanAddr() && (field.IsExported() || v.CanFloat() || v.Kind() == reflect.Bool) {
			r.setting(v)
		}
		r.descend(v)
	}
}

// maxListBytes bounds a list of numbers that every run compares.
const maxListBytes = 4 << 10

// setting watches an exported field. Of a struct, which may be a lock or a State, it watches only the exported part.
func (r *recorder) setting(v reflect.Value) {
	if v.Kind() == reflect.Struct {
		for field, inner := range v.Fields() {
			if field.IsExported() && !isLayer(v.Type()) {
				r.setting(inner)
			}
		}
		return
	}
	r.watch(v)
	if v.Kind() == reflect.Pointer && v.Elem().CanFloat() {
		r.watch(v.Elem())
	}
	if v.Kind() == reflect.Slice && v.Type().Elem().Kind() <= reflect.Complex128 {
		if bytes := v.Len() * int(v.Type().Elem().Size()); bytes > 0 && bytes <= maxListBytes {
			live := v.UnsafePointer()
			r.all = append(r.all, watched{live, unsafe.Pointer(&slices.Clone(unsafe.Slice((*byte)(live), bytes))[0]), bytes})
		}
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

package engine

import (
	"fmt"
	"reflect"
	"unsafe"
)

// WhyUnlisted explains a parameter that a layer uses, but that was not among the model's when it was made.
// listedNow is its name in what Params returns now, or "".
func (m *Model) WhyUnlisted(face any, p *Param, listedNow string) string {
	const consequence = "so it would be neither trained nor saved"
	what := fmt.Sprintf("a parameter of shape %v is not listed by Params", p.Shape)
	if listedNow != "" {
		return fmt.Sprintf("parameter %s of shape %v was not listed by Params when the model was made, %s: "+
			"a layer was added or swapped after nn.NewModel; make a new model over the edited layers, which keeps the other weights",
			listedNow, p.Shape, consequence)
	}
	f := finder{target: reflect.ValueOf(face).UnsafePointer(), visited: map[unsafe.Pointer]bool{}}
	switch obstacle, found := f.search(reflect.ValueOf(m.root), Describe(m.root), 0); {
	case found && obstacle != "":
		return fmt.Sprintf("%s, %s: it is in %s; list it in Params, with nn.Prefixed", what, consequence, obstacle)
	case found:
		return fmt.Sprintf("%s, %s: a layer holds it, but its Params method leaves it out", what, consequence)
	case p.value.Backend != nil:
		return fmt.Sprintf("%s: it belongs to another model; make one model over the layers of both, "+
			"and freeze those that must not train", what)
	}
	return fmt.Sprintf("%s, %s: no layer of the model holds it; make layers once, not inside Forward, "+
		"and keep them in exported fields", what, consequence)
}

// finder looks for a parameter in the fields of a network.
type finder struct {
	target  unsafe.Pointer
	visited map[unsafe.Pointer]bool
}

// search also returns the outermost place on the way that nn.ParamsOf does not look into.
func (f finder) search(v reflect.Value, name string, depth int) (obstacle string, found bool) {
	const deepest = 1 << 12
	if depth > deepest {
		return "", false
	}
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() || f.visited[v.UnsafePointer()] || isModel(v.Type()) {
			return "", false
		}
		if v.UnsafePointer() == f.target {
			return "", true
		}
		f.visited[v.UnsafePointer()] = true
		return f.search(v.Elem(), name, depth+1)
	case reflect.Interface:
		return f.search(v.Elem(), name, depth+1)
	case reflect.Slice, reflect.Array:
		for i := 0; i < v.Len() && !found && v.Type().Elem().Kind() > reflect.Complex128; i++ {
			obstacle, found = f.search(v.Index(i), name, depth+1)
		}
	case reflect.Map:
		for _, element := range v.Seq2() {
			if _, found := f.search(element, name, depth+1); found {
				return "the map " + name + ", which has no order, so that nn.ParamsOf passes over it", true
			}
		}
	case reflect.Struct:
		return f.searchFields(v, name, depth)
	default:
	}
	return obstacle, found
}

func (f finder) searchFields(v reflect.Value, name string, depth int) (obstacle string, found bool) {
	for field, value := range v.Fields() {
		obstacle, found := f.search(value, field.Name, depth+1)
		switch {
		case !found:
			continue
		case !isLayer(v.Type()):
			return name + ", a struct without a Params method, which nn.ParamsOf passes over", true
		case field.Tag.Get("nn") == "-":
			return "the field " + field.Name + ", which is tagged nn:\"-\"", true
		case !field.IsExported() && value.Kind() != reflect.Map:
			return "the unexported field " + field.Name + ", which nn.ParamsOf cannot see", true
		}
		return obstacle, true
	}
	return "", false
}

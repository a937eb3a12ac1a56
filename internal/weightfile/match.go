package weightfile

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

// Slot is one name of a model's parameter, and the array that it takes. A tied parameter has several.
type Slot[P comparable] struct {
	Name  string
	Param P
	Shape []int
	Dtype kernel.Dtype
}

// Matching is how names in a file find slots. The zero value wants the same names in both.
type Matching struct {
	Edits   []Edit // applied in order
	Partial bool   // allows extra and missing names
}

// Stage reads the values of the parameters that the file has, as host arrays that fit their slots.
// It panics as fail.Must does.
func Stage[P comparable](f *File, slots []Slot[P], how Matching) map[P]array.Array {
	sources := Match(f, slots, how)
	values, firstName := map[P]array.Array{}, map[P]string{}
	for _, slot := range slots {
		source, found := sources[slot.Name]
		if !found {
			continue
		}
		a := source.read()
		a.Shape = slot.Shape
		if first, tied := firstName[slot.Param]; !tied {
			values[slot.Param], firstName[slot.Param] = converted(source.origin, a, slot.Dtype), slot.Name
		} else if !sameNumbers(sources[first].read(), a) {
			fail.With("%s and %s are one parameter in the model, but differ in the file", first, slot.Name)
		}
	}
	return values
}

// sameNumbers compares the bits of two arrays from a file, in the type of the first unless that would truncate.
func sameNumbers(a, b array.Array) bool {
	if !dtype.IsFloat(a.Dtype) {
		a, b = b, a
	}
	if a.Dtype != b.Dtype {
		b = fail.Must(b.Convert(a.Dtype))
	}
	return bytes.Equal(a.Buffer.Bytes(), b.Buffer.Bytes())
}

// converted rounds to a float type and truncates to an integer type, but refuses to lose more.
func converted(name string, a array.Array, dt kernel.Dtype) array.Array {
	if a.Dtype == dt {
		return a
	}
	to := dtype.Info(dt).Kind
	if dtype.Info(a.Dtype).Kind == dtype.Complex && to != dtype.Complex {
		fail.Type.With("%s is complex in the file, but %v in the model", name, dt.Type)
	}
	result := fail.Must(a.Convert(dt))
	if to&dtype.Integer != 0 {
		got := fail.Must(result.Floats())
		for i, want := range fail.Must(a.Floats()) {
			if got[i] != math.Trunc(want) {
				fail.Type.With("%s holds %v, which the model's %v cannot", name, want, dt.Type)
			}
		}
	}
	return result
}

// entries returns the file's tensors after the edits. It leaves out those of a checkpoint's own, unless wanted.
func (f *File) entries(edits []Edit, wanted func(name string) bool) (entries []Entry) {
	for _, name := range slices.Sorted(maps.Keys(f.Tensors)) {
		if wanted(name) || !strings.HasPrefix(name, OwnPrefix) {
			read := func() array.Array { return fail.Must(f.Read(name)) }
			entries = append(entries, Entry{name, name, f.Tensors[name].Shape, read})
		}
	}
	for _, edit := range edits {
		entries = edit(entries)
	}
	return entries
}

// Match returns the tensor of the file for each slot that it has, or fails with a list of every difference.
func Match[P comparable](f *File, slots []Slot[P], how Matching) map[string]Entry {
	var problems []string
	problem := func(format string, args ...any) { problems = append(problems, fmt.Sprintf(format, args...)) }
	report := fail.With
	wanted, sources, found := map[string]Slot[P]{}, map[string]Entry{}, map[P]bool{}
	for _, slot := range slots {
		wanted[slot.Name] = slot
	}
	for _, source := range f.entries(how.Edits, func(name string) bool { return wanted[name].Name != "" }) {
		name, shape := source.Name, source.shape
		slot, isWanted := wanted[name]
		switch _, twice := sources[name]; {
		case !isWanted && (name == "" || how.Partial):
			continue
		case !isWanted:
			problem("extra: %s %v", name, shape)
			continue
		case twice:
			problem("ambiguous: %s and %s are both renamed %s", sources[name].origin, source.origin, name)
		case !fits(shape, slot.Shape):
			problem("misshapen: %s is %v in the file, %v in the model", name, shape, slot.Shape)
			report = fail.Shape.With
		}
		sources[name], found[slot.Param] = source, true
	}
	sharesNone := len(found) == 0
	for _, slot := range slots {
		if !found[slot.Param] && (sharesNone || !how.Partial && !isOptional(slot.Name)) {
			problem("missing: %s %v", slot.Name, slot.Shape)
			found[slot.Param] = true // a tied one is listed once
		}
	}
	if len(problems) > 0 {
		report("the file does not match the model:\n  %s", strings.Join(problems, "\n  "))
	}
	return sources
}

// fits takes [1] for a scalar, as PyTorch does.
func fits(stored, wanted []int) bool {
	return slices.Equal(stored, wanted) || len(wanted) == 0 && slices.Equal(stored, []int{1})
}

// isOptional is true of a batch norm's counter, which PyTorch also does without.
func isOptional(name string) bool { return strings.HasSuffix("."+name, ".num_batches_tracked") }

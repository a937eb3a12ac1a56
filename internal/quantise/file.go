package quantise

import (
	"encoding/json"
	"maps"
	"math"
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/weightfile"
)

// In a file, a quantised parameter is two tensors in PyTorch's layout, whose product it is: NAME.int8, and NAME.scale,
// which is as long as one of its axes and 1 along the others.
const (
	valuesSuffix = ".int8"
	scaleSuffix  = ".scale"
	// MetadataKey marks the file of a quantised model. Its value is a header.
	MetadataKey = weightfile.OwnPrefix + "int8"
	// bfloat16Key marks the file of a snapshot in bfloat16, whose tensors are plain ones of that type.
	bfloat16Key = weightfile.OwnPrefix + "bfloat16"
)

type header struct {
	Ranges   map[string]kernel.Range `json:"ranges"`
	Balances map[string]balance      `json:"balances,omitempty"`
	// Unused lists the parameters that no plan had read, and so are not yet rounded as a product wants them.
	Unused []string `json:"unused,omitempty"`
}

func (h header) check() {
	check := func(name string, r kernel.Range) {
		if !(r.Scale >= kernel.RangeOf(0, 0).Scale) || r.Zero != float32(uint8(r.Zero)) {
			fail.With("the range of %q has scale %v and zero %v, want a positive scale and a zero from 0 to 255", name, r.Scale, r.Zero)
		}
	}
	for name, r := range h.Ranges {
		check(name, r)
	}
	for name, b := range h.Balances {
		if check(name, b.Range); slices.Contains(b.Factors, 0) {
			fail.With("a factor of %q is 0, want 1 to 255", name)
		}
	}
}

// flipped converts between the layout of a parameter in memory and PyTorch's.
func flipped(p *engine.Param, a array.Array) array.Array {
	if p.Transposed {
		return fail.Must(a.Transpose())
	}
	return a
}

// Export returns the content of a frozen model's file.
func Export(m *engine.Model) (arrays map[string]array.Array, metadata map[string]string) {
	arrays, metadata = map[string]array.Array{}, m.Attachments().Metadata()
	q, quantised := m.Lowering().(*Int8)
	var h header
	if quantised {
		if m.HasAdapters() {
			fail.With("nothing can load a quantised snapshot with adapters; merge them, and freeze the model that they adapt")
		}
		q.lock.Lock()
		defer q.lock.Unlock()
	}
	for _, named := range m.Named() {
		stored := m.Stored(named.Param)
		if named.Name != stored.Name { // a tied parameter is saved once
			continue
		}
		var s source
		var w *weights
		if quantised {
			s, w = q.toSave(stored, &h)
		}
		if w == nil {
			arrays[named.Name] = named.Param.Export(stored.Values())
			continue
		}
		shape := slices.Repeat([]int{1}, stored.Spec.Rank())
		shape[s.axisInFile()] = len(w.scales)
		arrays[named.Name+scaleSuffix] = array.FromSlice(w.scales, shape...)
		arrays[named.Name+valuesSuffix] = flipped(named.Param, s.laidOut(array.FromSlice(w.values, len(w.values))))
	}
	if delete(metadata, bfloat16Key); m.KeepsBFloat16() {
		metadata[bfloat16Key] = "true"
	}
	if delete(metadata, MetadataKey); quantised {
		h.Ranges, h.Balances = q.ranges, q.balances
		metadata[MetadataKey] = string(fail.Must(json.Marshal(h)))
	}
	return arrays, metadata
}

func (s source) axisInFile() int {
	if s.byColumns != s.Param.Transposed {
		return 1
	}
	return 0
}

// toSave returns a parameter in 8 bits, or nil weights if it stays in floats.
func (q *Int8) toSave(stored *engine.Stored, h *header) (source, *weights) {
	if s, found := q.own[stored]; found {
		return s, q.forms[s]
	}
	if stored.ReadAsIs() || !isLargeMatrix(stored) {
		return source{}, nil
	}
	s := source{stored, stored.Param.Transposed}
	w := fit(channelRows(s), s.channels(), nil, false)
	if w != nil {
		h.Unused = append(h.Unused, stored.Name)
	}
	return s, w
}

// part is one of a parameter's tensors.
type part struct {
	*engine.Stored
	suffix string
}

// Load gives a model from engine.NewFrozen the content of a file.
func Load(m *engine.Model, f *weightfile.File) {
	var h header
	var q *Int8
	if text, quantised := f.Metadata[MetadataKey]; quantised {
		if err := json.Unmarshal([]byte(text), &h); err != nil {
			fail.With("the ranges of its activations cannot be read: %w", err)
		}
		q = lower(m)
		maps.Copy(q.ranges, h.Ranges)
		maps.Copy(q.balances, h.Balances)
	}
	h.check()
	var slots []weightfile.Slot[part]
	sources := map[*engine.Stored]source{}
	for _, named := range m.Named() {
		stored, shape := m.Stored(named.Param), named.Param.Shape
		slot := func(suffix string, shape []int, dt kernel.Dtype) {
			slots = append(slots, weightfile.Slot[part]{Name: named.Name + suffix, Param: part{stored, suffix}, Shape: shape, Dtype: dt})
		}
		if q == nil || f.Tensors[stored.Name+valuesSuffix] == nil || len(shape) < 2 || stored.Spec.Dtype != tensor.Float32 {
			slot("", shape, stored.Spec.Dtype)
			continue
		}
		s, scaleShape := source{stored, named.Param.Transposed}, slices.Repeat([]int{1}, len(shape))
		if t := f.Tensors[stored.Name+scaleSuffix]; t != nil && len(shape) == 2 && slices.Equal(t.Shape, []int{1, shape[1]}) {
			s.byColumns = !s.byColumns
		}
		sources[stored], scaleShape[s.axisInFile()] = s, s.channels()
		slot(valuesSuffix, shape, tensor.Int8)
		slot(scaleSuffix, scaleShape, tensor.Float32)
	}
	values := weightfile.Stage(f, slots, weightfile.Matching{})
	m.Attachments().Stage(f.Metadata, false)()
	for _, named := range m.Named() {
		stored := m.Stored(named.Param)
		if named.Name != stored.Name {
			continue
		}
		if s, quantised := sources[stored]; quantised {
			q.loadWeights(s, values[part{stored, valuesSuffix}], values[part{stored, scaleSuffix}], slices.Contains(h.Unused, stored.Name))
			continue
		}
		a, found := values[part{stored, ""}]
		if !found { // a batch norm's counter
			a = fail.Must(array.Zeros(array.Host, stored.Spec))
		}
		stored.Set(fail.Must(flipped(named.Param, a).On(m.Backend())))
	}
	if q == nil && f.Metadata[bfloat16Key] != "" {
		m.KeepBFloat16()
	}
}

func (q *Int8) loadWeights(s source, values, scales array.Array, unused bool) {
	if s.axisInFile() == 1 {
		values = fail.Must(values.Transpose())
	}
	w := &weights{kernel.Elems[int8](values.Buffer), kernel.Elems[float32](scales.Buffer)}
	if at := slices.IndexFunc(w.scales, func(v float32) bool { return !(abs(v) <= math.MaxFloat32) }); at >= 0 {
		fail.With("%s%s holds %v, want finite numbers", s.Name, scaleSuffix, w.scales[at])
	}
	if unused {
		q.replaceFloats(s, w)
	} else {
		q.adopt(s, w)
	}
}

package quantise

import (
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

// panels is weights as kernel.ByteConv reads them, on a model's backend.
type panels struct {
	values, totals array.Array
	span           int
}

// pack lays out the weights of each output channel, which are in the order [channels, taps...].
func pack(on *kernel.Backend, g kernel.ConvGeometry, filters [][]int8) *panels {
	layout, dt := g.Panels(), tensor.Int8
	if layout.Depthwise {
		dt = tensor.Int32
	}
	values := fail.Must(array.Zeros(array.Host, array.Spec{Dtype: dt, Shape: []int{layout.Len()}}))
	places, totals, spans := layout.Places(g.GroupIn()), make([]int32, len(filters)+kernel.PanelColumns), make([]int, len(filters))
	pool.For(len(filters), weightGrain/len(places), func(from, to int) {
		terms := make([]int8, layout.Terms())
		for c := from; c < to; c++ {
			for i, w := range filters[c] {
				terms[places[i]] = w
				totals[c] += int32(w)
			}
			if layout.Depthwise {
				for tap, w := range terms {
					kernel.Elems[int32](values.Buffer)[layout.Index(c, tap)] = int32(w)
				}
				continue
			}
			if usesSpans(on) {
				spans[c] = spanOf(terms)
			}
			column := kernel.Elems[int8](values.Buffer)[layout.Index(c, 0):]
			for term := 0; term < len(terms); term += kernel.QuadTerms {
				*(*[kernel.QuadTerms]int8)(column[term*kernel.PanelColumns:]) = [kernel.QuadTerms]int8(terms[term:])
			}
		}
	})
	return &panels{fail.Must(values.On(on)), fail.Must(array.FromSlice(totals, len(totals)).On(on)), slices.Min(spans)}
}

// leafOf adds an array that all plans of a model share.
func leafOf(s *engine.Scope, a array.Array) *node {
	return s.Read("quantised", a.Spec, func() array.Array { return a })
}

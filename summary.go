package nn

import (
	"fmt"
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/table"
)

// Summary describes a model. It prints as a table.
type Summary struct {
	Rows []LayerSummary // each layer before its parts, or else each parameter
	// Params and Trainable count elements, those of a tied parameter once.
	Params, Trainable int
}

// LayerSummary is one row of a [Summary].
type LayerSummary struct {
	Name   string // its path, such as "2.0"
	Kind   string // such as "Dense 784→256"
	Output []int  // the shape of its output
	Params int    // elements, those of its parts included
}

// Summary lists the layers with their output shapes for the given inputs, computing nothing.
// Without inputs it lists the parameters and their shapes.
func (m *Model) Summary(inputs ...Value) (_ *Summary, err error) {
	defer fail.Recover(&err)
	core, summary := m.core(), new(Summary)
	for _, p := range core.Params() {
		size := array.Product(p.Shape)
		if summary.Params += size; core.Trains(p) {
			summary.Trainable += size
		}
		summary.Rows = append(summary.Rows, LayerSummary{core.NameOf(p), "parameter", slices.Clone(p.Shape), size})
	}
	if len(inputs) > 0 {
		summary.Rows = nil
		counts := paramCounts{}
		for _, c := range core.Calls(core.Arrays(inputs)) {
			summary.Rows = append(summary.Rows, LayerSummary{c.Path(), engine.Describe(c.Layer), c.Output, counts.of(c.Layer.(Layer))})
		}
	}
	return summary, nil
}

// paramCounts has the counts of the chains met so far. Counting each anew would be quadratic in their depth.
type paramCounts map[*Sequential]int

// of counts the elements of a layer's parameters, those of a tied one once.
func (c paramCounts) of(l Layer) int {
	chain, _ := l.(*Sequential)
	if count, known := c[chain]; known {
		return count
	}
	return c.collect(l).elements
}

func (c paramCounts) collect(l Layer) paramSet {
	all := paramSet{has: map[*Param]bool{}}
	if array.IsNil(l) {
		return all
	}
	chain, isChain := l.(*Sequential)
	if !isChain {
		for _, p := range l.Params() {
			all.add(p.Param)
		}
		return all
	}
	for _, part := range chain.Layers {
		smaller := c.collect(part)
		if len(smaller.has) > len(all.has) {
			all, smaller = smaller, all
		}
		for p := range smaller.has {
			all.add(p)
		}
	}
	c[chain] = all.elements
	return all
}

type paramSet struct {
	has      map[*Param]bool
	elements int
}

func (s *paramSet) add(p *Param) {
	if !s.has[p] {
		s.has[p] = true
		s.elements += array.Product(p.core.Shape)
	}
}

// Table returns the rows, of which the first and last 100 are shown, and the totals.
func (s *Summary) Table() *table.Table {
	if s == nil {
		return &table.Table{Title: "no summary"}
	}
	t := table.New("name", "kind", "shape", "parameters")
	for _, row := range s.Rows {
		t.Add(row.Name, row.Kind, row.Output, row.Params)
	}
	t.Note, t.MaxRows, t.Left = fmt.Sprintf("%d parameters, %d trainable", s.Params, s.Trainable), 200, 1
	return t
}

// String returns [Summary.Table] as text.
func (s *Summary) String() string { return s.Table().String() }

// SimpleRender shows [Summary.Table] in a notebook.
func (s *Summary) SimpleRender() map[string]any { return s.Table().SimpleRender() }

// SimpleRender shows the model's parameters in a notebook, as [Model.Summary] lists them.
func (m *Model) SimpleRender() map[string]any {
	summary, _ := m.Summary() // nil for a model that was never made
	return summary.SimpleRender()
}

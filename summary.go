package nn

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nn/nn/internal/array"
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
	m.requireMade()
	summary := new(Summary)
	for _, p := range m.params {
		size := array.Product(p.shape)
		if summary.Params += size; p.Trainable() {
			summary.Trainable += size
		}
		summary.Rows = append(summary.Rows, LayerSummary{m.names[p], "parameter", p.Shape(), size})
	}
	if len(inputs) > 0 {
		defer lockBuilding().Unlock()
		s, _ := m.trace(Evaluation, m.arraysOf(inputs), m.forward)
		summary.Rows = s.calls
	}
	return summary, nil
}

// summarise adds the row of a layer that is about to be applied, and returns its position.
func (s *Scope) summarise(l Layer) int {
	row := LayerSummary{Name: strings.TrimPrefix(strings.Join(s.path, "."), "."), Kind: describe(l)}
	var counted []*Param
	for _, p := range l.Params() {
		if !slices.Contains(counted, p.Param) {
			counted, row.Params = append(counted, p.Param), row.Params+array.Product(p.Param.shape)
		}
	}
	s.calls = append(s.calls, row)
	return len(s.calls) - 1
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

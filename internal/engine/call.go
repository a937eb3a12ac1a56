package engine

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
)

// Call is one application of a layer. Its texts are made only when an error or a summary needs them.
type Call struct {
	Layer  any
	Output []int // the shape

	name   string // within the parent; empty for a model's only layer
	parent *Call
}

// result is the output of a call. Plans keep calls, and must not keep the graph.
type result struct {
	call *Call
	node *Node
}

// Apply calls forward, which applies layer, and names the layer in errors now and at run time.
func (s *Scope) Apply(name string, layer any, forward func() (*Node, error)) (y *Node, err error) {
	c := &Call{Layer: layer, name: name}
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s: %w", c.label(), err)
		}
	}()
	defer fail.Recover(&err)
	c.parent = s.Made().call
	s.calls = append(s.calls, c)
	s.enter(c)
	defer s.enter(c.parent)
	if y = fail.Must(forward()); y == nil {
		return nil, errors.New("it returned neither a node nor an error")
	}
	c.Output, s.results = y.Shape(), append(s.results, result{c, y})
	return y, nil
}

// enter labels the nodes made so far, and makes c the layer of those to come.
func (s *Scope) enter(c *Call) {
	all := s.graph.AllNodes()
	if s.call != nil {
		graph.Label(all[min(s.labelled, len(all)):], s.call)
	}
	if s.outline != nil {
		s.outline.note(all[min(s.labelled, len(all)):], s.call)
	}
	s.call, s.labelled = c, len(all)
}

func (c *Call) label() string {
	if c.name == "" {
		return fmt.Sprintf("layer (%s)", Describe(c.Layer))
	}
	return fmt.Sprintf("layer %s (%s)", c.name, Describe(c.Layer))
}

// fromRoot joins the text of each call from the outermost to c.
func (c *Call) fromRoot(text func(*Call) string, separator string) string {
	var parts []string
	for ; c != nil; c = c.parent {
		parts = append(parts, text(c))
	}
	slices.Reverse(parts)
	return strings.Join(parts, separator)
}

// String names the layer and those around it, as errors do.
func (c *Call) String() string { return c.fromRoot((*Call).label, ": ") }

// Path returns the names from the outermost layer to this one, such as "2.0".
func (c *Call) Path() string {
	return strings.TrimPrefix(c.fromRoot(func(c *Call) string { return c.name }, "."), ".")
}

// Calls returns the layers that the model applies to such inputs, each before its parts.
func (m *Model) Calls(in []array.Array) (calls []*Call) {
	m.building(&m.predict.tracer, Evaluation, func() *Scope {
		s, _ := m.trace(Evaluation, array.SpecsOf(in), given(in, m.forward))
		calls = s.calls
		return s
	})
	return calls
}

// Describe names a layer in errors and summaries.
func Describe(layer any) string {
	if named, ok := layer.(fmt.Stringer); ok {
		return named.String()
	}
	switch name := reflect.Indirect(reflect.ValueOf(layer)).Type().Name(); {
	case strings.HasPrefix(name, "P_"): // gophernotes' proxy, which hides the type's own name
		return "declared in a cell"
	case name != "":
		return name
	}
	return "Layer"
}

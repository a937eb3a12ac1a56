package onehot

import (
	"fmt"
	"io"
	"strconv"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/table"
)

// A table shows at most this many rows, and a column for each class if there are few.
const (
	shownRows    = 12
	drawnClasses = 32
)

// Table returns the shape, the index type and, on the host, the first and last rows.
func (x *Array) Table() *table.Table { return tableOf(x, strconv.Itoa) }

// Table is [Array.Table] with labels in place of class numbers. Runes are shown in quotes.
func (v *Vocabulary[L]) Table(x *Array) (_ *table.Table, err error) {
	defer fail.Recover(&err)
	v.requireMade()
	if _, err := array.Of(x); err != nil {
		return nil, fmt.Errorf("one-hot table: %w", err)
	}
	if x.Classes() != v.Len() {
		return nil, fail.Shape.Errorf("one-hot table: the array has %d classes but the vocabulary has %d labels", x.Classes(), v.Len())
	}
	labels := v.Labels()
	return tableOf(x, func(class int) string {
		if c, isRune := any(labels[class]).(rune); isRune {
			return strconv.QuoteRune(c)
		}
		return fmt.Sprint(labels[class])
	}), nil
}

func tableOf(x *Array, name func(class int) string) *table.Table {
	a, err := array.Of(x)
	if err != nil {
		return &table.Table{Title: "one-hot (empty)"}
	}
	t := &table.Table{Title: fmt.Sprintf("%v, %v indices", a.Spec, a.Dtype), MaxRows: shownRows}
	if !a.Backend.OnHost {
		t.Title += " on " + a.Backend.Name
		return t
	}
	drawn := a.Classes <= drawnClasses
	class := func(row int) int { return intsIn(a, row, row+1)[0] }
	if t.Rows, t.Columns = a.Len(), 2; drawn {
		t.Columns = 1 + a.Classes
	}
	t.Header = func(column int) string {
		switch {
		case column == 0:
			return ""
		case !drawn:
			return "class"
		}
		return name(column - 1)
	}
	t.Bold = func(row, column int) bool { return drawn && column == 1+class(row) }
	t.Cell = func(row, column int) string {
		switch {
		case column == 0:
			return fmt.Sprint(positionOf(row, a.Shape))
		case !drawn:
			return name(class(row))
		case column == 1+class(row):
			return "1"
		}
		return "·"
	}
	return t
}

// positionOf undoes offset.
func positionOf(flat int, shape []int) []int {
	position := array.Strides(shape)
	for axis, length := range shape {
		position[axis] = flat / position[axis] % length
	}
	return position
}

// String returns [Array.Table] as text.
func (x *Array) String() string { return x.Table().String() }

// Format prints [Array.String] for every verb.
func (x *Array) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, x.String()) }

// SimpleRender shows [Array.Table] in a notebook.
func (x *Array) SimpleRender() map[string]any { return x.Table().SimpleRender() }

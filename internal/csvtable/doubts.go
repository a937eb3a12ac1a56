package csvtable

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/nn/nn/internal/fail"
)

// doubt fails over lines that may not be samples, unless the caller has said that all are.
func (t *Table) doubt(first, last int, format string, args ...any) {
	if !t.KeepRows {
		fail.With("row %d %s; use data.SkipRows(%[1]d, %[3]d), or data.KeepRows() if every row is a sample",
			first, fmt.Sprintf(format, args...), last)
	}
}

// rowChecker refuses rows that do not fit the header, as they are read.
type rowChecker struct {
	*Table
	apart       bool // a blank row came after the last full one
	long, cells int  // a row that fills the last column and has empty cells beyond it
	endsEmpty   bool // a row of the header's length leaves the last column empty
	empty       int  // the first line of the samples without a value that end the table so far
	note        int  // likewise, of what may be notes
	noteText    string
}

// isSample checks a row, and is false for one that is passed over.
func (c *rowChecker) isSample(s *scanner) bool {
	if s.filled > 0 {
		c.check(s)
		c.empty = 0
		return true
	}
	c.apart = true
	if len(c.Names) > 1 && (len(s.cells) == 1 && !s.quoted || c.Missing == nil && !c.KeepRows) {
		return false
	}
	c.empty = cmp.Or(c.empty, s.line)
	return true
}

func (c *rowChecker) check(s *scanner) {
	s.requireQuotesClosed()
	width := len(c.Names)
	switch {
	case len(s.cells) <= width:
		c.endsEmpty = c.endsEmpty || len(s.cells) == width && len(s.cells[width-1]) == 0
	case slices.ContainsFunc(s.cells[width:], func(cell []byte) bool { return len(cell) > 0 }):
		c.refuseLong(s.line, len(s.cells))
	case c.long == 0 && len(s.cells[width-1]) > 0:
		c.long, c.cells = s.line, len(s.cells)
	}
	if s.lines > s.line {
		c.refuseSwallowed(s)
	}
	isName := func(cell []byte, name string) bool { return string(cell) == name }
	if width > 1 && !c.NoHeader && slices.EqualFunc(s.cells, c.Names, isName) {
		c.doubt(s.line, s.lines, "repeats the header")
	}
	if first := s.cells[0]; s.filled > 1 || width == 1 {
		c.apart, c.note = false, 0
	} else if c.note == 0 && (c.apart || bytes.ContainsAny(first, ":#*`")) && kindOf(string(first)) == text {
		c.note, c.noteText = s.line, string(first)
	}
}

func (c *rowChecker) finish(last int) {
	if c.empty > 0 {
		c.doubt(c.empty, last, "and any below it have only empty cells, and may be left over from a spreadsheet")
	}
	if c.long > 0 && c.endsEmpty { // a cell was cut in two, and pushed the rest along
		c.refuseLong(c.long, c.cells)
	}
	if c.note > 0 {
		c.doubt(c.note, last, "has only %.40q, and may be a note below the table", c.noteText)
	}
}

func (c *rowChecker) refuseLong(line, cells int) {
	fail.With("row %d has %d cells, but the header has %d (%.60q); put cells that hold %q in quotes, "+
		"or use data.Separator, data.HeaderRow or data.RowNames", line, cells, len(c.Names), c.Names[0], c.separator)
}

// refuseSwallowed finds two stray quotes, such as ditto marks, that enclose the end of one row and the start of another.
func (c *rowChecker) refuseSwallowed(s *scanner) {
	lines := bytes.Split(s.raw, []byte("\n"))
	top, bottom := bytes.Split(lines[0], s.separator), bytes.Split(lines[len(lines)-1], s.separator)
	isNumber := func(cell []byte) bool { return kindOf(string(bytes.Trim(cell, ` "`))) == numeric }
	if len(top) == len(c.Names) && len(top) > 1 && slices.ContainsFunc(top, isNumber) &&
		slices.EqualFunc(top, bottom, func(a, b []byte) bool { return isNumber(a) == isNumber(b) }) {
		c.doubt(s.line, s.lines, "has a quote that closes only in row %d, which joins what look like separate rows", s.lines)
	}
}

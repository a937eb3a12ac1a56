package csvtable

import (
	"bytes"
	"fmt"
	"math"
	"regexp"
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
	apart        bool // a blank row came after the last full one
	long, cells  int  // a row that fills the last column and has empty cells beyond it
	endsEmpty    bool // a row of the header's length leaves the last column empty
	note, noteTo int  // lines of lone cells below the last full row
	noteText     string
}

func (c *rowChecker) row(s *scanner) {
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
	c.noteTo = s.lines
}

func (c *rowChecker) finish() {
	if c.long > 0 && c.endsEmpty { // a cell was cut in two, and pushed the rest along
		c.refuseLong(c.long, c.cells)
	}
	if c.note > 0 {
		c.doubt(c.note, c.noteTo, "has only %.40q, and may be a note below the table", c.noteText)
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

var totalWord = regexp.MustCompile(`(?i)^((grand|sub)[ -]?)?(total[esi]?|totaal|sum|summ[ae]|suma|somm[ae]|` +
	`gesamt|gesamtergebnis|insgesamt|zwischensumme|razem|итого|всего|` +
	`合計|合计|总计|総計|합계|average|mean|mittelwert|moyenne)[ :.]*$`)

// refuseTotals looks for a row that sums up the others: by its label or its numbers at the bottom, and by both elsewhere.
func (t *Table) refuseTotals() {
	const top, bottom = 200, 3 // rows that are searched
	for column := range min(len(t.Names), 3) {
		found, seen := -1, 0
		look := func(row int, cell string) {
			if len(cell) > 2 && cell[0] > '9' && totalWord.MatchString(cell) {
				seen++
				if found < 0 {
					found = row
				}
			}
		}
		for row, cell := range t.Cells(column) {
			if row == top {
				break
			}
			look(row, cell)
		}
		for row := max(top, t.Rows-bottom); row < t.Rows; row++ {
			look(row, t.cell(row, column))
		}
		if found < 0 {
			continue
		}
		if sums, numbers := t.sums(found, 2, false); sums > 0 || numbers > 0 && seen == 1 && found >= max(2, t.Rows-bottom) {
			t.doubt(t.line(found), t.line(found), "is labelled %q, and may sum up other rows", t.cell(found, column))
		}
	}
	last, terms, blank := t.Rows-1, 3, false // 1, 2, 3 is a sum by chance
	for column := range t.Names {
		if last > 0 && t.cell(last, column) == "" && t.cell(last-1, column) != "" {
			terms, blank = 2, true
		}
	}
	if sums, numbers := t.sums(last, terms, !blank); sums > 0 && (blank || sums == numbers) {
		t.doubt(t.line(last), t.line(last), "has the totals of the rows above")
	}
}

// sums counts a row's numbers other than 0, and those that are the sum of at least so many above, or for the first row below.
// With all, it stops at the first that is not.
func (t *Table) sums(row, least int, all bool) (sums, numbers int) {
	for column := range min(len(t.Names), 50) {
		if kindOf(t.cell(row, column)) != numeric {
			continue
		}
		mark, _ := t.decimalMark(column)
		total, _ := number(t.cell(row, column), mark)
		if total == 0 {
			continue
		}
		sum, terms := 0.0, 0
		for at, cell := range t.Cells(column) {
			if v, _ := number(cell, mark); v != 0 && (at < row || row == 0 && at > 0) {
				sum, terms = sum+v, terms+1
			}
		}
		numbers++
		if terms >= least && math.Abs(sum-total) <= 1e-3*math.Abs(total) {
			sums++
		} else if all {
			break
		}
	}
	return sums, numbers
}

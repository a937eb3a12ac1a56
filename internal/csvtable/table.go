// Package csvtable reads CSV as people save it. It finds the separator, the header and the decimal
// mark, and fails, with the option that settles it, where a file can mean two things.
package csvtable

import (
	"fmt"
	"io"
	"iter"
	"slices"
	"sort"
	"strings"
	"sync"
	"unicode/utf8"
	"unsafe"

	"golang.org/x/text/unicode/norm"

	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/fail"
)

// Settings overrides what Read would find out. Zero values do not.
type Settings struct {
	Encoding                     string
	Separator, Decimal           rune
	HeaderLine                   int      // from 1
	Skip                         [][2]int // first and last lines
	NoHeader, RowNames, KeepRows bool
	Missing                      *float64
}

// Table is trimmed cells, without blank rows and blank columns.
type Table struct {
	Settings
	Names []string
	Rows  int

	separator rune
	blocks    []block
	jumps     []jump
	allVotes  func() [2]int
}

// block is some rows, column by column, with a NUL after each cell. It takes the place of its text in memory.
type block struct {
	first   int
	columns []string
}

// jump is a row that does not start on the line after the row before.
type jump struct{ row, line int32 }

// Read reads r, which has size bytes, or -1 if that is not known. It fails as package fail does.
func Read(r io.Reader, size int64, set Settings) *Table {
	if set.Decimal != 0 && set.Decimal != '.' && set.Decimal != ',' {
		fail.With("the decimal mark is %q, want '.' or ','", set.Decimal)
	}
	if !utf8.ValidRune(set.Separator) || strings.ContainsRune("\"\r\n", set.Separator) {
		fail.With("%q cannot be the separator", set.Separator)
	}
	s := &scanner{rest: readText(r, size, set.Encoding), separator: []byte(string(set.Separator))}
	s.skip = append(slices.Clone(set.Skip), [2]int{1, set.HeaderLine - 1})
	if set.Separator == 0 {
		s.findSeparator()
	}
	t := &Table{Settings: set, separator: []rune(string(s.separator))[0]}
	t.allVotes = sync.OnceValue(t.countAllVotes)
	names, line := t.findHeader(s.sample())
	for _, name := range names {
		t.Names = append(t.Names, norm.NFC.String(name))
	}
	for s.line < line && s.next() {
	}
	s.requireQuotesClosed()
	t.readRows(s)
	if t.Rows == 0 {
		fail.With("there are no rows below the header in row %d", line)
	}
	t.dropBlankColumns()
	if !t.KeepRows {
		t.refuseTotals()
	}
	return t
}

func (s *scanner) requireQuotesClosed() {
	if s.misquoted {
		fail.With("row %d has a quote that opens a cell, and none that closes it", s.line)
	}
}

func (t *Table) readRows(s *scanner) {
	width, start := len(t.Names), s.rest
	columns, first, size := make([][]byte, width), 0, 0
	flush := func() {
		room := start[: 0 : len(start)-len(s.rest)]
		if size > cap(room) { // short rows were padded
			fail.Check(pool.CheckRoom(max(size, 2<<20), 1))
			room = make([]byte, 0, size)
		}
		b := block{first, make([]string, width)}
		for i, cells := range columns {
			room = append(room[len(room):], cells...)
			b.columns[i], columns[i] = unsafe.String(unsafe.SliceData(room), len(room)), cells[:0]
		}
		t.blocks, first, size, start = append(t.blocks, b), t.Rows, 0, s.rest
	}
	check := rowChecker{Table: t}
	for s.next() {
		if !check.isSample(s) {
			continue
		}
		if t.Rows == 0 || s.line != t.line(t.Rows-1)+1 {
			t.jumps = append(t.jumps, jump{int32(t.Rows), int32(s.line)})
		}
		for i := range columns {
			if i < len(s.cells) {
				columns[i], size = append(columns[i], s.cells[i]...), size+len(s.cells[i])
			}
			columns[i] = append(columns[i], 0)
		}
		t.Rows, size = t.Rows+1, size+width
		if size >= max(1<<16, 128*width) {
			flush()
		}
	}
	check.finish(s.lines)
	flush()
}

func (t *Table) dropBlankColumns() {
	kept := 0
	for i, name := range t.Names {
		if name != "" || slices.ContainsFunc(t.blocks, func(b block) bool { return strings.Trim(b.columns[i], "\x00") != "" }) {
			for _, b := range t.blocks {
				b.columns[kept] = b.columns[i]
			}
			t.Names[kept], kept = name, kept+1
		}
	}
	t.Names = t.Names[:kept]
}

// Cells ranges over a column's rows and cells.
func (t *Table) Cells(column int) iter.Seq2[int, string] { return cellsOf(t.blocks, column) }

func cellsOf(blocks []block, column int) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for _, b := range blocks {
			cells, row, start := b.columns[column], b.first, 0
			for end := range len(cells) {
				if cells[end] == 0 {
					if !yield(row, cells[start:end]) {
						return
					}
					row, start = row+1, end+1
				}
			}
		}
	}
}

// cell returns one cell, by a search of its block.
func (t *Table) cell(row, column int) string {
	after := sort.Search(len(t.blocks), func(i int) bool { return t.blocks[i].first > row })
	for at, cell := range cellsOf(t.blocks[after-1:], column) {
		if at == row {
			return cell
		}
	}
	return ""
}

// line returns where a row starts in the file.
func (t *Table) line(row int) int {
	j := t.jumps[len(t.jumps)-1]
	if int(j.row) > row {
		j = t.jumps[sort.Search(len(t.jumps), func(i int) bool { return int(t.jumps[i].row) > row })-1]
	}
	return int(j.line) + row - int(j.row)
}

// LineNaming returns the line of an early row that has name as a cell, or 0.
func (t *Table) LineNaming(name string) int {
	for row := range min(t.Rows, 20) {
		for column := range t.Names {
			if strings.EqualFold(t.cell(row, column), name) {
				return t.line(row)
			}
		}
	}
	return 0
}

// Errorf returns an error about one cell.
func (t *Table) Errorf(row, column int, format string, args ...any) error {
	return fmt.Errorf("row %d, column %q: %s", t.line(row), t.Names[column], fmt.Sprintf(format, args...))
}

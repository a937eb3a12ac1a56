package csvtable

import (
	"bytes"
	"slices"
	"unicode/utf8"
)

// scanner cuts text into rows of trimmed cells. Unlike package csv it copies nothing, and takes a quote
// inside a cell, such as an inch mark, as text without being lax about one that is never closed.
type scanner struct {
	rest      []byte // ends with "\n"
	separator []byte
	skip      [][2]int // first and last lines to pass over
	lines     int      // read so far

	// The current row:
	line, filled      int
	raw               []byte
	cells             [][]byte
	quoted, misquoted bool // its first cell is in quotes; one of its quotes does not close a cell
}

func (s *scanner) next() bool {
	for len(s.rest) > 0 && slices.ContainsFunc(s.skip, func(r [2]int) bool { return r[0] <= s.lines+1 && s.lines < r[1] }) {
		s.rest, s.lines = s.rest[bytes.IndexByte(s.rest, '\n')+1:], s.lines+1
	}
	if len(s.rest) == 0 {
		return false
	}
	s.lines++
	s.line, s.quoted, s.misquoted = s.lines, s.rest[0] == '"', false
	rest, cells, filled, lead := s.rest, s.cells[:0], 0, s.separator[0]
	for {
		for rest[0] == ' ' {
			rest = rest[1:]
		}
		var cell []byte
		end := 0
		if rest[0] == '"' {
			cell, end = s.unquote(rest)
		}
		if end == 0 {
			for rest[end] != '\n' && (rest[end] != lead || lead >= utf8.RuneSelf && !bytes.HasPrefix(rest[end:], s.separator)) {
				end++
			}
			cell = rest[:end]
		}
		if len(cell) > 0 && (mayBeSpace(cell[0]) || mayBeSpace(cell[len(cell)-1])) {
			cell = bytes.TrimSpace(cell)
		}
		cells, filled = append(cells, cell), filled+min(len(cell), 1)
		if rest[end] == '\n' {
			s.raw, s.rest, s.cells, s.filled = s.rest[:len(s.rest)-len(rest)+end], rest[end+1:], cells, filled
			return true
		}
		rest = rest[end+len(s.separator):]
	}
}

func mayBeSpace(c byte) bool { return c <= ' ' || c >= utf8.RuneSelf }

// unquote returns the cell in quotes that starts text and where it ends, or 0 if the quotes are part of the cell.
func (s *scanner) unquote(text []byte) (cell []byte, end int) {
	for end = 1; cell == nil; end++ {
		next := bytes.IndexByte(text[end:], '"')
		if next < 0 {
			s.misquoted = true
			return nil, 0
		}
		end += next
		if text[end+1] == '"' {
			end++
		} else {
			cell = text[1:end]
		}
	}
	for text[end] == ' ' && s.separator[0] != ' ' {
		end++
	}
	breaks := bytes.Count(cell, []byte("\n"))
	if text[end] != '\n' && !bytes.HasPrefix(text[end:], s.separator) {
		s.misquoted = s.misquoted || breaks > 0 || bytes.Contains(cell, s.separator)
		return nil, 0
	}
	s.lines += breaks
	if bytes.IndexByte(cell, '"') >= 0 {
		cell = bytes.ReplaceAll(cell, []byte(`""`), []byte(`"`))
	}
	return cell, end
}

// row is a copy of a row near the top of the file.
type row struct {
	cells             []string
	line, filled      int
	quoted, misquoted bool
	apart             bool // a blank row is above it
}

// sample returns the first rows that are not blank, and leaves the scanner where it was.
func (s scanner) sample() (rows []row) {
	const mostRows, mostCells = 100, 1 << 16
	for cells, apart := 0, false; len(rows) < mostRows && (cells < mostCells || len(rows) < 4) && s.next(); apart = s.filled == 0 {
		if s.filled > 0 {
			r := row{make([]string, len(s.cells)), s.line, s.filled, s.quoted, s.misquoted, apart}
			for i, cell := range s.cells {
				r.cells[i] = string(cell)
			}
			rows, cells = append(rows, r), cells+len(s.cells)
		}
	}
	return rows
}

// findSeparator picks the one that cuts the most rows in succession, or that Excel's first line "sep=" names.
// The comma loses a tie, since it may be a decimal mark.
func (s *scanner) findSeparator() {
	if len(s.rest) > 5 && bytes.EqualFold(s.rest[:4], []byte("sep=")) && s.rest[5] == '\n' && s.rest[4] != '\n' {
		s.separator, s.skip = []byte{s.rest[4]}, append(s.skip, [2]int{1, 1})
		return
	}
	candidates, best, longest := []byte("\t;|,"), byte(','), 0
	if first, _, _ := bytes.Cut(s.rest, []byte("\n")); bytes.Contains(first, []byte(`" "`)) { // R's write.table
		candidates = append(candidates, ' ')
	}
	for _, c := range candidates {
		s.separator = []byte{c}
		rows, run := s.sample(), 0
		for _, r := range rows {
			run++
			if len(r.cells) == 1 || r.misquoted {
				run = 0
			}
			if run > longest && run >= min(2, len(rows)) && (c != ' ' || longest < 2 || best == ' ') {
				best, longest = c, run
			}
		}
	}
	s.separator = []byte{best}
}

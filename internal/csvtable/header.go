package csvtable

import (
	"slices"
	"strconv"
	"strings"

	"github.com/nn/nn/internal/fail"
)

// findHeader returns the names of the columns, and the line that has them or 0.
func (t *Table) findHeader(rows []row) (names []string, line int) {
	if len(rows) == 0 {
		fail.With("the file has no rows")
	}
	if t.NoHeader {
		for i := range usual(rows, func(r row) int { return len(r.cells) }) {
			names = append(names, strconv.Itoa(i+1))
		}
		return names, 0
	}
	if t.HeaderLine == 0 {
		rows = rows[countTitles(rows):]
	} else if rows[0].line != t.HeaderLine {
		fail.With("row %d is blank, so it is not the header", t.HeaderLine)
	}
	header, below := rows[0], rows[1:]
	names = header.cells
	if t.RowNames || t.hasRowNames(header, below) {
		names = slices.Insert(slices.Clone(names), 0, "")
	}
	if _, sample := compare(names, below); sample >= 0 && t.HeaderLine == 0 {
		fail.With("row %d has %q in column %d, so it may be a sample and not the header; "+
			"use data.NoHeader() or data.HeaderRow(%[1]d)", header.line, names[sample], sample+1)
	}
	return names, header.line
}

// usual returns the median of a count over the later rows, which lie below any title.
func usual(rows []row, count func(row) int) int {
	var counts []int
	for _, r := range rows[len(rows)/2:] {
		counts = append(counts, count(r))
	}
	slices.Sort(counts)
	return counts[len(counts)/2]
}

// countTitles returns how many rows lie above the header. A row is a title only if it has fewer cells than the
// table or is a comment, and there is a second sign of it. Otherwise it is the header, so no sample is lost.
func countTitles(rows []row) int {
	width, numbered := usual(rows, func(r row) int { return r.filled }), rows[len(rows)-1].cells[0] != ""
	at := max(0, slices.IndexFunc(rows, func(r row) bool { // row numbers need no name
		return !r.isComment() && (r.filled >= width || r.filled == width-1 && r.cells[0] == "" && numbered)
	}))
	words, sample := compare(rows[at].cells, rows[at+1:])
	for sample >= 0 && at > 0 && rows[at-1].filled > 1 { // under a header that lacks a name
		at--
		words, sample = compare(rows[at].cells, rows[at+1:])
	}
	header := rows[at]
	distinct := len(slices.Compact(slices.Sorted(slices.Values(header.cells)))) >= header.filled
	for i, r := range rows[:at] {
		gap := slices.ContainsFunc(rows[i+1:at+1], func(r row) bool { return r.apart })
		apart := sample < 0 && (gap || strings.HasPrefix(r.cells[0], "#"))
		lone, narrow := r.filled == 1, r.filled <= header.filled-2
		var title bool
		if apart {
			title = lone || narrow || words > 1 && (len(r.cells) < len(header.cells) || r.isComment())
		} else {
			title = lone && distinct && (words > 1 || narrow && (words > 0 || at == 1 && len(r.cells) > 1)) ||
				len(r.cells) <= header.filled-2 && words > 0
		}
		if title && kindOf(r.cells[0]) != numeric {
			continue
		}
		rowNames := r.quoted && header.quoted && len(r.cells) < len(header.cells)
		if (words > 0 || narrow) && sample < 0 && !rowNames {
			fail.With("row %d (%.40q) may be the header, or a title above the header in row %d; "+
				"use data.HeaderRow(%[1]d) or data.HeaderRow(%[3]d)", r.line, r.cells[0], header.line)
		}
		return i
	}
	return at
}

func (r row) isComment() bool { return strings.HasPrefix(r.cells[0], "# ") }

// hasRowNames reports whether each row starts with a name of its own that the header has no cell for, as in R.
func (t *Table) hasRowNames(header row, below []row) bool {
	width, seen := len(header.cells), map[string]bool{}
	lastFilled, lastNumeric, cutNumbers := false, false, true // 1,5 may be one number that was cut at its comma
	for _, r := range below {
		if len(r.cells) != width+1 || seen[r.cells[0]] {
			return false
		}
		seen[r.cells[0]] = true
		lastFilled, lastNumeric = lastFilled || r.cells[width] != "", lastNumeric || kindOf(r.cells[width]) == numeric
		cutNumbers = cutNumbers && t.separator == ',' && !r.quoted && kindOf(r.cells[0]+","+r.cells[1]) == numeric
	}
	return lastFilled && !cutNumbers && (header.quoted && below[0].quoted || lastNumeric || width > 1 && !below[0].apart)
}

// compare holds a would-be header against the rows below. It returns how many different names stand above
// columns of another kind, and a column in which it looks like a sample, or -1.
func compare(names []string, below []row) (contrasts, sample int) {
	var words []string
	var numbers, alike, weak []int
	for i, name := range names {
		var counts [text + 1]int
		repeats := false
		for _, r := range below {
			counts[kindOf(cellAt(r.cells, i))]++
			repeats = repeats || cellAt(r.cells, i) == name && !slices.Equal(r.cells, names)
		}
		column := text
		if values := counts[numeric:text]; slices.Max(values) >= max(1, counts[text]) {
			column = numeric + kind(slices.Index(values, slices.Max(values)))
		}
		switch own := kindOf(name); {
		case own == numeric:
			numbers = append(numbers, i)
		case own == column && own != text:
			alike = append(alike, i)
		case own == missing && name != "Na": // which is sodium
			if column != text && (i > 0 || name != "") {
				weak = append(weak, i)
			}
		case column != text && len(words) < 8 && !slices.Contains(words, name):
			words = append(words, name)
		case column == text && repeats:
			weak = append(weak, i)
		}
	}
	if len(numbers) > 0 && len(below) > 0 && (areYearNames(names, numbers, below[0].cells) && len(numbers)+len(words) > 1 ||
		below[0].cells[0] == "0" && isPandasDefault(names)) {
		return len(words) + len(numbers), -1
	}
	alike = append(alike, numbers...)
	if len(alike) > 0 && len(words) <= len(alike) {
		return len(words), slices.Min(alike)
	}
	if len(weak) > 0 && len(words) == 0 {
		return 0, weak[0]
	}
	return len(words), -1
}

// areYearNames reports whether the chosen names are years in order, above a row that has something else.
func areYearNames(names []string, chosen []int, next []string) bool {
	rising, other := names[chosen[0]] < names[chosen[len(chosen)-1]], false
	for i, at := range chosen {
		if !isYear(names[at]) || i > 0 && (names[chosen[i-1]] < names[at]) != rising {
			return false
		}
		other = other || !isYear(cellAt(next, at))
	}
	return other
}

func isYear(cell string) bool {
	year, _ := strconv.Atoi(cell)
	return 1800 <= year && year <= 2100
}

// isPandasDefault reports whether names are nothing for the index, and then 0, 1 and so on.
func isPandasDefault(names []string) bool {
	for i, name := range names[1:] {
		if name != strconv.Itoa(i) {
			return false
		}
	}
	return names[0] == ""
}

func cellAt(cells []string, i int) string {
	if i < len(cells) {
		return cells[i]
	}
	return ""
}

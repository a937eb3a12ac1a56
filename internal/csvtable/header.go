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
	if _, value := compare(names, below); value >= 0 && t.HeaderLine == 0 {
		fail.With("row %d has %q in column %d, so it may be a sample and not the header; use data.NoHeader() or data.HeaderRow(%[1]d)",
			header.line, names[value], value+1)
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

// countTitles returns how many rows lie above the header. A row is a title only if it is too narrow
// to name the columns, and there is a second sign of it. Otherwise it is the header, so no sample is lost.
func countTitles(rows []row) int {
	width := usual(rows, func(r row) int { return r.filled })
	at := slices.IndexFunc(rows, func(r row) bool { // row numbers need no name
		return r.filled >= width || r.filled == width-1 && r.cells[0] == "" && cellAt(rows[len(rows)-1].cells, 0) != ""
	})
	contrasts, value := compare(rows[at].cells, rows[at+1:])
	for value >= 0 && at > 0 && rows[at-1].filled > 1 { // a sample, under a header that lacks a name
		at--
		contrasts, value = compare(rows[at].cells, rows[at+1:])
	}
	header := rows[at]
	for i, r := range rows[:at] {
		gap := slices.ContainsFunc(rows[i+1:at+1], func(r row) bool { return r.apart })
		apart := value < 0 && (gap || strings.HasPrefix(r.cells[0], "#"))
		lone, narrow := r.filled == 1, r.filled <= header.filled-2
		title := lone && (apart || contrasts > 1) || narrow && (apart || contrasts > 0) || lone && narrow && len(r.cells) > 1 ||
			len(r.cells) < len(header.cells) && apart && contrasts > 1
		if title && kindOf(r.cells[0]) != numeric {
			continue
		}
		if contrasts > 0 && value < 0 && (!r.quoted || !header.quoted || len(r.cells) == len(header.cells)) {
			fail.With("row %d (%.40q) may be the header, or a title above the header in row %d; "+
				"use data.HeaderRow(%[1]d) or data.HeaderRow(%[3]d)", r.line, r.cells[0], header.line)
		}
		return i
	}
	return at
}

// hasRowNames reports whether each row starts with a name of its own that the header has no cell for, as in R.
func (t *Table) hasRowNames(header row, below []row) bool {
	width, seen, reaches, split, numbers := len(header.cells), map[string]bool{}, false, true, false
	for _, r := range below {
		if len(r.cells) != width+1 || seen[r.cells[0]] {
			return false
		}
		seen[r.cells[0]], reaches = true, reaches || r.cells[width] != ""
		split = split && t.separator == ',' && !r.quoted && kindOf(r.cells[0]+","+r.cells[1]) == numeric
		numbers = numbers || kindOf(r.cells[width]) == numeric
	}
	return reaches && !split && (header.quoted && below[0].quoted || numbers || width > 1 && !below[0].apart)
}

// compare holds a would-be header against the rows below. It returns how many different words stand above
// columns of another kind, and a column in which it looks like a sample, or -1.
func compare(names []string, below []row) (contrasts, value int) {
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
	if len(numbers) > 0 && len(below) > 0 {
		years, steps := series(names, numbers)
		nextYears, nextSteps := series(below[0].cells, numbers)
		hinted := len(words) > 0 || names[0] == ""
		if years && !nextYears && (len(numbers) > 1 || len(words) > 0) || steps && !nextSteps && hinted {
			return len(words) + len(numbers), -1
		}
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

// series reports whether the chosen cells are years in order, and whether they are three or more in equal steps.
func series(cells []string, chosen []int) (years, steps bool) {
	years, steps = true, len(chosen) > 2
	var last, first int
	for i, at := range chosen {
		v, err := strconv.Atoi(cellAt(cells, at))
		step := v - last
		last = v
		if i == 1 {
			first = step
		}
		years = years && 1800 <= v && v <= 2100 && (i == 0 || step*first > 0 && max(step, -step) <= 10)
		steps = steps && err == nil && (i == 0 || step == first && step != 0)
	}
	return years, steps
}

func cellAt(cells []string, i int) string {
	if i < len(cells) {
		return cells[i]
	}
	return ""
}

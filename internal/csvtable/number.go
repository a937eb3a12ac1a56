package csvtable

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strings"
	"unicode"

	"github.com/nn/nn/internal/cpu/pool"
)

// IsNumeric reports whether a column is meant to hold numbers: one cell is a number, perhaps with
// a unit sign, or it has no values at all. A bad cell in it is then an error, not a reason to drop it.
func (t *Table) IsNumeric(column int) bool {
	isSign := func(c rune) bool {
		return c == '%' || c == '(' || c == ')' || c == '$' || c == ' ' || c > '~' && unicode.In(c, unicode.Sc, unicode.Zs)
	}
	other := false
	for _, cell := range t.Cells(column) {
		bare := strings.TrimFunc(cell, isSign)
		_, point := number(bare, '.')
		if _, comma := number(bare, ','); (point || comma) && !t.isDay(cell) {
			return true
		}
		other = other || !isMissing(cell)
	}
	return !other
}

// isDay reports whether a cell is like 01.02, whose leading zero says that it is a date and no fraction.
func (t *Table) isDay(cell string) bool {
	return len(cell) == 5 && cell[0] == '0' && cell[2] == '.' && "01" <= cell[3:] && cell[3:] <= "12" && t.Decimal != '.'
}

// marks has the decimal marks, in the order of the votes for them.
const marks = ".,"

// vote returns the only decimal mark with which a cell is a number, or -1. With either, both give one.
func vote(cell string) (mark int, either bool) {
	_, point := number(cell, '.')
	if _, comma := number(cell, ','); point == comma {
		return -1, point
	} else if comma {
		return 1, false
	}
	return 0, false
}

// decimalMark returns a column's mark. A cell such as 1.250 can be read with either, so two cells such as 1.5 must
// show it, since a single one may be a typo. Failing that, other columns decide if the separator suits their mark.
func (t *Table) decimalMark(column int) (byte, error) {
	if t.Decimal != 0 {
		return byte(t.Decimal), nil
	}
	var votes [2]int
	row, doubtful, padded := 0, "", false
	for i, b := range t.blocks {
		if cells := b.columns[column]; !strings.Contains(cells, ".") && !strings.Contains(cells, ",") {
			continue
		}
		for at, cell := range cellsOf(t.blocks[i:i+1], column) {
			mark, either := vote(cell)
			if mark >= 0 && !t.isDay(cell) {
				votes[mark]++
				if votes[mark] > 1 || len(cell)-strings.IndexAny(cell, marks) > 3 { // 1,250.5 and 0.125 are no slips
					return marks[mark], nil
				}
			} else if either && strings.ContainsAny(cell, marks) {
				padded = padded || strings.HasSuffix(cell, "0")
				if doubtful == "" || strings.Contains(cell, ",") && !strings.Contains(doubtful, ",") {
					row, doubtful = at, cell
				}
			}
		}
	}
	if doubtful == "" || votes == [2]int{1, 1} { // the cell with the other mark is then an error
		return marks[max(0, votes[1]-votes[0])], nil
	}
	all, comma := t.allVotes(), strings.Contains(doubtful, ",")
	noPoint, noComma := all[0]+votes[0] == 0, all[1]+votes[1] == 0
	switch {
	case noPoint && all[1] > 1 && (t.separator == ';' || comma && t.separator != ','):
		return ',', nil
	case noComma && t.separator != ';' && all[0] > 1,
		noComma && t.separator == ',' && !comma && !t.hasThousands(column, padded):
		return '.', nil
	}
	// The mark that goes with the error reads the cell as thousands, for the search for totals.
	return marks[strings.Count(doubtful, ".")], t.Errorf(row, column,
		"%q may have a decimal mark or a thousands separator; say which with data.Decimal('.') or data.Decimal(',')", doubtful)
}

// hasThousands reports whether whole numbers suggest that those with a point are larger ones: a writer of
// the fraction 1.250 would write 980.000, and not 980.
func (t *Table) hasThousands(column int, padded bool) bool {
	for _, cell := range t.Cells(column) {
		if v, _ := number(cell, '.'); v != 0 && !strings.Contains(cell, ".") && (padded || math.Abs(v) >= 100) {
			return true
		}
	}
	return false
}

// pointedLabel matches what may be a date, a time or a version.
var pointedLabel = regexp.MustCompile(`^(0\d|[1-9]|[12]\d|3[01])\.([0-5]?\d|(19|20)\d\d)$|^(19|20)\d\d\.[01]?\d$`)

// countAllVotes counts the cells of the first block that show a decimal mark, in the columns that are mostly numbers.
func (t *Table) countAllVotes() (all [2]int) {
	for column := range t.Names {
		var votes [2]int
		labels, numbers, others := 0, 0, 0
		for _, cell := range cellsOf(t.blocks[:1], column) {
			switch mark, either := vote(cell); {
			case mark == 0 && pointedLabel.MatchString(cell):
				labels++
			case mark >= 0:
				votes[mark]++
			case either:
				numbers++
			case !isMissing(cell):
				others++
			}
		}
		if labels < votes[0]+numbers { // they are numbers like the rest
			votes[0] += labels
		}
		if votes[0]+votes[1] > others {
			all[0], all[1] = all[0]+votes[0], all[1]+votes[1]
		}
	}
	return all
}

// Numbers fills dst, [rows, columns], with the values of the given columns.
func Numbers[T float32 | float64](t *Table, dst []T, columns []int) error {
	decimals, truths := make([]byte, len(columns)), make([]bool, len(columns))
	failures := make([]error, max(len(columns), len(t.blocks)))
	pool.Run(len(columns), func(i int) {
		decimals[i], failures[i] = t.decimalMark(columns[i])
		truths[i] = !t.IsNumeric(columns[i])
	})
	if err := cmp.Or(failures...); err != nil {
		return err
	}
	pool.Run(len(t.blocks), func(b int) {
		for i, column := range columns {
			for row, cell := range cellsOf(t.blocks[b:b+1], column) {
				v, ok := number(cell, decimals[i])
				if !ok || t.isDay(cell) {
					v, failures[b] = t.otherValue(row, column, cell, decimals[i], truths[i])
					if failures[b] != nil {
						return
					}
				}
				dst[row*len(columns)+i] = T(v)
				if ok && math.IsInf(float64(T(v)), 0) {
					failures[b] = t.Errorf(row, column, "%q is too large for float32; use data.Float64()", cell)
					return
				}
			}
		}
	})
	return cmp.Or(failures...)
}

// otherValue reads a cell that is no number.
func (t *Table) otherValue(row, column int, cell string, mark byte, truths bool) (float64, error) {
	if isMissing(cell) && t.Missing != nil {
		return *t.Missing, nil
	} else if isMissing(cell) {
		return 0, t.Errorf(row, column,
			"the value is missing (%q); fill it with data.Missing, or use data.SkipRows(%d, %[2]d)", cell, t.line(row))
	} else if v, ok := truthWords[strings.ToLower(cell)]; ok && truths {
		return v, nil
	} else if t.isDay(cell) {
		return 0, t.Errorf(row, column, "%q may be a date; name the other columns, or use data.Decimal('.') if it is a number", cell)
	}
	fix := fmt.Sprintf("correct it, or use data.SkipRows(%d, %[1]d)", t.line(row))
	if row < 5 {
		fix += fmt.Sprintf(", or data.HeaderRow(%d) if this row is the header", t.line(row))
	}
	return 0, t.Errorf(row, column, "%.60q is not a number with the decimal mark %q; %s", cell, mark, fix)
}

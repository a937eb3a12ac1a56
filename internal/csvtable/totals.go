package csvtable

import (
	"math"
	"regexp"
)

const totalWords = `(?i)^(((grand|sub)[ -]?)?(total[esi]?|totaal|sum|summ[ae]|suma|somm[ae])|gesamt|gesamtergebnis|` +
	`insgesamt|zwischensumme|razem|итого|всего|合計|合计|总计|総計|합계`

var (
	startsAsTotal = regexp.MustCompile(totalWords + `)($|[ :.])`)
	isSummary     = regexp.MustCompile(totalWords + `|all|overall|average|mean|mittelwert|moyenne)[ :.]*$`)
)

// refuseTotals looks for a row that sums up the others: by its label or its numbers at the bottom, and by both elsewhere.
func (t *Table) refuseTotals() {
	const top, bottom, labelColumns = 200, 3, 3 // what is searched
	for column := range min(len(t.Names), labelColumns) {
		total, summaries := -1, []int(nil)
		for row, cell := range t.Cells(column) {
			if row >= top && row < t.Rows-bottom {
				continue
			}
			if total < 0 && startsAsTotal.MatchString(cell) {
				total = row
			}
			if isSummary.MatchString(cell) {
				summaries = append(summaries, row)
			}
		}
		row := total
		if len(summaries) == 1 && summaries[0] >= max(2, t.Rows-bottom) && t.sums(summaries[0], 2, true).numbers > 0 {
			row = summaries[0] // a label that recurs is a class
		} else if total < 0 || t.sums(total, 2, false).matches == 0 {
			continue
		}
		t.doubt(t.line(row), t.line(row), "is labelled %q, and may sum up other rows", t.cell(row, column))
	}
	last, terms, gap := t.Rows-1, 3, false // 10, 20, 30 is a sum by chance
	for column := range t.Names {
		if last > 0 && t.cell(last, column) == "" && t.cell(last-1, column) != "" {
			terms, gap = 2, true
		}
	}
	if s := t.sums(last, terms, !gap); s.digits > 1 && (gap || s.matches == s.numbers) { // one digit matches by chance
		t.doubt(t.line(last), t.line(last), "has the totals of the rows above")
	}
}

// rowSums counts a row's numbers other than 0, those that match a sum, and their digits.
type rowSums struct{ numbers, matches, digits int }

// sums holds a row against the sums of at least so many numbers above it, or for the first row below it.
// With all, it stops at the first that does not match.
func (t *Table) sums(row, least int, all bool) (s rowSums) {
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
		s.numbers++
		if terms >= least && math.Abs(sum-total) <= 1e-3*math.Abs(total) {
			s.matches, s.digits = s.matches+1, s.digits+len(t.cell(row, column))
		} else if all {
			break
		}
	}
	return s
}

package data_test

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/nn/nn/data"
	"github.com/nn/nn/internal/testkit/optest"
)

// style is one way to write a table.
type style struct {
	separator, mark, grouper, lineEnd, title, afterHeader, afterCell string
	quoteAll, rowNames                                               bool
	encode                                                           func(string) (string, error)
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func randomStyle(r *rand.Rand) style {
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	s := style{
		separator: oneOf(r, ",", ";", "\t", "|"), mark: oneOf(r, ".", ","), lineEnd: oneOf(r, "\n", "\r\n", "\r"),
		title: oneOf(r, "", "", "Report\n", "Report of May\n\n", "# made today\n"), afterHeader: oneOf(r, "", "", "\n"),
		quoteAll: r.IntN(4) == 0,
		encode:   oneOf[encoding.Encoding](r, unicode.UTF8, unicode.UTF8BOM, utf16, charmap.Windows1252).NewEncoder().String,
	}
	s.grouper = oneOf(r, "", "", " ", map[string]string{".": ",", ",": "."}[s.mark])
	if s.separator == "," && s.grouper == "." { // between commas, 1.250 alone is a fraction
		s.grouper = ""
	}
	if s.rowNames = r.IntN(6) == 0; !s.rowNames {
		s.afterCell = oneOf(r, "", "", s.separator)
	}
	return s
}

func (s style) number(v float64, decimals int) string {
	whole, fraction, _ := strings.Cut(strconv.FormatFloat(v, 'f', decimals, 64), ".")
	for at := len(whole) - 3; at > strings.Count(whole, "-"); at -= 3 {
		whole = whole[:at] + s.grouper + whole[at:]
	}
	return strings.TrimSuffix(whole+s.mark+fraction, s.mark)
}

func (s style) write(rows [][]string) string {
	var text strings.Builder
	text.WriteString(s.title)
	for i, row := range rows {
		if row = slices.Clone(row); s.rowNames && i > 0 {
			row = slices.Insert(row, 0, "r"+strconv.Itoa(i))
		}
		for j, cell := range row {
			if s.quoteAll || strings.ContainsAny(cell, s.separator+"\n") {
				row[j] = `"` + strings.ReplaceAll(cell, `"`, `""`) + `"`
			}
		}
		text.WriteString(strings.Join(row, s.separator) + s.afterCell + "\n")
		if i == 0 {
			text.WriteString(s.afterHeader)
		}
	}
	return optest.Must(s.encode(strings.ReplaceAll(text.String(), "\n", s.lineEnd)))
}

// randomTable returns the cells, header first, and each column's numbers, or nil for a column of text.
func (s style) randomTable(r *rand.Rand, names []string, length int) (rows [][]string, values [][]float64) {
	rows, values = [][]string{names}, make([][]float64, len(names))
	for range length {
		rows = append(rows, make([]string, len(names)))
	}
	for column := range names {
		words := oneOf(r, nil, nil, nil, []string{"crème", "tart", "bun"}, []string{"01.02", "15.02", "28.11"})
		decimals, largest := r.IntN(4), oneOf(r, 2000, 20_000, 5_000_000)
		for _, row := range rows[1:] {
			if words != nil {
				row[column] = oneOf(r, words...)
				continue
			}
			v := float64(r.IntN(largest)-largest/20) / []float64{1, 10, 100, 1000}[decimals]
			row[column], values[column] = s.number(v, decimals), append(values[column], v)
		}
	}
	return rows, values
}

var twoMeanings = regexp.MustCompile(`^-?[1-9]\d{0,2}[.,]\d{3}$`)

// A table in any style, with one odd cell, is read as it was meant, or else the error names an option.
func TestCSVNeverLosesARowOrChangesANumber(t *testing.T) {
	const tables, fill = 5000, -7
	r := rand.New(rand.NewPCG(1, 2))
	for range tables {
		s, length := randomStyle(r), 2+r.IntN(8)
		names := []string{"café", "weight", "net price", "n"}[:2+r.IntN(3)]
		rows, values := s.randomTable(r, names, length)
		oddRow, oddColumn := r.IntN(length), r.IntN(len(names))
		odd := oneOf(r, "", "NA", "n.d.", "<0.5", `5" tin`, "a;b", "a, b", "two\nlines", "Total", "0.5", "0,5", "TRUE")
		rows[1+oddRow][oddColumn] = odd
		meant, isNumber := map[string]float64{"": fill, "NA": fill, "0.5": 0.5, "0,5": 0.5}[odd]
		if values[oddColumn] != nil {
			values[oddColumn][oddRow] = meant
		}

		file := s.write(rows)
		mayRefuse := func(err error) bool {
			if err != nil && (!strings.Contains(err.Error(), "row ") || !strings.Contains(err.Error(), "data.")) {
				t.Fatalf("%q: the error names no row or no option: %v", file, err)
			}
			return err != nil
		}
		table, err := data.ReadCSV(strings.NewReader(file), data.Missing(fill), data.Float64())
		if mayRefuse(err) {
			unclearTitle := s.title != "" && !strings.HasSuffix(s.title, "\n\n")
			headerLikeTitle := s.rowNames && (s.title+s.afterHeader != "" || oddRow == 0) // it is a cell short
			if odd != "Total" && !unclearTitle && !headerLikeTitle {
				t.Errorf("%q has only one meaning: %v", file, err)
			}
			continue
		}
		got := slices.DeleteFunc(table.Columns(), func(name string) bool { return name == "" })
		if !slices.Equal(got, names) || table.Len() != length {
			t.Errorf("%q has %d rows of %q", file, table.Len(), got)
			continue
		}
		for column, name := range names {
			cells := optest.Must(table.Text(name))
			if !slices.EqualFunc(cells, rows[1:], func(cell string, row []string) bool { return cell == row[column] }) {
				t.Fatalf("%q has %q in %q", file, cells, name)
			}
			if values[column] == nil {
				continue
			}
			got, err := table.Numbers(name)
			doubtful := slices.ContainsFunc(rows, func(row []string) bool { return twoMeanings.MatchString(row[column]) })
			if err != nil && column != oddColumn && !doubtful {
				t.Errorf("%q has plain numbers in %q: %v", file, name, err)
			}
			if !mayRefuse(err) && (!slices.Equal(got.Float64s(), values[column]) || column == oddColumn && !isNumber) {
				t.Errorf("%q has %v for %q, want %v", file, got.Float64s(), name, values[column])
			}
		}
	}
}

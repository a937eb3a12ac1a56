package data

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/csvtable"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/option"
	"github.com/nn/nn/onehot"
)

// Table is a CSV file. Columns are chosen by name, in any letter case that is not ambiguous.
// An error about a cell gives its row, as the line in the file, and its column.
type Table struct {
	settings csvtable.Settings
	dtype    tensor.Dtype
	cells    csvtable.Table
	named    map[string][]int // the columns of each name
}

// CSVOption is a setting of [ReadCSV].
type CSVOption func(*Table)

// Separator sets what stands between cells. By default it is whichever of comma, semicolon,
// tab and bar cuts the most rows.
func Separator(c rune) CSVOption { return func(t *Table) { t.settings.Separator = c } }

// Decimal sets the decimal mark, '.' or ','. By default the cells decide, and doubt is an error.
func Decimal(mark rune) CSVOption { return func(t *Table) { t.settings.Decimal = mark } }

// HeaderRow gives the line of the header, from 1. By default it is the first row below any title.
func HeaderRow(line int) CSVOption { return func(t *Table) { t.settings.HeaderLine = line } }

// NoHeader reads every row as data, and names the columns "1", "2" and so on.
func NoHeader() CSVOption { return func(t *Table) { t.settings.NoHeader = true } }

// RowNames says that each row starts with a name for which the header has no cell, as R writes it.
func RowNames() CSVOption { return func(t *Table) { t.settings.RowNames = true } }

// SkipRows leaves out the lines from first to last, counted from 1. It may be given several times.
func SkipRows(first, last int) CSVOption {
	return func(t *Table) {
		if first < 1 || last < first {
			fail.With("cannot skip rows %d to %d; want 1 ≤ first ≤ last", first, last)
		}
		t.settings.Skip = append(t.settings.Skip, [2]int{first, last})
	}
}

// KeepRows says that every row below the header is a sample, even one that looks like totals or a note.
func KeepRows() CSVOption { return func(t *Table) { t.settings.KeepRows = true } }

// Encoding names the encoding of a file with no byte order mark, as the web does: "windows-1251", "shift_jis".
func Encoding(name string) CSVOption { return func(t *Table) { t.settings.Encoding = name } }

// Missing stands for numbers that are empty or written as NA, NaN, null and the like,
// which are otherwise an error. With it, a row of empty cells is a sample.
func Missing(value float64) CSVOption { return func(t *Table) { t.settings.Missing = &value } }

// Float64 makes the table's numbers float64 instead of float32.
func Float64() CSVOption { return func(t *Table) { t.dtype = tensor.Float64 } }

// LoadCSV is [ReadCSV] on the file at path.
func LoadCSV(path string, options ...CSVOption) (*Table, error) {
	return load(path, func(r io.Reader) (*Table, error) { return ReadCSV(r, options...) })
}

// ReadCSV reads up to 1 GiB of UTF-8, Windows-1252, or UTF-16 with a byte order mark. It passes over
// blank rows and columns, a title above the header, and spaces around cells. Where a file can mean two
// things, the error names the option that settles it.
func ReadCSV(r io.Reader, options ...CSVOption) (_ *Table, err error) {
	defer fail.Guard("csv", &err)
	requireReader(r)
	t := &Table{dtype: tensor.Float32}
	for set := range option.Given(options) {
		set(t)
	}
	t.cells, t.named = *csvtable.Read(r, remaining(r), t.settings), map[string][]int{}
	for i, name := range t.cells.Names {
		t.named[name] = append(t.named[name], i)
	}
	return t, nil
}

// Len returns the number of rows.
func (t *Table) Len() int { return t.cells.Rows }

// Columns returns the names in the header.
func (t *Table) Columns() []string { return slices.Clone(t.cells.Names) }

// NumericColumns returns the named columns in which any cell is a number, or none has a value.
func (t *Table) NumericColumns() []string {
	var names []string
	for i, name := range t.cells.Names {
		if name != "" && t.cells.IsNumeric(i) {
			names = append(names, name)
		}
	}
	return names
}

func (t *Table) column(name string) int {
	name = norm.NFC.String(strings.TrimSpace(name))
	found := t.named[name]
	if found == nil {
		for i, have := range t.cells.Names {
			if strings.EqualFold(have, name) {
				found = append(found, i)
			}
		}
	}
	if len(found) > 1 {
		fail.With("%d columns are named %q", len(found), name)
	} else if len(found) == 1 {
		return found[0]
	}
	if line := t.cells.LineNaming(name); line > 0 {
		fail.With("there is no column %q, only %q; if those are a title, and row %d is the header, use data.HeaderRow(%[3]d)", name, t.cells.Names, line)
	}
	fail.With("there is no column %q, only %q", name, t.cells.Names)
	return 0
}

// Numbers returns [rows, columns] of the given columns, or of all [Table.NumericColumns].
// A column of TRUE and FALSE, if it is given, reads as 1 and 0.
func (t *Table) Numbers(columns ...string) (_ *tensor.Dense, err error) {
	defer fail.Guard("csv", &err)
	fail.UnlessMade(t != nil && t.named != nil, "data.ReadCSV")
	if len(columns) == 0 {
		if columns = t.NumericColumns(); len(columns) == 0 {
			return nil, fmt.Errorf("none of the columns %q has numbers", t.cells.Names)
		}
	}
	places := make([]int, len(columns))
	for i, name := range columns {
		places[i] = t.column(name)
	}
	all := allocate(array.Spec{Dtype: t.dtype, Shape: []int{t.Len(), len(columns)}})
	if t.dtype == tensor.Float32 {
		fail.Check(csvtable.Numbers(&t.cells, kernel.Elems[float32](all.Buffer), places))
	} else {
		fail.Check(csvtable.Numbers(&t.cells, kernel.Elems[float64](all.Buffer), places))
	}
	return all.Dense(), nil
}

// Text returns the cells of a column.
func (t *Table) Text(column string) (_ []string, err error) {
	defer fail.Guard("csv", &err)
	fail.UnlessMade(t != nil && t.named != nil, "data.ReadCSV")
	return t.text(t.column(column)), nil
}

func (t *Table) text(column int) []string {
	fail.Check(pool.CheckRoom(t.Len(), 32)) // a string and a class for each row
	cells := make([]string, t.Len())
	for row, cell := range t.cells.Cells(column) {
		cells[row] = norm.NFC.String(cell)
	}
	return cells
}

// Labels returns the distinct cells of a column, sorted, for [Table.OneHot]. An empty cell is
// an error, and so are two that differ only in case, width or a full stop, as they may be one class.
func (t *Table) Labels(column string) (_ *onehot.Strings, err error) {
	defer fail.Guard("csv", &err)
	fail.UnlessMade(t != nil && t.named != nil, "data.ReadCSV")
	at, spelling := t.column(column), map[string]string{}
	cells := t.text(at)
	for row, cell := range cells {
		if cell == "" {
			return nil, t.cells.Errorf(row, at, "the label is missing")
		}
		key := strings.TrimSuffix(strings.ToLower(norm.NFKC.String(cell)), ".")
		if first, seen := spelling[key]; seen && first != cell {
			return nil, t.cells.Errorf(row, at, "%q and an earlier %q differ only in case, width or a full stop; respell one, or list both in onehot.NewStrings", cell, first)
		}
		spelling[key] = cell
	}
	return onehot.StringsOf(cells)
}

// OneHot returns [rows, labels] for a column of text. Keep the labels with the model, so that
// other files get the same classes.
func (t *Table) OneHot(column string, labels *onehot.Strings) (_ *onehot.Array, err error) {
	defer fail.Guard("csv", &err)
	fail.UnlessMade(t != nil && t.named != nil, "data.ReadCSV")
	if labels == nil {
		fail.With("the labels are nil; get them from Table.Labels")
	}
	at, classes := t.column(column), make([]int, t.Len())
	for row, cell := range t.text(at) {
		if classes[row], err = labels.Class(cell); err != nil {
			return nil, t.cells.Errorf(row, at, "%v", err)
		}
	}
	return onehot.FromIndices(classes, labels.Len())
}

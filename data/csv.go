package data

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/option"
	"github.com/nn/nn/internal/sheet"
	"github.com/nn/nn/onehot"
)

// Table is a CSV file. Columns are chosen by name, in any letter case that is not ambiguous.
// An error about a cell gives its row, as the line in the file, and its column.
type Table struct {
	settings sheet.Settings
	dtype    tensor.Dtype
	fill     *float64
	sheet    sheet.Sheet
	named    map[string][]int // the columns of each name
}

// CSVOption is a setting of [ReadCSV].
type CSVOption func(*Table)

// Separator sets what stands between cells. By default it is whichever of comma, semicolon,
// tab and bar cuts the rows alike.
func Separator(c rune) CSVOption { return func(t *Table) { t.settings.Separator = c } }

// Decimal sets the decimal mark, '.' or ','. By default the cells decide, and doubt is an error.
func Decimal(mark rune) CSVOption { return func(t *Table) { t.settings.Decimal = mark } }

// HeaderRow gives the line of the header, from 1. By default it is the first that names every column.
func HeaderRow(line int) CSVOption { return func(t *Table) { t.settings.HeaderLine = line } }

// NoHeader reads every row as data, and names the columns "1", "2" and so on.
func NoHeader() CSVOption { return func(t *Table) { t.settings.NoHeader = true } }

// Missing stands for numbers that are empty or written as NA, NaN, null and the like,
// which are otherwise an error.
func Missing(value float64) CSVOption { return func(t *Table) { t.fill = &value } }

// Float64 makes the table's numbers float64 instead of float32.
func Float64() CSVOption { return func(t *Table) { t.dtype = tensor.Float64 } }

// LoadCSV is [ReadCSV] on the file at path.
func LoadCSV(path string, options ...CSVOption) (*Table, error) {
	return load(path, func(r io.Reader) (*Table, error) { return ReadCSV(r, options...) })
}

// ReadCSV reads up to 1 GiB of UTF-8, or of UTF-16 with a byte order mark. It passes over blank
// rows and columns, a title above the header, and spaces around cells.
func ReadCSV(r io.Reader, options ...CSVOption) (_ *Table, err error) {
	defer fail.Guard("csv", &err)
	requireReader(r)
	t := &Table{dtype: tensor.Float32}
	for set := range option.Given(options) {
		set(t)
	}
	if mark := t.settings.Decimal; mark != 0 && mark != '.' && mark != ',' {
		return nil, fmt.Errorf("the decimal mark is %q, want '.' or ','", mark)
	}
	if size := remaining(r); size > sheet.MaxBytes {
		return nil, fmt.Errorf("the file has %d bytes, which is past the limit of %d", size, sheet.MaxBytes)
	}
	t.sheet, t.named = *fail.Must(sheet.Read(r, t.settings)), map[string][]int{}
	for i, name := range t.sheet.Names {
		t.named[name] = append(t.named[name], i)
	}
	return t, nil
}

// Len returns the number of rows.
func (t *Table) Len() int { return len(t.sheet.Rows) }

// Columns returns the names in the header.
func (t *Table) Columns() []string { return slices.Clone(t.sheet.Names) }

// NumericColumns returns the named columns in which any cell is a number, or none has a value.
func (t *Table) NumericColumns() []string {
	var names []string
	for i, name := range t.sheet.Names {
		if name != "" && t.sheet.IsNumeric(i) {
			names = append(names, name)
		}
	}
	return names
}

func (t *Table) column(name string) int {
	name = norm.NFC.String(strings.TrimSpace(name))
	alike := func(cell string) bool { return strings.EqualFold(cell, name) }
	found := t.named[name]
	if found == nil {
		for i, have := range t.sheet.Names {
			if alike(have) {
				found = append(found, i)
			}
		}
	}
	if len(found) > 1 {
		fail.With("%d columns are named %q", len(found), name)
	} else if len(found) == 1 {
		return found[0]
	}
	if line := t.sheet.RowNaming(alike); line > 0 {
		fail.With("there is no column %q, only %q; if those are a title, and row %d is the header, use data.HeaderRow(%[3]d)", name, t.sheet.Names, line)
	}
	fail.With("there is no column %q, only %q", name, t.sheet.Names)
	return 0
}

// Numbers returns [rows, columns] of the given columns, or of all [Table.NumericColumns].
func (t *Table) Numbers(columns ...string) (_ *tensor.Dense, err error) {
	defer fail.Guard("csv", &err)
	fail.UnlessMade(t != nil && t.named != nil, "data.ReadCSV")
	if len(columns) == 0 {
		if columns = t.NumericColumns(); len(columns) == 0 {
			return nil, fmt.Errorf("none of the columns %q has numbers", t.sheet.Names)
		}
	}
	all := fail.Must(array.New(array.Host, array.Spec{Dtype: tensor.Float64, Shape: []int{t.Len(), len(columns)}}))
	values, places, failures := kernel.Elems[float64](all.Buffer), make([]int, len(columns)), make([]error, len(columns))
	for i, name := range columns {
		places[i] = t.column(name)
	}
	pool.For(len(columns), 1+256/t.Len(), func(from, to int) {
		for i := from; i < to; i++ {
			var numbers []float64
			numbers, failures[i] = t.sheet.Numbers(places[i], t.fill, t.dtype == tensor.Float32)
			for row, v := range numbers {
				values[row*len(columns)+i] = v
			}
		}
	})
	fail.Check(cmp.Or(failures...))
	return fail.Must(all.Convert(t.dtype)).Dense(), nil
}

// Text returns the cells of a column.
func (t *Table) Text(column string) (_ []string, err error) {
	defer fail.Guard("csv", &err)
	fail.UnlessMade(t != nil && t.named != nil, "data.ReadCSV")
	return t.text(t.column(column)), nil
}

func (t *Table) text(column int) []string {
	cells := make([]string, t.Len())
	for i, row := range t.sheet.Rows {
		cells[i] = row.Cells[column]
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
			return nil, t.sheet.Errorf(row, at, "the label is missing")
		}
		key := strings.TrimSuffix(strings.ToLower(norm.NFKC.String(cell)), ".")
		if first, seen := spelling[key]; seen && first != cell {
			return nil, t.sheet.Errorf(row, at, "%q and an earlier %q differ only in case, width or a full stop; respell one, or list both in onehot.NewStrings", cell, first)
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
			return nil, t.sheet.Errorf(row, at, "%v", err)
		}
	}
	return onehot.FromIndices(classes, labels.Len())
}

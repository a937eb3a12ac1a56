package data_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/nn/nn/data"
	"github.com/nn/nn/internal/testkit/optest"
)

const clean = "length,weight,kind\n1.5,1200,crème\n-0.25,3,plain\n1.125,40000,crème\n"

// readAll returns the numbers and the classes of the column "kind".
func readAll(text string, options ...data.CSVOption) (string, error) {
	table, err := data.ReadCSV(strings.NewReader(text), options...)
	if err != nil {
		return "", err
	}
	numbers, err := table.Numbers()
	if err != nil {
		return "", err
	}
	labels, err := table.Labels("kind")
	if err != nil {
		return "", err
	}
	kinds, err := table.OneHot("kind", labels)
	if err != nil {
		return "", err
	}
	return fmt.Sprint(numbers.Shape(), numbers.Float32s(), labels.Labels(), ints(kinds)), nil
}

var saved = map[string]string{
	"clean":           clean,
	"BOM and CRLF":    "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
	"loose accent":    strings.Replace(clean, "è", "e\u0300", 1),
	"CR":              strings.ReplaceAll(clean, "\n", "\r"),
	"UTF-16 tabs":     optest.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, ",", "\t"))),
	"decimal commas":  "length;weight;kind\n1,5;1.200;crème\n-0,25;3;plain\n1,125;40.000;crème\n",
	"quotes":          "\"length\",\"weight\",\"kind\"\n\"1.5\",\"1,200\",\"crème\"\n\"−0.25\",3,plain\n1.125,\"40,000\",crème",
	"spaced quotes":   "length\tweight\t \"kind\"\n\"1.5\" \t1200\t \"crème\" \n-0.25\t3\tplain\n1.125\t40000\tcrème\n",
	"blank rows":      "\n\nlength,weight,kind\n\n1.5,1200,crème\n,,\n-0.25,3,plain\n  \n1.125,40000,crème\n,,\n\n",
	"title":           "Cakes, by size\nSaved in 2024\n\n" + clean,
	"title in quotes": "\"Cakes\" of 5\" tins\n" + clean,
	"unclosed title":  "\"Cakes\n" + strings.Replace(clean, "plain", `"plain"`, 1),
	"wide title":      "Cakes, by size, 2024\n" + clean,
	"wide titles":     "Cakes,by size,2024\nSaved,in,May\n\n" + clean,
	"wide and quoted": "Cakes,5\" tins,2024\n" + clean,
	"merged title":    "Cakes,Cakes,Cakes\n" + clean,
	"padded title":    "Cakes,,\n,,\n" + clean,
	"sep line":        "sep=;\n" + strings.ReplaceAll(clean, ",", ";"),
	"spaces":          " Length , WEIGHT,Kind\u00a0\n 1.5 , 1 200, \"crème\"\n-.25,+3 ,plain \n1.125,4E4,crème\n",
	"blank columns":   ",length,,weight,kind,\n,1.5,,1200,crème,\n,-0.25,,3,plain,\n,1.125,,40000,crème,\n",
	"row numbers":     ",length,weight,kind\n0,1.5,1200,crème\n1,-0.25,3,plain\n2,1.125,40000,crème\n",
}

func TestCSVAsPeopleSaveIt(t *testing.T) {
	for name, text := range saved {
		const want = "(3, 2) [1.5 1200 -0.25 3 1.125 40000] [crème plain] [0 1 0]"
		if got, err := readAll(text); got != want {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestCSVErrorsGiveRowColumnAndCause(t *testing.T) {
	edit := func(old, new string) string { return strings.Replace(clean, old, new, 1) }
	for text, parts := range map[string][]string{
		edit("-0.25", ""):                            {`row 3, column "length"`, "missing"},
		edit("-0.25", "NaN"):                         {`row 3, column "length"`, "missing"},
		edit("1200", "12oo"):                         {`row 2, column "weight"`, `"12oo" is not a number`},
		edit("1200", "0x10"):                         {`"0x10" is not a number`},
		edit("1200", "1e50"):                         {"too large"},
		edit("-0.25", `"0,25"`):                      {"row 3", `"0,25"`, "'.'"},
		edit(",3,", ","):                             {"row 3 has 2 cells", "has 3"},
		edit(",3,", ",3,5,"):                         {"row 3 has 4 cells", "has 3"},
		edit("plain", ""):                            {`row 3, column "kind"`, "missing"},
		edit("plain", "crème."):                      {"row 3", "full stop"},
		edit("plain", "ｃrème"):                       {"row 3", "width"},
		edit("plain", "Crème"):                       {"row 3", "only in case"},
		edit("plain", "caf\xe9"):                     {"row 3", "UTF-8"},
		edit("plain", `"plain`):                      {"line 3", "quote"},
		edit("kind", "sort"):                         {`no column "kind"`, `"sort"`},
		edit("weight", "length"):                     {`2 columns are named "length"`},
		edit("length,weight,kind", ""):               {"row 2 holds numbers", "NoHeader"},
		"price,kind\n$5,a\n$6,b\n":                   {`row 2, column "price"`, `"$5"`},
		"n;kind\n1.234;a\n":                          {"row 2", "data.Decimal"},
		"n,kind\n\"1,234\",a\n":                      {"row 2", "data.Decimal"},
		"value\n1,5\n2,5\n3,5\n":                     {"row 2 holds numbers"},
		"1,NA,a\n4,5,b\n":                            {"row 1 holds numbers"},
		"length,weight,kind\n":                       {"no rows below"},
		",length,weight\nunit,cm,kg\na,1,2\nb,3,4\n": {"row 1 may be the header, or a title"},
		"Cakes,by size,2024\n" + clean:               {"row 1 may be the header, or a title", "data.HeaderRow(2)"},
		edit("kind\n", "kind\ncm,g,\n"):              {"remove row 2 if it holds units"},
		"kind,\"length\nin cm\"\nodd,tbc\nplain,3\n": {"row 1 may be the header", "row 3"},
		"kind,\"length, cm\"\nodd,lost\nplain,3\n":   {"row 1 may be the header", "row 2"},
		edit("length", `length"`):                    {"line 1", `bare "`},
		"a\",kind\nb,c\nd,e\n":                       {"line 1", `bare "`},
		edit("plain", `pla"in`):                      {"line 3", `bare "`},
		"n,kind\nx,a\n1,a\n":                         {`row 2, column "n"`, `"x" is not a number`},
		"PK\x03\x04\x00":                             {"row 1", "UTF-8"},
		"\n \n":                                      {"no rows"},
	} {
		_, err := readAll(text)
		optest.WantError(t, err, parts...)
	}
}

func TestCSVOptions(t *testing.T) {
	for _, c := range []struct {
		text    string
		options []data.CSVOption
		want    []float64
	}{
		{"n;kind\n1.234;a\n", []data.CSVOption{data.Decimal(',')}, []float64{1234}},
		{"a,b\n1.234,NA\n", []data.CSVOption{data.Missing(-1)}, []float64{1.234, -1}},
		{"a\n1e50\n", nil, []float64{1e50}},
		{"1,2\n3,4\n", []data.CSVOption{data.NoHeader()}, []float64{1, 2, 3, 4}},
		{"2023,2024\n3,4\n", []data.CSVOption{data.HeaderRow(1)}, []float64{3, 4}},
		{"Cakes,5\" tins\na,b\n1,2\n", []data.CSVOption{data.HeaderRow(2)}, []float64{1, 2}},
		{"value\n1,5\n2,5\n", []data.CSVOption{data.Separator(';')}, []float64{1.5, 2.5}},
	} {
		table := optest.Must(data.ReadCSV(strings.NewReader(c.text), append(c.options, data.Float64())...))
		if got := optest.Must(table.Numbers()).Float64s(); !slices.Equal(got, c.want) {
			t.Errorf("%q gives %v, want %v", c.text, got, c.want)
		}
	}
}

func TestTextDoesNotDecideTheDecimalMark(t *testing.T) {
	table := optest.Must(data.ReadCSV(strings.NewReader("length,ids\n1.125,\"1,2\"\n2.375,\"3,4,5\"\n")))
	if got := optest.Must(table.Numbers("length")).Float32s(); !slices.Equal(got, []float32{1.125, 2.375}) {
		t.Fatalf("got %v, want [1.125 2.375]", got)
	}
}

func TestATitleAboveTextIsNamedAsTheCause(t *testing.T) {
	_, err := optest.Must(data.ReadCSV(strings.NewReader("Cakes, sorted\nname,kind\ntart,sweet\n"))).Text("kind")
	optest.WantError(t, err, "title", "data.HeaderRow(2)")
}

func FuzzCSV(f *testing.F) {
	for _, text := range saved {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := readAll(text); err != nil && strings.HasPrefix(err.Error(), "csv: panic") {
			t.Fatal(err)
		}
	})
}

package data_test

import (
	"bytes"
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
	"clean":             clean,
	"BOM and CRLF":      "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
	"loose accent":      strings.Replace(clean, "è", "e\u0300", 1),
	"CR":                strings.ReplaceAll(clean, "\n", "\r"),
	"UTF-16 tabs":       optest.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, ",", "\t"))),
	"decimal commas":    "length;weight;kind\n1,5;1.200;crème\n-0,25;3;plain\n1,125;40.000;crème\n",
	"quotes":            "\"length\",\"weight\",\"kind\"\n\"1.5\",\"1,200\",\"crème\"\n\"−0.25\",3,plain\n1.125,\"40,000\",crème",
	"spaced quotes":     "length\tweight\t \"kind\"\n\"1.5\" \t1200\t \"crème\" \n-0.25\t3\tplain\n1.125\t40000\tcrème\n",
	"blank rows":        "\n\nlength,weight,kind\n\n1.5,1200,crème\n,,\n-0.25,3,plain\n  \n1.125,40000,crème\n,,\n\n",
	"title":             "Cakes, by size\nSaved in 2024\n\n" + clean,
	"title in quotes":   "\"Cakes\" of 5\" tins\n" + clean,
	"unclosed title":    "\"Cakes\n" + strings.Replace(clean, "plain", `"plain"`, 1),
	"padded title":      "Cakes,,\n,,\n" + clean,
	"Windows-1252":      strings.ReplaceAll(clean, "è", "\xe8"),
	"late accent":       strings.Repeat("\n", 2000) + clean,
	"late Windows-1252": strings.Repeat("\n", 2000) + strings.ReplaceAll(clean, "è", "\xe8"),
	"CR CR LF":          strings.ReplaceAll(clean, "\n", "\r\r\n"),
	"R's row names":     "length,weight,kind\nfirst,1.5,1200,crème\nsecond,-0.25,3,plain\nthird,1.125,40000,crème\n",
	"R's write.table":   "\"length\" \"weight\" \"kind\"\n\"1\" 1.5 1200 \"crème\"\n\"2\" -0.25 3 \"plain\"\n\"3\" 1.125 40000 \"crème\"\n",
	"sep line":          "sep=;\n" + strings.ReplaceAll(clean, ",", ";"),
	"spaces":            " Length , WEIGHT,Kind\u00a0\n 1.5 , 1 200, \"crème\"\n-.25,+3 ,plain \n1.125,4E4,crème\n",
	"blank columns":     ",length,,weight,kind,\n,1.5,,1200,crème,\n,-0.25,,3,plain,\n,1.125,,40000,crème,\n",
	"row numbers":       ",length,weight,kind\n0,1.5,1200,crème\n1,-0.25,3,plain\n2,1.125,40000,crème\n",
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
		edit("-0.25", ""):                                  {`row 3, column "length"`, "missing"},
		edit("-0.25", "NaN"):                               {`row 3, column "length"`, "missing"},
		edit("1200", "12oo"):                               {`row 2, column "weight"`, `"12oo" is not a number`},
		edit("1200", "0x10"):                               {`"0x10" is not a number`},
		edit("1200", "1e50"):                               {"too large"},
		edit("-0.25", `"0,25"`):                            {"row 3", `"0,25"`, "'.'"},
		edit(",3,", ",3,5,"):                               {"row 3 has 4 cells", "has 3"},
		edit("plain", ""):                                  {`row 3, column "kind"`, "missing"},
		edit("plain", "crème."):                            {"row 3", "full stop"},
		edit("plain", "ｃrème"):                             {"row 3", "width"},
		edit("plain", "Crème"):                             {"row 3", "only in case"},
		edit("kind", "sort"):                               {`no column "kind"`, `"sort"`},
		edit("weight", "length"):                           {`2 columns are named "length"`},
		"price,kind\n$5,a\n$6,b\n":                         {`row 2, column "price"`, `"$5"`},
		"n;kind\n1.234;a\n":                                {"row 2", "data.Decimal"},
		"n,kind\n\"1,234\",a\n":                            {"row 2", "data.Decimal"},
		"length,weight,kind\n":                             {"no rows below"},
		"n,kind\nx,a\n1,a\n":                               {`row 2, column "n"`, `"x" is not a number`},
		edit(",3,", ","):                                   {`row 3, column "weight"`, `"plain" is not a number`},
		edit("plain", strings.Repeat("x", 2000)+"caf\xe9"): {"row 3", "UTF-8"},
		edit("plain", `"plain`):                            {"row 3", "quote"},
		edit("length,weight,kind", ""):                     {`row 2 has "1.5"`, "NoHeader"},
		"value\n1,5\n2,5\n3,5\n":                           {"row 2 has 2 cells", "data.Separator"},
		"1,NA,a\n4,5,b\n":                                  {`row 1 has "1"`},
		"n.d.,2,a\n4,5,b\n":                                {`row 1 has "2"`},
		"Alice,1990\nBob,1985\n":                           {`row 1 has "1990"`},
		"a,x\nb,y\nc,x\n":                                  {`row 1 has "x"`},
		"Cakes\nkind,n\na,1\n":                             {"row 1", "title", "data.HeaderRow(2)"},
		"Cakes, by size, in May\n" + clean:                 {"row 2", "data.HeaderRow(2)"},
		"Cakes,Cakes,Cakes\n" + clean:                      {"3 columns are named"},
		edit("kind\n", "kind\ncm,g,\n"):                    {`"cm"`, "data.SkipRows(2, 2)"},
		clean + "2.375,41203,\n":                           {"row 5", "totals", "data.SkipRows(5, 5)", "data.KeepRows()"},
		"kind,n\na,1\nb,5\nTotal:,7\n":                     {"row 4", `"Total:"`},
		"kind,n\nTotal,6\na,1\nb,5\n":                      {"row 2", `"Total"`},
		"kind;n\na;1.250\nb;980\nc;7\nYhteensä;2.237\n":    {"row 5", "totals"},
		"kind,n\na,1\nb,5\nSubtotal,6\nc,1\nd,1\ne,1\n":    {"row 4", `"Subtotal"`},
		"kind,n\na,1\n\nSource: a survey\n":                {"row 4", "note"},
		clean + clean:                                      {"row 5 repeats the header"},
		"kind,n\na,1\n\",2\n\",3\nb,4\n":                   {"row 3", "quote", "row 4"},
		"n,kind,\n1,a,\n2,5,b,\n":                          {"row 3 has 4 cells"},
		"kind;day;n\na;01.02;1.250\nb;02.02;980\n":         {`"1.250"`, "data.Decimal"},
		"kind;n\na;1,250\nb;2,375\nc;0.5\n":                {`"1,250"`, "data.Decimal"},
		"kind,n\na,1.234\nb,980\n":                         {`"1.234"`, "data.Decimal"},
		"kind,m,n\na,\"0,5\",1.234\n":                      {`"1.234"`, "data.Decimal"},
		"kind\tn\na\t1.234\nb\t980\n":                      {`"1.234"`, "data.Decimal"},
		"kind,day,n\na,15.02,\"1,250\"\nb,16.02,980\n":     {`"1,250"`, "data.Decimal"},
		"kind;day\na;01.02\nb;15.02\n":                     {`"01.02" may be a date`},
		"kind,n\na,2.5\nb,TRUE\n":                          {`"TRUE" is not a number`},
		"id,,,\nS1,n.d.,n.d.,n.d.\nS2,1,2,3\nS3,4,5,1\n":   {"row 1", "data.HeaderRow(1)"},
		"name,kind,,\na,x,new,old\nb,y,1,2\nc,z,3,4\n":     {"row 1", "data.HeaderRow(1)"},
		"id,,\nx,,\ny,,\nu,p,q\nv,r,s\nw,t,k\n":            {"row 1", "data.HeaderRow(1)"},
		"Ann,1990,1995\nBob,1985,2001\n":                   {`row 1 has "1990"`},
		",1,2,3\n5,7,1,9\n4,4,4,1\n":                       {`row 1 has "1"`},
		"id,400,402,404\n7,1,5,2\n":                        {`row 1 has "400"`, "data.HeaderRow(1)"},
		"kind,a,b\nf,1,2\nm,4,7\nAll,5,9\n":                {"row 4", `"All"`},
		"kind,n\na,1\nb,4\nTotal sales,5\n":                {"row 4", `"Total sales"`},
		"kind;n\na;1,313\nb;0,5\nc;499\n":                  {`"1,313"`, "data.Decimal"},
		"kind|n|day\na|1,048|0.5\nb|1,417|15.02\n":         {`"1,048"`, "data.Decimal"},
		"PK\x03\x04\x00":                                   {"row 1", "UTF-8"},
		"\n \n":                                            {"no rows"},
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
		{"Datum;Umsatz\n01.02;1.250\n02.02;980\n", []data.CSVOption{data.Decimal(',')}, []float64{1250, 980}},
		{"a,b\n1,2\n,\n\n3,4\n", []data.CSVOption{data.Missing(-1)}, []float64{1, 2, -1, -1, 3, 4}},
		{"a,b\n1,2\n,\n\n", []data.CSVOption{data.Missing(-1), data.KeepRows()}, []float64{1, 2, -1, -1}},
		{"a\n1\n\n3\n\n", []data.CSVOption{data.Missing(-1)}, []float64{1, -1, 3}},
		{"a,b,c\n1,2,3\n4\n5,6\n", []data.CSVOption{data.Missing(-1)}, []float64{1, 2, 3, 4, -1, -1, 5, 6, -1}},
		{"k,n\n,kg\na,1\nb,5\nTotal,6\n", []data.CSVOption{data.SkipRows(2, 2), data.SkipRows(5, 5)}, []float64{1, 5}},
		{"k,n\na,1\nb,5\nTotal,6\n", []data.CSVOption{data.KeepRows()}, []float64{1, 5, 6}},
		{"a,b\n1,5,2\n2,7,4\n", []data.CSVOption{data.RowNames()}, []float64{5, 2, 7, 4}},
		{"a§b\n1§2\n", []data.CSVOption{data.Separator('§')}, []float64{1, 2}},
		{"a,b\n1,2\n2,4\n3,6\n", nil, []float64{1, 2, 2, 4, 3, 6}},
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

func TestCSVKeepsEveryRow(t *testing.T) {
	for text, want := range map[string]string{
		"name,kind,\na,x,\nb,y,\nc,x,check this\nd,y,\n":      `["name" "kind" ""] ["a" "b" "c" "d"]`,
		"name,kind,\na,x,new\nb,y,old\n":                      `["name" "kind" ""] ["a" "b"]`,
		"sample,lead\n\nS1,n.d.\nS2,1.2\n":                    `["sample" "lead"] ["S1" "S2"]`,
		"sample,lead,zinc\n\nS1,n.d.,lost\nS2,1.2,3\n":        `["sample" "lead" "zinc"] ["S1" "S2"]`,
		"land,2019,2020\nPeru,1.5,2010\nChad,3,4\n":           `["land" "2019" "2020"] ["Peru" "Chad"]`,
		"2021,2020\n7,8\n":                                    `["2021" "2020"] ["7"]`,
		"land,1950,2000,2020\nA,5,6,7\n":                      `["land" "1950" "2000" "2020"] ["A"]`,
		",0,1\n0,0.5,2\n1,0.7,3\n":                            `["" "0" "1"] ["0" "1"]`,
		"# logger 7\n# s, deg\nt,v\n1,20.5\n2,20.7\n":         `["t" "v"] ["1" "2"]`,
		"Model,X\nRate,5\nt,a,b,c\n1,2,3,4\n2,6,7,9\n":        `["t" "a" "b" "c"] ["1" "2"]`,
		"# x,y\n1,2\n3,4.5\n":                                 `["# x" "y"] ["1" "3"]`,
		"user,stars\na,1\nb,2\nc,2\nd,5\n":                    `["user" "stars"] ["a" "b" "c" "d"]`,
		"age,kids,city\n30,1,A\n41,1,B\n33,2,\n":              `["age" "kids" "city"] ["30" "41" "33"]`,
		"grade,n\nA,1\nA,2\nmean,3\nB,7\nmean,1\n":            `["grade" "n"] ["A" "A" "mean" "B" "mean"]`,
		"é,html\n1,<meta charset=koi8-r>\n":                   `["é" "html"] ["1"]`,
		"\"a\",\"b\"\n\"r\",\"x\",\"y\"\n\"s\",\"u\",\"v\"\n": `["" "a" "b"] ["r" "s"]`,
		"size,n\n5\" tin,1\n\"Big\" Joe,2\n\"7\"\" tin\",4\n": `["size" "n"] ["5\" tin" "\"Big\" Joe" "7\" tin"]`,
		"film,n\nTotal,4\nUp,1\nJaws,9\nHer,2\n":              `["film" "n"] ["Total" "Up" "Jaws" "Her"]`,
		"name,tags\na,x;y\nb,z;w\n":                           `["name" "tags"] ["a" "b"]`,
	} {
		table, err := data.ReadCSV(strings.NewReader(text))
		if err != nil {
			t.Errorf("%q: %v", text, err)
		} else if got := fmt.Sprintf("%q %q", table.Columns(), optest.Must(table.Text(table.Columns()[0]))); got != want {
			t.Errorf("%q gives %s, want %s", text, got, want)
		}
	}
}

func TestCSVTruthValues(t *testing.T) {
	table := optest.Must(data.ReadCSV(strings.NewReader("n,ok\n5,TRUE\n6,false\n7,NA\n"), data.Missing(-1)))
	optest.Close(t, "named", optest.Must(table.Numbers("ok")), optest.Of([]int{1, 0, -1}, 3, 1), 0)
	optest.Close(t, "all", optest.Must(table.Numbers()), optest.Of([]int{5, 6, 7}, 3, 1), 0)
}

func TestCSVOptionsAreChecked(t *testing.T) {
	table := optest.Must(data.ReadCSV(strings.NewReader("\xe2\xe5\xf1\n1\n"), data.Encoding("windows-1251")))
	if got := table.Columns(); got[0] != "вес" {
		t.Errorf("got %q", got)
	}
	for cause, option := range map[string]data.CSVOption{
		"klingon": data.Encoding("klingon"), "rows 3 to 2": data.SkipRows(3, 2), "separator": data.Separator('"'),
		"row 1 is blank": data.HeaderRow(1), "data.SkipRows(4, ": data.Missing(0),
	} {
		_, err := data.ReadCSV(strings.NewReader("\na,b\n1,2\n,\n"), option)
		optest.WantError(t, err, cause)
	}
}

func TestLargeCSVTakesLittleMemoryAndKeepsItsLines(t *testing.T) {
	const rows = 800_000 // enough to dwarf the 7 MB that regexp's pools take under the race detector
	var file bytes.Buffer
	file.WriteString("a,b,c\r\n")
	for i := range rows {
		fmt.Fprintf(&file, "%d,%d.5,x\r\n", i, i%1000)
	}
	file.WriteString("\r\n1,2\r\n")
	var table *data.Table
	var numbers []float32
	size := file.Len()
	took := allocatedBy(func() {
		table = optest.Must(data.ReadCSV(&file))
		numbers = optest.Must(table.Numbers()).Float32s()
	})
	if took > 3*size {
		t.Errorf("a file of %d bytes took %d", size, took)
	}
	for i := range rows {
		if numbers[2*i] != float32(i) || numbers[2*i+1] != float32(i%1000)+0.5 {
			t.Fatalf("row %d is %v", i, numbers[2*i:][:2])
		}
	}
	_, err := table.Labels("c")
	optest.WantError(t, err, fmt.Sprint("row ", rows+3))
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
		if _, err := readAll(text); err != nil && strings.Contains(err.Error(), "csv: panic") {
			t.Fatal(err)
		}
	})
}

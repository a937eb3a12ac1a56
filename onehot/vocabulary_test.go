package onehot_test

import (
	"encoding/json"
	"math"
	"path/filepath"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/onehot"
)

type point struct{ X, Y int }

func roundTrips[L comparable](t *testing.T, label *rapid.Generator[L]) {
	rapid.Check(t, func(t *rapid.T) {
		labels := rapid.SliceOfNDistinct(label, 1, 20, rapid.ID).Draw(t, "labels")
		classes := rapid.SliceOfN(rapid.IntRange(0, len(labels)-1), 1, 30).Draw(t, "classes")
		data := make([]L, len(classes))
		for i, class := range classes {
			data[i] = labels[class]
		}
		var v onehot.Vocabulary[L]
		optest.NoError(t, json.Unmarshal(must(json.Marshal(must(onehot.NewVocabulary(labels)))), &v))
		want := must(onehot.FromIndices([][]int{classes}, len(labels)))
		if !must(want.Equal(must(v.Encode([][]L{data})))) || !must(want.Equal(must(onehot.FromLabels([][]L{data}, labels)))) {
			t.Fatalf("%v is not encoded as %v", data, classes)
		}
		if !slices.Equal(must(v.Decode(want)), data) || !slices.Equal(must(onehot.ColdLabels(want, labels)).([]L), data) {
			t.Fatalf("%v is not decoded as %v", classes, data)
		}
	})
}

func TestLabelsOfEveryTypeRoundTrip(t *testing.T) {
	roundTrips(t, rapid.String())
	roundTrips(t, rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return string(b) }))
	roundTrips(t, rapid.Int32())
	roundTrips(t, rapid.Int())
	roundTrips(t, rapid.Byte())
	roundTrips(t, rapid.Float64())
	roundTrips(t, rapid.Make[point]())
	roundTrips(t, rapid.Make[[2]int8]())
}

func TestTextIsEncodedAsItsRunes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringN(1, 600, -1).Draw(t, "text") + "\xff"
		v := must(onehot.RunesOf(text))
		if got := must(v.Decode(must(v.Encode(text)))); !slices.Equal(got, []rune(text)) || !slices.IsSorted(v.Labels()) {
			t.Fatalf("got %q with labels %q", got, v.Labels())
		}
	})
}

func TestEncodeForms(t *testing.T) {
	runes, words := must(onehot.NewRunes("abc")), must(onehot.StringsOf([]string{"dog", "cat", "dog"}))
	wantRows(t, must(runes.Encode('c')), []int{3}, 2)
	wantRows(t, must(runes.Encode([]string{"ab", "ca"})), []int{2, 2, 3}, 0, 1, 2, 0)
	wantRows(t, must(must(runes.WithDefault('b')).Encode("a€c")), []int{3, 3}, 0, 1, 2)
	wantRows(t, must(words.Encode("dog")), []int{2}, 1)
	wantRows(t, must(words.Encode([]any{"dog", "cat"})), []int{2, 2}, 1, 0)
	wantRows(t, must(must(onehot.IntsOf([]int{7, -2, 1 << 20})).Encode(optest.Of([]int{1 << 20, 7}, 2, 1))), []int{2, 1, 3}, 2, 1)
	wantRows(t, must(onehot.FromLabelsOr([]bool{false, true}, []bool{true}, true)), []int{2, 1}, 0, 0)
	wantRows(t, must(onehot.FromLabelsOr("cxa", "abc", 'a')), []int{3, 3}, 2, 0, 0)
	wantRows(t, must(onehot.FromLabels([]any{"x", 1}, []any{1, "x"})), []int{2, 2}, 1, 0)
}

func TestBadLabelsAreRefused(t *testing.T) {
	type hidden struct{ n int }
	runes, words := must(onehot.NewRunes("abc")), must(onehot.NewStrings([]string{"cat", "dog"}))
	must(runes.WithDefault('a')) // leaves runes strict
	load := func(text string) error { return json.Unmarshal([]byte(text), runes) }
	for want, err := range map[string]error{
		`label "emu" at position 3 is not among the 2`:  errOf(words.Encode([][]string{{"cat", "dog"}, {"dog", "emu"}})),
		`label '€' (8364) at position 300`:              errOf(runes.Encode(string(slices.Repeat([]rune{'a'}, 300)) + "€")),
		`label "emu" is not among`:                      errOf(words.Class("emu")),
		"default must be one of the labels":             errOf(words.WithDefault("emu")),
		"the default is a int":                          errOf(onehot.FromLabelsOr("a", "abc", 1)),
		"class 2 is out of range":                       errOf(words.Label(2)),
		`label "a" is listed twice, at 0 and 2`:         errOf(onehot.NewStrings([]string{"a", "b", "a"})),
		"there are no labels":                           errOf(onehot.NewInts(nil)),
		"not equal to itself":                           errOf(onehot.NewVocabulary([]float64{math.NaN()})),
		"cannot be compared":                            errOf(onehot.FromLabels(1, [][]int{{1}})),
		"the labels are a int, want a slice":            errOf(onehot.FromLabels(1, 3)),
		"got a int, want labels of type string":         errOf(words.Encode([]int{0})),
		"axis 1 has lengths 2 and 1":                    errOf(runes.Encode([]string{"ab", "c"})),
		"3 classes (shape [1 3]) but there are 2 label": errOf(words.Decode(optest.Random(1, 1, 3))),
		"but there are 4 labels":                        errOf(onehot.ColdLabels(optest.Random(1, 3), "abcd")),
		"hidden do not survive JSON":                    errOf(json.Marshal(must(onehot.NewVocabulary([]hidden{{1}})))),
		"interface {} do not survive JSON":              errOf(json.Marshal(must(onehot.NewVocabulary([]any{1})))),
		`kind "int", want "int32"`:                      load(`{"kind":"int","labels":[1]}`),
		"class 1 is out of range":                       load(`{"kind":"int32","labels":[1],"default":1}`),
	} {
		optest.WantError(t, err, want)
	}
	if got := string(runes.Labels()); got != "abc" {
		t.Fatalf("a failed load left the labels %q", got)
	}
}

func TestVocabulariesAreSavedWithTheModel(t *testing.T) {
	path, model := filepath.Join(t.TempDir(), "model.safetensors"), must(nn.NewModel(layers.NewDense(3, 3)))
	optest.NoError(t, model.Attach("words", must(must(onehot.NewStrings([]string{"1", "<unk>", "\xfe"})).WithDefault("<unk>"))))
	optest.NoError(t, model.Attach("runes", must(onehot.NewRunes("z€a"))))
	optest.NoError(t, model.Attach("ints", must(onehot.NewInts([]int{math.MaxInt, -1}))))
	optest.NoError(t, model.Save(path))

	var words onehot.Strings
	var runes onehot.Runes
	var ints onehot.Ints
	optest.NoError(t, nn.LoadAttachment(path, "words", &words))
	optest.NoError(t, nn.LoadAttachment(path, "runes", &runes))
	optest.WantError(t, nn.LoadAttachment(path, "runes", &ints), `kind "int32", want "int"`)
	other := must(nn.NewModel(layers.NewDense(3, 3)))
	optest.NoError(t, other.Attach("ints", &ints))
	optest.NoError(t, other.Load(path))

	wantRows(t, must(words.Encode([]string{"\xfe", "new", "1"})), []int{3, 3}, 2, 1, 0)
	wantRows(t, must(runes.Encode("a€")), []int{2, 3}, 2, 1)
	wantRows(t, must(ints.Encode([]int{-1, math.MaxInt})), []int{2, 2}, 1, 0)
}

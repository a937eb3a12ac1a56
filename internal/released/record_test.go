package released

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/data"
	"github.com/nn/nn/train"
)

var write = flag.Bool("write", false, "write testdata; only in a checkout of the release")

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func stored(name string) string { return filepath.Join("testdata", name+".safetensors") }

// copyOf returns the path of a copy of a stored file, for a fit to overwrite.
func copyOf(t *testing.T, name string) string {
	path := filepath.Join(t.TempDir(), name+".safetensors")
	check(t, os.WriteFile(path, must(os.ReadFile(stored(name))), 0o600))
	return path
}

// record is the results of one case, by name.
type record map[string][]float64

func floats(v nn.Value) []float64 {
	return must(data.Convert(v, tensor.Float64)).Float64s()
}

func (r record) addWeights(model *nn.Model) record {
	for _, p := range model.Params() {
		r[p.Name] = floats(must(p.Param.Value()))
	}
	return r
}

func (r record) addHistory(history train.History) record {
	for _, e := range history {
		r.addScores(fmt.Sprint("epoch ", e.Number, " train"), e.Train)
		if e.Validation != nil {
			r.addScores(fmt.Sprint("epoch ", e.Number, " validation"), *e.Validation)
		}
	}
	return r
}

func (r record) addScores(name string, s train.Scores) {
	r[name] = []float64{s.Loss}
	for _, metric := range slices.Sorted(maps.Keys(s.Metrics)) {
		r[name] = append(r[name], s.Metrics[metric])
	}
	for _, row := range s.Confusion() {
		for _, count := range row {
			r[name] = append(r[name], float64(count))
		}
	}
}

// compare allows for processors that round differently.
func (r record) compare(t *testing.T, name string, dt tensor.Dtype) {
	t.Helper()
	path := filepath.Join("testdata", name+".json")
	if *write {
		check(t, os.WriteFile(path, append(must(json.Marshal(r)), '\n'), 0o644))
	}
	var want record
	check(t, json.Unmarshal(must(os.ReadFile(path)), &want))
	tolerance := 1e-5
	if dt == tensor.Float64 {
		tolerance = 1e-11
	}
	near := func(a, b float64) bool { return math.Abs(a-b) <= tolerance*max(1, math.Abs(b)) }
	if len(r) != len(want) {
		t.Errorf("got %q, want %q", slices.Sorted(maps.Keys(r)), slices.Sorted(maps.Keys(want)))
	}
	for _, key := range slices.Sorted(maps.Keys(want)) {
		if !slices.EqualFunc(r[key], want[key], near) {
			t.Errorf("%s is %v, but the release gave %v", key, r[key], want[key])
		}
	}
}

// wipe zeroes every parameter, so that right results can only have come from a file.
func wipe(t *testing.T, model *nn.Model) {
	for _, p := range model.Params() {
		zeros := must(p.Param.Value())
		zeros.Zero()
		check(t, p.Param.Set(zeros))
	}
}

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"

	"github.com/nn/nn/device"
	"github.com/nn/nn/dist"
)

// step is one timed call.
type step func() error

// kinds prepares each kind of workload. A kind adds itself, in a file of its own.
var kinds = map[string]func(*workload) (step, error){}

type workload struct {
	Name, Kind, Mode, Dtype string

	Precision string // "int8", "bfloat16", or "" for that of Dtype
	Mixed     bool

	sizes  map[string]json.RawMessage // the other fields
	device *device.Device
	group  *dist.Group
	random *rand.Rand
	dir    string // for its files
}

// load returns the workloads of a file that only names, or all if it is empty.
func load(path, only string) ([]*workload, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var all []*workload
	if err := json.Unmarshal(text, &all); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	all = slices.DeleteFunc(all, func(w *workload) bool { return w == nil })
	if only != "" {
		names := strings.Split(only, ",")
		for _, name := range names {
			if !slices.ContainsFunc(all, func(w *workload) bool { return w.Name == name }) {
				return nil, fmt.Errorf("%s has no workload named %q", path, name)
			}
		}
		all = slices.DeleteFunc(all, func(w *workload) bool { return !slices.Contains(names, w.Name) })
	}
	for _, w := range all {
		if kinds[w.Kind] == nil {
			return nil, fmt.Errorf("workload %q: unknown kind %q; want one of %v", w.Name, w.Kind, slices.Sorted(maps.Keys(kinds)))
		}
		if w.Precision != "" && (w.Precision != "int8" && w.Precision != "bfloat16" || w.Mode != "infer" && w.Mode != "generate") {
			return nil, fmt.Errorf("workload %q: precision %q in mode %s; want int8 or bfloat16, in mode infer or generate",
				w.Name, w.Precision, w.Mode)
		}
		if w.Dtype != "float32" && w.Dtype != "float64" {
			return nil, fmt.Errorf("workload %q: unknown dtype %q; want float32 or float64", w.Name, w.Dtype)
		}
	}
	return all, nil
}

func (w *workload) UnmarshalJSON(text []byte) error {
	type header workload
	*w = workload{Dtype: "float32", random: rand.New(rand.NewPCG(0, 0))}
	if err := json.Unmarshal(text, (*header)(w)); err != nil {
		return err
	}
	err := json.Unmarshal(text, &w.sizes)
	for _, field := range []string{"name", "kind", "mode", "precision", "dtype", "mixed"} {
		delete(w.sizes, field)
	}
	return err
}

// read fills in a struct with the workload's sizes. It refuses a size that has no field
// there, and a mode that is not among modes.
func (w *workload) read(into any, modes ...string) error {
	if !slices.Contains(modes, w.Mode) {
		return fmt.Errorf("kind %s has no mode %q; want one of %v", w.Kind, w.Mode, modes)
	}
	text, err := json.Marshal(w.sizes)
	if err != nil {
		return err
	}
	d := json.NewDecoder(bytes.NewReader(text))
	d.DisallowUnknownFields()
	return d.Decode(into)
}

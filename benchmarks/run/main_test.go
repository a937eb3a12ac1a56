package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nn/nn/device"
)

const tinyMLP = `[{"name":"a","kind":"mlp","mode":"train","batch":3,"sizes":[4,5,2]}]`

// Each file in testdata has small workloads of one family.
func TestEveryKindRunsOnEveryDevice(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.json")
	t.Setenv("NN_MODELS", "../../onnx/testdata")
	tested := map[string]bool{}
	for _, path := range paths {
		workloads, err := load(path, "")
		if err != nil {
			t.Fatal(err)
		}
		for _, w := range workloads {
			tested[w.Kind] = true
			for device := range devices {
				if device != "cpu" && strings.HasSuffix(path, "host.json") {
					continue
				}
				t.Run(w.Kind+"/"+w.Name+"/"+device, func(t *testing.T) { checkTimed(t, config{path: path, only: w.Name, device: device}) })
			}
		}
	}
	for kind := range kinds {
		if !tested[kind] {
			t.Errorf("testdata has no workload of kind %s", kind)
		}
	}
}

// BenchmarkWide is the wide set of workloads without the peer.
func BenchmarkWide(b *testing.B) {
	workloads, err := load("../workloads-wide.json", "")
	if err != nil {
		b.Fatal(err)
	}
	for _, w := range workloads {
		b.Run(w.Name, func(b *testing.B) {
			w.device, w.dir = device.CPU(), b.TempDir()
			call, err := kinds[w.Kind](w)
			if err == nil {
				_, err = w.sample(call, warmUpCalls)
			}
			for err == nil && b.Loop() {
				err = call()
			}
			if err != nil {
				b.Fatal(err)
			}
		})
	}
}

func checkTimed(t *testing.T, c config) {
	t.Helper()
	var out bytes.Buffer
	if err := c.run(&out); err != nil {
		t.Fatal(err)
	}
	var got map[string]any
	err := json.Unmarshal(out.Bytes(), &got)
	if seconds, _ := got["seconds"].(float64); err != nil || got["name"] != c.only || seconds <= 0 {
		t.Errorf("got %q, %v; want one line with the name and a time", out.String(), err)
	}
}

func runText(t *testing.T, c config, text string) (string, error) {
	t.Helper()
	c.path = filepath.Join(t.TempDir(), "workloads.json")
	if err := os.WriteFile(c.path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	err := c.run(&out)
	return out.String(), err
}

func TestOnlyIgnoresOtherWorkloads(t *testing.T) {
	out, err := runText(t, config{device: "cpu", only: "a"}, strings.Replace(tinyMLP, "[", `[{"name":"b","kind":"new"},`, 1))
	if err != nil || !strings.HasPrefix(out, `{"name":"a",`) || strings.Count(out, "\n") != 1 {
		t.Errorf("got %q, %v", out, err)
	}
}

func TestBadRequestsAreNamed(t *testing.T) {
	for _, c := range []struct{ device, only, old, new, want string }{
		{"tpu", "", "", "", `device "tpu"`},
		{"cpu", "a,b", "", "", `no workload named "b"`},
		{"cpu", "", `"mlp"`, `"mlq"`, `unknown kind "mlq"`},
		{"cpu", "", `"train"`, `"grad"`, `no mode "grad"`},
		{"cpu", "", `"batch"`, `"dtype":"int8","batch"`, `unknown dtype "int8"`},
		{"cpu", "", `"batch"`, `"rows"`, `unknown field "rows"`},
		{"cpu", "", `"batch":3,`, "", "shape [0 4]"},
		{"cpu", "", "4,5,2", "4", "sizes is [4]"},
	} {
		out, err := runText(t, config{device: c.device, only: c.only}, strings.Replace(tinyMLP, c.old, c.new, 1))
		if out != "" || err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %q and error %v, want an error with %q", out, err, c.want)
		}
	}
}

package conformance

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/testkit/onnxtest"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/onnx"
)

// TestONNXModels runs each folder of $NN_ONNX, which has the layout of ONNX's own test data.
func TestONNXModels(t *testing.T) {
	root := os.Getenv("NN_ONNX")
	if root == "" {
		t.Skip("NN_ONNX names no folder of models; scripts/test-onnx installs some")
	}
	folders, err := os.ReadDir(root)
	folders = slices.DeleteFunc(folders, func(entry fs.DirEntry) bool { return entry.Type().IsRegular() })
	if err != nil || len(folders) == 0 {
		t.Fatalf("%s has no folders (%v)", root, err)
	}
	for _, folder := range folders {
		file := filepath.Join(root, folder.Name(), "model.onnx")
		t.Run(folder.Name(), func(t *testing.T) {
			for _, d := range optest.Devices() {
				err := fail.Try(func() { checkONNX(file, d) })
				if errors.Is(err, onnx.ErrUnsupported) {
					t.Skip(err)
				}
				if err != nil {
					t.Errorf("on %v: %v", d, err)
				}
			}
		})
	}
}

func checkONNX(file string, d *device.Device) {
	model := fail.Must(nn.NewNetworkModel(fail.Must(onnx.Load(file)), nn.On(d)))
	defer model.Trim()
	frozen, folder := fail.Must(model.Freeze()), filepath.Dir(file)
	sets := fail.Must(filepath.Glob(filepath.Join(folder, "test_data_set_*")))
	if len(sets) == 0 {
		fail.With("there is no test_data_set_*")
	}
	// The frozen model goes first. It refuses to draw random numbers, which no stored output could match.
	ways := []struct {
		name  string
		model onnx.Runner
	}{{"frozen", frozen}, {"live", model}}
	for _, set := range sets {
		inputs, want := tensorsIn(set, "input"), tensorsIn(set, "output")
		for _, way := range ways {
			if err := fail.Try(func() { compareOutputs(fail.Must(way.model.Run(nil, inputs...)), want, folder) }); err != nil {
				fail.With("%s, %s: %w", filepath.Base(set), way.name, err)
			}
		}
	}
}

func compareOutputs(got, want []nn.Value, folder string) {
	if len(got) != len(want) {
		fail.With("got %d outputs, want %d", len(got), len(want))
	}
	for i := range got {
		if err := onnxtest.Compare(got[i], want[i], toleranceOf(folder, want[i])); err != nil {
			fail.With("output %d: %w", i, err)
		}
	}
}

func toleranceOf(folder string, want nn.Value) float64 {
	text, err := os.ReadFile(filepath.Join(folder, "tolerance"))
	switch {
	case !errors.Is(err, fs.ErrNotExist):
		return fail.Must(strconv.ParseFloat(strings.TrimSpace(string(fail.Must(text, err))), 64))
	case dtype.Is(want.Dtype(), dtype.Half):
		return 1e-2
	}
	return 2e-4
}

// tensorsIn reads input_0.pb, input_1.pb and so on.
func tensorsIn(set, kind string) []nn.Value {
	all := make([]nn.Value, len(fail.Must(filepath.Glob(filepath.Join(set, kind+"_*.pb")))))
	for i := range all {
		all[i] = fail.Must(onnx.LoadTensor(filepath.Join(set, fmt.Sprintf("%s_%d.pb", kind, i))))
	}
	return all
}

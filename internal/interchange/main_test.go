package main

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/internal/weightfile"
)

// PyTorch wrote the files in testdata; scripts/interchange -fixtures writes them again.
func TestWeightsFromPyTorchGiveItsOutputs(t *testing.T) {
	for _, n := range networks {
		optest.NoError(t, check(n.build, filepath.Join("testdata", n.name), t.Output()))
	}
	optest.NoError(t, checkPretrained("testdata", t.Output()))
}

func header(t *testing.T, stem string) *weightfile.File {
	f := optest.Must(weightfile.Open(stem + ".safetensors"))
	optest.NoError(t, f.Close())
	return f
}

func TestOurFilesHavePyTorchsNames(t *testing.T) {
	for _, n := range networks {
		theirs, ours := filepath.Join("testdata", n.name), filepath.Join(t.TempDir(), n.name)
		optest.NoError(t, export(n.build, theirs, ours))
		optest.NoError(t, check(n.build, ours, io.Discard))
		got, want := header(t, ours).Tensors, header(t, theirs).Tensors
		for name := range want {
			if got[name] == nil || len(got) != len(want) {
				t.Fatalf("%s: we save %d tensors and PyTorch %d, which include %s", n.name, len(got), len(want), name)
			}
		}

		optest.NoError(t, os.WriteFile(ours+".json", optest.Must(os.ReadFile(theirs+".json")), 0o600))
		optest.WantError(t, check(n.build, ours, io.Discard), "the outputs differ")
	}
}

//go:build unix

package nn_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
)

func TestSaveKeepsTheModeAndOwner(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o022))
	model, path := newModel(mlp()), filepath.Join(t.TempDir(), "model")
	owner := func() [2]uint32 {
		stat := optest.Must(os.Stat(path)).Sys().(*syscall.Stat_t)
		return [2]uint32{stat.Uid, stat.Gid}
	}
	optest.NoError(t, model.Save(path))
	if mode := optest.Must(os.Stat(path)).Mode(); mode != 0o644 {
		t.Errorf("a new file has mode %v", mode)
	}
	_ = os.Chown(path, 1234, 5678) // only root may
	before := owner()
	for _, want := range []fs.FileMode{0o664, 0o666, 0o600, 0o444} {
		optest.NoError(t, os.Chmod(path, want))
		optest.NoError(t, model.Save(path))
		if got := optest.Must(os.Stat(path)).Mode(); got != want || owner() != before {
			t.Errorf("got mode %v and owner %v, want %v and %v", got, owner(), want, before)
		}
	}
}

func TestSaveWritesThroughLinks(t *testing.T) {
	t.Chdir(t.TempDir())
	optest.NoError(t, os.MkdirAll("deep/runs", 0o700))
	links := map[string]string{"runs": "deep/runs", "runs/next": "../target", "latest": "runs/next", "loop": "loop"}
	for _, link := range []string{"runs", "runs/next", "latest", "loop"} {
		optest.NoError(t, os.Symlink(links[link], link))
	}
	model := newModel(mlp())
	for range 2 { // the links dangle the first time
		optest.NoError(t, model.Save("latest"))
		optest.NoError(t, model.Load("deep/target"))
	}
	optest.WantError(t, model.Save("loop"), "loop")
	for link, want := range links {
		if got, err := os.Readlink(link); got != want {
			t.Errorf("%s points to %q (%v), want %q", link, got, err, want)
		}
	}
}

// Hugging Face's cache keeps the files elsewhere, and a folder of links to them.
func TestIndexAndShardsMayBeLinks(t *testing.T) {
	index := shards(t)
	t.Chdir(filepath.Dir(index))
	optest.NoError(t, os.WriteFile("../index", []byte(`{"weight_map": {"weight": "one", "bias": "link"}}`), 0o600))
	optest.NoError(t, os.Symlink("../index", index))
	optest.NoError(t, os.Symlink("../outside", "link"))
	l := layers.NewDense(1, 1)
	optest.NoError(t, newModel(l).Load(filepath.Base(index)))
	optest.Close(t, "the bias", optest.Must(l.Bias.Value()), optest.Of([]float64{3}, 1), 0)
}

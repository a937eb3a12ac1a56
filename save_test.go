package nn_test

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/solver"
)

func tempFile(t testing.TB, content []byte) string {
	path := filepath.Join(t.TempDir(), "model.safetensors")
	optest.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}

func safetensors(header string, data ...byte) []byte {
	return append(append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...), data...)
}

func TestSaveAndLoadAcrossTypesAndDevices(t *testing.T) {
	x := optest.Random32(1, 2, 4)
	for _, from := range optest.Devices() {
		saved, path := newModel(mlp(), nn.On(from)), tempFile(t, []byte("old"))
		optest.NoError(t, saved.Save(path))
		for _, to := range optest.Devices() {
			loaded := newModel(mlp(), nn.Seed(2), nn.Float64(), nn.On(to))
			optest.NoError(t, loaded.Load(path))
			optest.Close(t, "the loaded model", optest.Must(loaded.Predict(optest.Random(1, 2, 4))), optest.Must(saved.Predict(x)), 1e-6)
		}
		if files := optest.Must(os.ReadDir(filepath.Dir(path))); len(files) != 1 {
			t.Fatalf("the folder holds %v", files)
		}
	}
}

func TestFilesUsePyTorchsLayout(t *testing.T) {
	for kind, data := range map[string][]byte{ // 1, 2, 3, -4
		"F16":  {0, 0x3c, 0, 0x40, 0, 0x42, 0, 0xc4},
		"BF16": {0x80, 0x3f, 0, 0x40, 0x40, 0x40, 0x80, 0xc0},
	} {
		path := tempFile(t, safetensors(`{"weight":{"dtype":"`+kind+`","shape":[2,2],"data_offsets":[0,8]}}`, data...))
		model := newModel(layers.NewDense(2, 2, layers.NoBias()))
		optest.NoError(t, model.Load(path))
		optest.Close(t, kind, optest.Must(model.Predict(optest.Of([]float32{10, 1}, 2))), optest.Of([]float64{12, 26}, 2), 0)

		optest.NoError(t, model.Save(path))
		file := optest.Must(os.ReadFile(path))
		if want := optest.Must(binary.Append(nil, binary.LittleEndian, []float32{1, 2, 3, -4})); !bytes.HasSuffix(file, want) {
			t.Fatalf("the saved file is %q", file)
		}
	}
}

func TestMismatchListsEverythingAndChangesNothing(t *testing.T) {
	path, x := tempFile(t, nil), optest.Random32(1, 2, 4)
	source := newModel(nn.Chain(layers.NewDense(4, 7), layers.NewDense(7, 7, layers.NoBias()), layers.NewDense(7, 2, layers.NoBias())), nn.Seed(5))
	optest.NoError(t, source.Save(path))
	model := newModel(mlp())
	before := optest.Must(model.Predict(x))
	optest.WantError(t, model.Load(path), "extra: 1.weight [7 7]", "misshapen: 2.weight is [2 7] in the file, [3 7] in the model", "missing: 2.bias [3]")
	optest.WantError(t, model.Load(path, nn.Partial()), "misshapen: 2.weight")
	optest.WantError(t, model.Load(path, nn.Partial(), nn.Rename(func(name string) string { return "module." + name })), "missing: 0.weight")
	optest.Close(t, "the model", optest.Must(model.Predict(x)), before, 0)

	optest.NoError(t, model.Load(path, nn.Partial(), nn.Rename(func(name string) string { return strings.Replace(name, "2.", "head.", 1) })))
	optest.Close(t, "the shared weight", optest.Must(model.Params()[0].Param.Value()), optest.Must(source.Params()[0].Param.Value()), 0)
}

func TestTiedParameterIsSavedUnderEachName(t *testing.T) {
	path, shared := tempFile(t, nil), layers.NewDense(2, 2)
	tied, apart := newModel(nn.Chain(shared, shared)), newModel(nn.Chain(layers.NewDense(2, 2), layers.NewDense(2, 2)))
	optest.NoError(t, apart.Save(path))
	optest.WantError(t, tied.Load(path), "0.weight and 1.weight", "differ")
	optest.NoError(t, tied.Save(path))
	optest.NoError(t, apart.Load(path))
	x := optest.Random32(1, 2)
	optest.Close(t, "the untied model", optest.Must(apart.Predict(x)), optest.Must(tied.Predict(x)), 0)
}

func TestAttachments(t *testing.T) {
	path, model, labels := tempFile(t, nil), newModel(mlp()), []string{"cat", "dog"}
	optest.NoError(t, model.Attach("labels", &labels))
	optest.NoError(t, model.Save(path))
	labels = nil
	optest.NoError(t, model.Load(path))
	var alone []string
	optest.NoError(t, nn.LoadAttachment(path, "labels", &alone))
	if got := strings.Join(append(labels, alone...), " "); got != "cat dog cat dog" {
		t.Fatalf("got %q", got)
	}
	optest.WantError(t, nn.LoadAttachment(path, "sizes", &alone), `no attachment "sizes"`)
	optest.WantError(t, nn.LoadAttachment(path, "labels", new(int)), `"labels"`, "int")
	optest.WantError(t, model.Attach("labels", labels), "pointer")
}

var badFiles = map[string][]byte{
	"not a safetensors": []byte("epoch,loss\n1,0.5\n"),
	"0 bytes":           {},
	"torch.save":        []byte("PK\x03\x04\x00\x00\x08\x08\x00\x00"),
	"header alone":      safetensors(`{"weight":{}}`)[:12],
	"corrupt":           safetensors(`{"weight":{"dtype":"F32","shape":[4294967296,4294967296],"data_offsets":[0,0]}}`),
	"cut short":         safetensors(`{"weight":{"dtype":"F32","shape":[1,1],"data_offsets":[0,4]}}`, 0, 0),
	"has type F8_E4M3":  safetensors(`{"weight":{"dtype":"F8_E4M3","shape":[1,1],"data_offsets":[0,1]}}`, 0),
	"format version":    safetensors(`{"__metadata__":{"nn.version":"99"}}`),
}

func TestBadFiles(t *testing.T) {
	model := newModel(layers.NewDense(1, 1, layers.NoBias()))
	for cause, content := range badFiles {
		path := tempFile(t, content)
		optest.WantError(t, model.Load(path), path, cause)
	}
	optest.WantError(t, model.Save(t.TempDir()), "not a regular file")
	optest.WantError(t, model.Save(filepath.Join(t.TempDir(), "missing", "model")), "missing")
}

func FuzzLoad(f *testing.F) {
	f.Add(safetensors(`{"weight":{"dtype":"F32","shape":[1,1],"data_offsets":[0,4]}}`, 0, 0, 0, 0))
	for _, content := range badFiles {
		f.Add(content)
	}
	model := newModel(layers.NewDense(1, 1, layers.NoBias()))
	f.Fuzz(func(t *testing.T, content []byte) {
		if err := model.Load(tempFile(t, content)); err != nil && strings.Contains(err.Error(), ": panic: ") {
			t.Fatal(err)
		}
	})
}

func TestOnlyAttachmentsAreLimitedByTheHeader(t *testing.T) {
	model, path, long := newModel(mlp()), tempFile(t, nil), strings.Repeat("a", 100_000_000)
	objective := optest.Must(model.Objective(func(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) { return s.Forward(in...) }))
	optest.NoError(t, objective.SaveCheckpoint(path, solver.NewSGD(1), long))
	optest.NoError(t, model.Attach("long", &long))
	optest.WantError(t, model.Save(path), "attachments", "90000000")
	optest.NoError(t, objective.LoadCheckpoint(path, solver.NewSGD(1), nil))
}

package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/exporttest"
	"github.com/nn/nn/internal/testkit/onnxtest"
	"github.com/nn/nn/internal/testkit/optest"
)

func TestExportFinetune(t *testing.T) {
	path := filepath.Join(t.TempDir(), "m.onnx")
	optest.NoError(t, os.WriteFile(path, onnxtest.File(onnxtest.Classifier()), 0o600))
	body := optest.Must(loadBody(path, ""))
	format := optest.Must(formatOf(body, 8))
	exporttest.Check(t, optest.Must(withHead(body, format, 2, nn.Seed(1))), func(batch, _ int) []nn.Value {
		return []nn.Value{optest.Random32(1, batch, 3, format.Height, format.Width)}
	})
}

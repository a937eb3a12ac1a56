package main

import (
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/testkit/onnxtest"
	"github.com/nn/nn/onehot"
)

func writeShades(dir string, shade func(level uint8) color.Color) {
	fail.Check(os.MkdirAll(dir, 0o700))
	for i := range uint8(10) {
		picture := image.NewRGBA(image.Rect(0, 0, 9, 9))
		draw.Draw(picture, picture.Rect, image.NewUniform(shade(160+10*i)), image.Point{}, draw.Src)
		file := fail.Must(os.Create(filepath.Join(dir, fmt.Sprint(i, ".png"))))
		fail.Check(png.Encode(file, picture))
		fail.Check(file.Close())
	}
}

func TestLearnsColours(t *testing.T) {
	dir := t.TempDir()
	c := config{model: filepath.Join(dir, "m.onnx"), dir: filepath.Join(dir, "images"), save: filepath.Join(dir, "w.safetensors"),
		device: "cpu", epochs: 10, batch: 4, rate: 0.03, seed: 1}
	fail.Check(os.WriteFile(c.model, onnxtest.File(onnxtest.Classifier()), 0o600))
	writeShades(filepath.Join(c.dir, "red"), func(level uint8) color.Color { return color.RGBA{R: level, A: 255} })
	writeShades(filepath.Join(c.dir, "blue"), func(level uint8) color.Color { return color.RGBA{B: level, A: 255} })
	for _, c.cut = range []string{"", "active"} {
		c.unfreeze = c.cut != ""
		var out strings.Builder
		if err := c.run(t.Context(), &out); err != nil || !strings.HasSuffix(out.String(), "held-out accuracy: 1.0000\n") {
			t.Fatalf("got the error %v after\n%s", err, &out)
		}
	}
	var classes onehot.Strings
	if err := nn.LoadAttachment(c.save, "classes", &classes); err != nil || classes.Len() != 2 {
		t.Errorf("got %d classes, %v", classes.Len(), err)
	}
}

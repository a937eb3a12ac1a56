package main

import (
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/testkit/onnxtest"
)

// bands writes a model whose classes are the blank, the three colours and the space. It reads squares.
func bands(t *testing.T, letters string) config {
	t.Helper()
	dir := t.TempDir()
	c := config{model: filepath.Join(dir, "m.onnx"), letters: filepath.Join(dir, "letters.txt"), device: "cpu",
		images: []string{filepath.Join(dir, "line.png")}}
	fail.Check(os.WriteFile(c.letters, []byte(letters), 0o600))
	fail.Check(os.WriteFile(c.model, onnxtest.File(onnxtest.Graph("y", "x", onnxtest.Tensor("shape", []int64{1, 3, -1}),
		onnxtest.Tensor("w", [][]float32{{1, 1, -1, -1, -1}, {1, -1, 1, -1, -1}, {1, -1, -1, 1, -1}}),
		onnxtest.Node("squares", "AveragePool", "x", "kernel_shape", []int64{48, 48}, "strides", []int64{48, 48}),
		onnxtest.Node("row", "Reshape", "squares shape"),
		onnxtest.Node("steps", "Transpose", "row", "perm", []int64{0, 2, 1}),
		onnxtest.Node("y", "MatMul", "steps w"))), 0o600))
	red, blue := color.RGBA{R: 255, A: 255}, color.RGBA{B: 255, A: 255}
	squares := []color.Color{red, red, color.White, red, color.Black, blue}
	line := image.NewRGBA(image.Rect(0, 0, 10*len(squares), 10))
	for i, square := range squares {
		draw.Draw(line, image.Rect(10*i, 0, 10*i+10, 10), image.NewUniform(square), image.Point{}, draw.Src)
	}
	file := fail.Must(os.Create(c.images[0]))
	defer file.Close()
	fail.Check(png.Encode(file, line))
	return c
}

func TestReadsALine(t *testing.T) {
	for i, letters := range []string{"b\ng\n红", "\ufeffb \r\ng\r\n红\r\n\r\n"} {
		var out strings.Builder
		c := bands(t, letters)
		c.int8 = i == 1
		if err := c.run(&out); err != nil || out.String() != "红红 b\n" {
			t.Errorf("got %q, %v", &out, err)
		}
	}
}

func TestLettersMustSuitTheModel(t *testing.T) {
	if err := bands(t, "b\ng").run(new(strings.Builder)); err == nil || !strings.Contains(err.Error(), "there are 4 letters") {
		t.Errorf("got %v", err)
	}
}

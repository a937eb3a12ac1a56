package data_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/gif"
	"image/jpeg"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/image/bmp"
	"golang.org/x/image/tiff"
	"gorgonia.org/tensor"

	"github.com/nn/nn/data"
	"github.com/nn/nn/internal/testkit/optest"
)

// arrays.npz is from numpy.savez_compressed; most of it is arange(-5, 19).reshape(2, 3, 4).
const npz = "testdata/arrays.npz"

func TestNumPyArrays(t *testing.T) {
	counting := make([]int, 24)
	for i := range counting {
		counting[i] = i - 5
	}
	for name, got := range optest.Must(data.LoadNPZ(npz, "f2", "f4", "f8", "i1", "i2", "i4", "i8", "big_f4", "big_i2", "fortran")) {
		optest.Close(t, name, optest.Must(data.Convert(got, tensor.Float32)), optest.Of(counting, 2, 3, 4), 0)
	}
	others := optest.Must(data.LoadNPZ(npz, "mask", "scalar", "complex"))
	optest.Close(t, "scalar", others["scalar"], optest.Of([]int{7}), 0)
	if mask := others["mask"].Uint8s(); mask[5] != 0 || mask[6] != 1 || others["complex"].Complex64s()[0] != 1+2i {
		t.Fatalf("got %v", others)
	}
	_, err := data.LoadNPZ(npz)
	optest.WantError(t, err, "words", "<U2", "numbers")
	_, err = data.LoadNPZ(npz, "x")
	optest.WantError(t, err, `no array "x"`, `"fortran"`)
}

func npy(shape string, body int) []byte {
	header := fmt.Sprintf("{'descr': '<f4', 'fortran_order': False, 'shape': %s, }\n", shape)
	return slices.Concat(binary.LittleEndian.AppendUint16([]byte("\x93NUMPY\x01\x00"), uint16(len(header))), []byte(header), make([]byte, body))
}

var badNPY = map[string][]byte{
	"not a .npy":    []byte("PK\x03\x04"),
	"only 7 follow": npy("(2,)", 7),
	"more follow":   npy("(2,)", 9),
	"only 0 follow": npy("(60000, 1000000)", 0),
	"limit":         npy("(4294967296, 4294967296)", 0),
	"out of range":  npy("(99999999999999999999,)", 0),
	"65535":         []byte("\x93NUMPY\x02\x00\xff\xff\xff\xff"),
}

func TestBadNPY(t *testing.T) {
	for cause, content := range badNPY {
		_, err := data.ReadNPY(bytes.NewReader(content))
		optest.WantError(t, err, cause)
	}
}

func FuzzNPY(f *testing.F) {
	f.Add(npy("(2, 1)", 8))
	for _, content := range badNPY {
		f.Add(content)
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		if _, err := data.ReadNPY(bytes.NewReader(content)); err != nil && strings.HasPrefix(err.Error(), "npy: panic") {
			t.Fatal(err)
		}
	})
}

func writeImage(t *testing.T, path string, side int, c color.Color) {
	picture := image.NewNRGBA(image.Rect(0, 0, side, side))
	for i := range side * side {
		picture.Set(i%side, i/side, c)
	}
	var file bytes.Buffer
	if strings.HasSuffix(path, "png") {
		optest.NoError(t, png.Encode(&file, picture))
	} else {
		optest.NoError(t, jpeg.Encode(&file, picture, &jpeg.Options{Quality: 100}))
	}
	optest.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	optest.NoError(t, os.WriteFile(path, file.Bytes(), 0o600))
}

func TestImageFolder(t *testing.T) {
	dir := t.TempDir()
	red := color.NRGBA{255, 0, 0, 255}
	writeImage(t, filepath.Join(dir, "dog", "a.png"), 2, red)
	writeImage(t, filepath.Join(dir, "dog", "more", "B.JPG"), 16, color.NRGBA{0, 0, 255, 255})
	writeImage(t, filepath.Join(dir, "cat", "clear.png"), 5, color.NRGBA{})
	writeImage(t, filepath.Join(dir, ".cache", "a.png"), 2, red)
	for _, stray := range []string{"cat/._clear.png", "cat/Thumbs.db", "README.txt"} {
		optest.NoError(t, os.WriteFile(filepath.Join(dir, stray), []byte("stray"), 0o600))
	}
	images, classes, err := data.ImageFolder(dir, data.ImageFormat{Height: 1, Width: 2})
	if optest.NoError(t, err); images.Len() != 3 || !slices.Equal(classes.Labels(), []string{"cat", "dog"}) {
		t.Fatalf("found %d images of %v", images.Len(), classes)
	}
	batch := optest.Must(images.Batch([]int{1, 2, 0}))
	optest.Close(t, "pixels", batch[0], optest.Of([]int{1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1}, 3, 3, 1, 2), 0.01)
	if got := ints(batch[1]); !slices.Equal(got, []int{1, 1, 0}) {
		t.Fatalf("classes are %v", got)
	}
	gray := optest.Must(data.LoadImages(data.ImageFormat{Height: 2, Width: 2, Gray: true}, filepath.Join(dir, "dog", "a.png")))
	optest.Close(t, "gray", gray, optest.Of([]float64{0.299, 0.299, 0.299, 0.299}, 1, 1, 2, 2), 1e-7)

	optest.NoError(t, os.WriteFile(filepath.Join(dir, "dog", "a.png"), []byte("<html>"), 0o600))
	_, err = images.Batch([]int{1})
	optest.WantError(t, err, "a.png", "not a PNG, JPEG")
	_, _, err = data.ImageFolder(filepath.Join(dir, "cat"), data.ImageFormat{Height: 1, Width: 1})
	optest.WantError(t, err, "no folders")
	_, _, err = data.ImageFolder(dir, data.ImageFormat{})
	optest.WantError(t, err, "height 0")
}

func TestImageFolderLeavesNoImageOut(t *testing.T) {
	dir, elsewhere, format := t.TempDir(), t.TempDir(), data.ImageFormat{Height: 1, Width: 1}
	red := image.NewPaletted(image.Rect(0, 0, 1, 1), color.Palette{color.NRGBA{255, 0, 0, 255}})
	for _, name := range []string{"a.jfif", "b", "c.jpg_large"} {
		writeImage(t, filepath.Join(dir, "cat", name), 1, red.Palette[0])
	}
	var asBMP, asGIF, asTIFF bytes.Buffer
	optest.NoError(t, errors.Join(bmp.Encode(&asBMP, red), gif.Encode(&asGIF, red, nil), tiff.Encode(&asTIFF, red, nil)))
	// A lossless WebP of one pixel, whose five prefix codes each have one symbol.
	const asWebP = "RIFF\x18\x00\x00\x00WEBPVP8L\x0c\x00\x00\x00\x2f\x00\x00\x00\x00\x88\xfe\x47\xff\x03\x00\x00"
	for name, content := range map[string]string{"d.bmp": asBMP.String(), "e.gif": asGIF.String(), "f.tiff": asTIFF.String(), "g.webp": asWebP} {
		optest.NoError(t, os.WriteFile(filepath.Join(dir, "cat", name), []byte(content), 0o600))
	}
	check := func(want int) {
		images, _, err := data.ImageFolder(dir, format)
		if optest.NoError(t, err); images.Len() != want {
			t.Fatalf("found %d images, want %d", images.Len(), want)
		}
		optest.Close(t, "pixels", optest.Must(images.Batch(upTo(want)))[0], optest.Of(slices.Repeat([]int{1, 0, 0}, want), want, 3, 1, 1), 0.01)
	}
	check(7)
	writeImage(t, filepath.Join(elsewhere, "a.png"), 1, red.Palette[0])
	if err := os.Symlink(elsewhere, filepath.Join(dir, "cat", "linked")); err != nil {
		t.Skip(err)
	}
	check(8)
	optest.NoError(t, os.Symlink(dir, filepath.Join(elsewhere, "up")))
	_, _, err := data.ImageFolder(dir, format)
	optest.WantError(t, err, "up is a link")
	optest.NoError(t, os.WriteFile(filepath.Join(dir, "cat", "IMG.HEIC"), nil, 0o600))
	_, _, err = data.ImageFolder(dir, format)
	optest.WantError(t, err, "IMG.HEIC", "convert")
}

package data_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/jpeg"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/nn/nn/data"
	"github.com/nn/nn/internal/testkit/optest"
)

// oriented returns a JPEG whose blocks are stored as the greys 0 1 2 over 3 4 5, times 51.
func oriented(orientation byte) []byte {
	blocks := image.NewGray(image.Rect(0, 0, 24, 16))
	for i := range blocks.Pix {
		blocks.Pix[i] = uint8(51 * (i/24/8*3 + i%24/8))
	}
	var file bytes.Buffer
	_ = jpeg.Encode(&file, blocks, &jpeg.Options{Quality: 100})
	exif := "\xff\xe1\x00\x22Exif\x00\x00MM\x00\x2a\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00" + string(orientation) + "\x00\x00\x00\x00\x00\x00"
	return slices.Insert(file.Bytes(), 2, []byte(exif)...)
}

func fileWith(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	optest.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}

func TestJPEGIsTurnedUpright(t *testing.T) {
	for orientation, rows := range []string{"012 345", "012 345", "210 543", "543 210", "345 012", "03 14 25", "30 41 52", "52 41 30", "25 14 03", "012 345"} {
		blocks := bytes.Fields([]byte(rows))
		format := data.ImageFormat{Height: 8 * len(blocks), Width: 8 * len(blocks[0]), Gray: true}
		want := make([]float64, format.Height*format.Width)
		for i := range want {
			want[i] = float64(blocks[i/format.Width/8][i%format.Width/8]-'0') / 5
		}
		got := optest.Must(data.LoadImages(format, fileWith(t, oriented(byte(orientation)))))
		optest.Close(t, fmt.Sprint("orientation ", orientation), got, optest.Of(want, 1, 1, format.Height, format.Width), 0.01)
	}
}

func TestLossyWebPHasItsFullRange(t *testing.T) {
	// Plain images of 2×2 pixels, encoded by libwebp. The last is black with an alpha of 0.2.
	for encoded, want := range map[string][]float64{
		"UklGRiYAAABXRUJQVlA4IBoAAAAwAQCdASoCAAIAAAAAJaQAA3AA/v/e3PAAAA==":                                         {1, 1, 1},
		"UklGRiYAAABXRUJQVlA4IBoAAAAwAQCdASoCAAIAAAAAJaQAA3AA/v/fbtQAAA==":                                         {0, 0, 0},
		"UklGRjoAAABXRUJQVlA4IC4AAABwAQCdASoCAAIAAAAAJaACdAF1AAD+/qV0QfFy//9XOf//Vzn//1c5/9WaAAAA":                 {0.784, 0.153, 0.349},
		"UklGRkYAAABXRUJQVlA4WAoAAAAQAAAAAQAAAQAAQUxQSAUAAAAAMzMzMwBWUDggGgAAADABAJ0BKgIAAgAAAAAlpAADcAD+/99u1AAA": {0.8, 0.8, 0.8},
	} {
		path := fileWith(t, optest.Must(base64.StdEncoding.DecodeString(encoded)))
		got := optest.Must(data.LoadImages(data.ImageFormat{Height: 1, Width: 1}, path))
		optest.Close(t, fmt.Sprint(want), got, optest.Of(want, 1, 3, 1, 1), 1.5/255)
	}
}

func TestSixteenBitsAreKept(t *testing.T) {
	bounds := image.Rect(0, 0, 4096, 2)
	for _, picture := range []draw.Image{image.NewGray16(bounds), image.NewRGBA64(bounds)} {
		want := make([]float64, 4096)
		for x := range want {
			want[x] = float64(x) / 65535
			picture.Set(x, 0, color.Gray16{Y: uint16(x)})
			picture.Set(x, 1, color.Gray16{Y: uint16(x)})
		}
		var file bytes.Buffer
		optest.NoError(t, png.Encode(&file, picture))
		path := fileWith(t, file.Bytes())
		whole := optest.Must(data.LoadImages(data.ImageFormat{Height: 2, Width: 4096}, path))
		optest.Close(t, "colour", whole, optest.Of(slices.Repeat(want, 6), 1, 3, 2, 4096), 1e-7)
		scaled := optest.Must(data.LoadImages(data.ImageFormat{Height: 1, Width: 4096, Gray: true}, path))
		optest.Close(t, "scaled", scaled, optest.Of(want, 1, 1, 1, 4096), 2.0/65535)
	}
}

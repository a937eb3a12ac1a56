package data

import (
	"fmt"
	"image"
	"image/color"
	_ "image/gif"  // registers the format
	_ "image/jpeg" // likewise
	_ "image/png"  // likewise
	"io"
	"math"
	"os"

	"github.com/bep/imagemeta"
	_ "golang.org/x/image/bmp" // likewise
	"golang.org/x/image/draw"
	_ "golang.org/x/image/tiff" // likewise
	_ "golang.org/x/image/webp" // likewise

	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/fail"
)

const imageFormats = "PNG, JPEG, WebP, BMP, GIF or TIFF"

// withEXIF has the formats that may state an orientation.
var withEXIF = map[string]imagemeta.ImageFormat{"jpeg": imagemeta.JPEG, "webp": imagemeta.WebP, "tiff": imagemeta.TIFF}

// picture is an image as it is stored, and how to turn it upright.
type picture struct {
	image.Image
	turn turn
}

// turn says where an upright pixel is stored: its axes are swapped, and then each is reversed.
type turn struct{ swap, reverseX, reverseY bool }

// turns has each EXIF orientation but 1, which is upright.
var turns = map[uint16]turn{
	2: {false, true, false}, 3: {false, true, true}, 4: {false, false, true},
	5: {true, false, false}, 6: {true, false, true}, 7: {true, true, true}, 8: {true, true, false},
}

func loadPicture(path string) (p picture, err error) {
	file, err := os.Open(path)
	if err != nil {
		return p, err
	}
	defer file.Close()
	defer fail.Guard(path, &err)
	fromStart := func() io.ReadSeeker { return io.NewSectionReader(file, 0, math.MaxInt64) }
	header, format, err := image.DecodeConfig(fromStart())
	if err != nil {
		return p, fmt.Errorf("not a %s image: %w", imageFormats, err)
	}
	fail.Check(checkPixels(header, format, fail.Must(file.Stat()).Size()))
	if container, ok := withEXIF[format]; ok {
		p.turn = orientation(fromStart(), container)
	}
	p.Image, _, err = image.Decode(fromStart())
	if err == nil && format == "webp" {
		widenLevels(p.Image)
	}
	return p, err
}

// widenLevels takes a lossy WebP, whose black is 16 and white 235, to the full range that package image assumes.
func widenLevels(m image.Image) {
	widen := func(plane []uint8, zero, span, wantZero float32) {
		for i, level := range plane {
			plane[i] = uint8(min(max((float32(level)-zero)*(255/span)+wantZero+0.5, 0), 255))
		}
	}
	switch m := m.(type) {
	case *image.NYCbCrA:
		widenLevels(&m.YCbCr)
	case *image.YCbCr:
		widen(m.Y, 16, 219, 0)
		widen(m.Cb, 128, 224, 128)
		widen(m.Cr, 128, 224, 128)
	}
}

// checkPixels refuses a header before a decoder allocates all that it claims.
func checkPixels(header image.Config, format string, fileSize int64) error {
	w, h := header.Width, header.Height
	if min(w, h) < 1 || max(w, h) > MaxSide || h > MaxPixels/w {
		return fmt.Errorf("the image has %d×%d pixels, want 1 to %d a side and at most %d in all", w, h, MaxSide, MaxPixels)
	}
	const deflateRatio = 1032
	perByte := int64(deflateRatio / 2) // a PNG with 16 bits or more a pixel
	if _, paletted := header.ColorModel.(color.Palette); format == "jpeg" {
		perByte = 8 * 64 // a bit for each block
	} else if paletted || header.ColorModel == color.GrayModel {
		perByte = 8 * deflateRatio
	}
	// The other formats can hold a plain image of any size in a few bytes.
	if (format == "png" || format == "jpeg" || format == "bmp") && int64(w*h) > perByte*fileSize {
		return fmt.Errorf("the file is cut short: its %d bytes cannot hold %d×%d pixels", fileSize, w, h)
	}
	const widestPixel = 8 // 16-bit RGBA
	return pool.CheckRoom(w*h, widestPixel)
}

// orientation takes an image with damaged metadata as upright, as viewers do.
func orientation(r io.ReadSeeker, container imagemeta.ImageFormat) (t turn) {
	_, _ = imagemeta.Decode(imagemeta.Options{R: r, ImageFormat: container, Sources: imagemeta.EXIF,
		ShouldHandleTag: func(tag imagemeta.TagInfo) bool { return tag.Tag == "Orientation" && tag.Namespace == "IFD0" },
		HandleTag: func(tag imagemeta.TagInfo) error {
			if code, ok := tag.Value.(uint16); ok {
				t = turns[code]
			}
			return imagemeta.ErrStopWalking
		}})
	return t
}

// isDeep reports whether an image has 16 bits a channel.
func isDeep(m image.Image) bool {
	switch m.(type) {
	case *image.Gray16, *image.RGBA64, *image.NRGBA64:
		return true
	}
	return false
}

// centred returns the largest rectangle in the middle of r that has the aspect of size.
func centred(r image.Rectangle, size image.Point) image.Rectangle {
	scale := min(float64(r.Dx())/float64(size.X), float64(r.Dy())/float64(size.Y))
	inner := image.Pt(max(1, int(math.Round(scale*float64(size.X)))), max(1, int(math.Round(scale*float64(size.Y)))))
	return image.Rectangle{Max: inner}.Add(r.Min).Add(r.Size().Sub(inner).Div(2))
}

// fitted draws an image over white at another size.
func fitted(from image.Image, size image.Point, fit Fit) draw.Image {
	part, to := from.Bounds(), image.Rectangle{Max: size}
	switch fit {
	case Cover:
		part = centred(part, size)
	case Contain:
		to = centred(to, part.Size())
	default:
	}
	return stretched(from, part, to, size)
}

// stretched draws a part of an image on a white canvas: an *image.RGBA or, if it is deep, an *image.RGBA64.
func stretched(from image.Image, part, to image.Rectangle, size image.Point) draw.Image {
	have := part.Size()
	if have.X < to.Dx() && have.Y > to.Dy() { // the scaler would widen every row first, at 32 bytes a pixel
		lower := image.Rect(0, 0, have.X, to.Dy())
		return stretched(stretched(from, part, lower, lower.Max), lower, to, size)
	}
	fail.Check(pool.CheckRoom(size.X*max(have.Y, size.Y), 32))
	var canvas draw.Image
	if isDeep(from) {
		canvas = image.NewRGBA64(image.Rectangle{Max: size})
	} else {
		canvas = image.NewRGBA(image.Rectangle{Max: size})
	}
	draw.Draw(canvas, canvas.Bounds(), image.NewUniform(color.White), image.Point{}, draw.Src)
	if have == to.Size() {
		draw.Draw(canvas, to, from, part.Min, draw.Over)
	} else {
		draw.BiLinear.Scale(canvas, to, from, part, draw.Over, nil)
	}
	return canvas
}

func (f ImageFormat) fill(dst []float32, p picture) {
	size := image.Pt(f.Width, f.Height)
	if p.turn.swap {
		size = image.Pt(f.Height, f.Width)
	}
	var stored []byte
	pixelBytes, white := 4, float32(math.MaxUint8)
	switch canvas := fitted(p.Image, size, f.Fit).(type) {
	case *image.RGBA:
		stored = canvas.Pix
	case *image.RGBA64:
		stored, pixelBytes, white = canvas.Pix, 8, math.MaxUint16
	}
	first, across, down := 0, pixelBytes, pixelBytes*size.X
	if p.turn.reverseX {
		first, across = first+(size.X-1)*across, -across
	}
	if p.turn.reverseY {
		first, down = first+(size.Y-1)*down, -down
	}
	if p.turn.swap {
		across, down = down, across
	}
	pixels := f.Height * f.Width
	for y := range f.Height {
		for x := range f.Width {
			i, pixel := y*f.Width+x, stored[first+y*down+x*across:]
			r, g, b := float32(pixel[0]), float32(pixel[1]), float32(pixel[2])
			if pixelBytes == 8 { // big-endian
				r, g, b = 256*r+g, 256*b+float32(pixel[3]), 256*float32(pixel[4])+float32(pixel[5])
			}
			if f.Gray {
				dst[i] = float32(299*float64(r)+587*float64(g)+114*float64(b)) / (1000 * white)
			} else {
				dst[i], dst[pixels+i], dst[2*pixels+i] = r/white, g/white, b/white
			}
		}
	}
}

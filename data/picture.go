package data

import (
	"fmt"
	"image"
	"image/color"
	_ "image/jpeg" // registers the format
	_ "image/png"  // likewise
	"io"
	"math"
	"os"

	"github.com/bep/imagemeta"
	"golang.org/x/image/draw"

	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/fail"
)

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
		return p, fmt.Errorf("not a PNG or JPEG image: %w", err)
	}
	fail.Check(checkPixels(header, format, fail.Must(file.Stat()).Size()))
	if format == "jpeg" {
		p.turn = orientation(fromStart())
	}
	p.Image, _, err = image.Decode(fromStart())
	return p, err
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
	if int64(w*h) > perByte*fileSize {
		return fmt.Errorf("the file is cut short: its %d bytes cannot hold %d×%d pixels", fileSize, w, h)
	}
	const widestPixel = 8 // 16-bit RGBA
	return pool.CheckMemory(w*h, widestPixel)
}

// orientation takes a JPEG with damaged metadata as upright, as viewers do.
func orientation(r io.ReadSeeker) (t turn) {
	_, _ = imagemeta.Decode(imagemeta.Options{R: r, ImageFormat: imagemeta.JPEG, Sources: imagemeta.EXIF,
		ShouldHandleTag: func(tag imagemeta.TagInfo) bool { return tag.Tag == "Orientation" && tag.Namespace == "IFD0" },
		HandleTag: func(tag imagemeta.TagInfo) error {
			if code, ok := tag.Value.(uint16); ok {
				t = turns[code]
			}
			return imagemeta.ErrStopWalking
		}})
	return t
}

// stretched draws an image over white at another size.
func stretched(from image.Image, size image.Point) *image.RGBA {
	have := from.Bounds().Size()
	if have.X < size.X && have.Y > size.Y { // the scaler would widen every row first, at 32 bytes a pixel
		return stretched(stretched(from, image.Pt(have.X, size.Y)), size)
	}
	canvas := image.NewRGBA(image.Rectangle{Max: size})
	draw.Draw(canvas, canvas.Rect, image.NewUniform(color.White), image.Point{}, draw.Src)
	if have == size {
		draw.Draw(canvas, canvas.Rect, from, from.Bounds().Min, draw.Over)
	} else {
		draw.BiLinear.Scale(canvas, canvas.Rect, from, from.Bounds(), draw.Over, nil)
	}
	return canvas
}

func (f ImageFormat) fill(dst []float32, p picture) {
	size := image.Pt(f.Width, f.Height)
	if p.turn.swap {
		size = image.Pt(f.Height, f.Width)
	}
	canvas := stretched(p.Image, size)
	first, across, down := 0, 4, canvas.Stride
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
			i, pixel := y*f.Width+x, canvas.Pix[first+y*down+x*across:]
			r, g, b := float32(pixel[0]), float32(pixel[1]), float32(pixel[2])
			if f.Gray {
				dst[i] = (299*r + 587*g + 114*b) / 255000
			} else {
				dst[i], dst[pixels+i], dst[2*pixels+i] = r/255, g/255, b/255
			}
		}
	}
}

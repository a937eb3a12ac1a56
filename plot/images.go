package plot

import (
	"cmp"
	"fmt"
	"image"
	"image/color"
	"math"
	"slices"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
)

const maxImages, maxValues = 1024, 1 << 26

// Images draws a grid of up to 1024 images, with 2²⁶ values in all: [height, width], [n, height, width]
// or [n, channels, height, width], such as a convolution's filters. Three channels are red, green and
// blue; any other number gives an image for each. The lowest value is black, the highest white, and
// one that is NaN or infinite magenta.
func Images(images device.Value, options ...ImageOption) (_ *Figure, err error) {
	defer fail.Guard("plot of images", &err)
	s, a := settingsOf(options, ImageOption.setImages), fail.Must(array.Of(images))
	if a.Classes > 0 || a.Rank() < 2 || a.Rank() > 4 || a.Len() == 0 {
		return nil, fmt.Errorf("the images are %v, want dense [height width], [n height width] or [n channels height width], not empty", a.Spec)
	}
	height, width, channels := a.Shape[a.Rank()-2], a.Shape[a.Rank()-1], 1
	if a.Rank() == 4 && a.Shape[1] == 3 && !s.signed {
		channels = 3
	}
	n := a.Len() / (channels * height * width)
	if n > maxImages || a.Len() > maxValues {
		return nil, fmt.Errorf("shape %v is %d images with %d values; the limits are %d and %d", a.Shape, n, a.Len(), maxImages, maxValues)
	}
	g := sheet{columns: min(n, cmp.Or(s.columns, max(8, int(math.Ceil(math.Sqrt(float64(n))))))), aspect: vg.Length(height) / vg.Length(width)}
	if len(s.labels) > 0 {
		g.captions, g.below = s.names(n, "images"), 1.5*textSize
	}
	values := fail.Must(a.Floats())
	shades := scaleOf(values, s.signed)
	for one := range slices.Chunk(values, len(values)/n) {
		if s.scaleEach {
			shades = scaleOf(one, s.signed)
		}
		g.tiles = append(g.tiles, shades.image(one, channels, height, width))
	}
	if channels == 1 && (n == 1 || !s.scaleEach) {
		g.bar, g.right = &shades, barRoom
	}
	// Small images get about 72 pixels, and more if they are few; the grid stays within a page.
	longer := max(vg.Length(max(height, width)), 72, 360/vg.Length(g.columns)) * pixel
	tile := max(min(longer/max(g.aspect, 1), 760*pixel/vg.Length(g.columns)), pixel)
	size := g.size(tile)
	return s.render(fmt.Sprintf("images %v", a.Shape), int(size.X/pixel), int(size.Y/pixel), g.paint), nil
}

// scale maps values to shades.
type scale struct {
	low, high float64
	signed    bool
}

func scaleOf(values []float64, signed bool) scale {
	low, high := math.Inf(1), math.Inf(-1)
	for _, v := range values {
		if finite(v) {
			low, high = min(low, v), max(high, v)
		}
	}
	if low > high {
		low, high = 0, 0
	}
	if signed {
		return scale{-max(-low, high), max(-low, high), true}
	}
	return scale{low, high, false}
}

func (s scale) shade(v float64) color.RGBA {
	share := 0.5
	if span := s.high/2 - s.low/2; span > 0 { // halves cannot overflow
		share = (v/2 - s.low/2) / span
	}
	switch {
	case !finite(v):
		return magenta
	case !s.signed:
		return blend(black, paper, share)
	case share < 0.5:
		return blend(blue, paper, 2*share)
	}
	return blend(paper, red, 2*share-1)
}

// image draws values [channels, height, width] of one channel or three.
func (s scale) image(values []float64, channels, height, width int) image.Image {
	pixels, area := image.NewRGBA(image.Rect(0, 0, width, height)), height*width
	for i, v := range values[:area] {
		shade := s.shade(v)
		if channels == 3 {
			green, blue := s.shade(values[area+i]), s.shade(values[2*area+i])
			if slices.Contains([]color.RGBA{shade, green, blue}, magenta) {
				shade = magenta
			} else {
				shade.G, shade.B = green.G, blue.B
			}
		}
		pixels.SetRGBA(i%width, i/width, shade)
	}
	return pixels
}

// sheet is images in rows, each with room below it for a caption, and to the right any scale that they share.
type sheet struct {
	tiles        []image.Image
	captions     []string
	bar          *scale
	columns      int
	aspect       vg.Length // height over width
	below, right vg.Length
}

// spacing is the distance from one image to the next, over an image's width.
const spacing, barRoom = 1.12, 76 * pixel

func (g sheet) rows() vg.Length { return vg.Length((len(g.tiles) + g.columns - 1) / g.columns) }

// size returns the room that images of one width take.
func (g sheet) size(tile vg.Length) vg.Point {
	return vg.Point{X: vg.Length(g.columns)*tile*spacing + g.right, Y: g.rows() * (tile*(g.aspect+spacing-1) + g.below)}
}

func (g sheet) paint(c draw.Canvas) {
	fixed := g.size(0)
	free, unit := c.Size().Sub(fixed), g.size(1).Sub(fixed)
	tile := max(min(free.X/unit.X, free.Y/unit.Y), pixel/4)
	size := g.size(tile)
	left, top, gap := c.Center().X-size.X/2, c.Center().Y+size.Y/2, tile*(spacing-1)
	style := lettering(textSize, draw.XCenter, draw.YTop)
	for i, pixels := range g.tiles {
		x, y := left+gap/2+vg.Length(i%g.columns)*tile*spacing, top-gap/2-vg.Length(i/g.columns)*size.Y/g.rows()
		r := vg.Rectangle{Min: vg.Point{X: x, Y: y - tile*g.aspect}, Max: vg.Point{X: x + tile, Y: y}}
		if drawPixels(c, r, pixels); g.captions != nil {
			c.FillText(style, vg.Point{X: x + tile/2, Y: r.Min.Y - 2*pixel}, fitted(style, g.captions[i], tile))
		}
	}
	if g.bar != nil {
		x, height := left+size.X-g.right+8*pixel, min(max(size.Y-g.below-gap, 2*textSize), 160*pixel)
		g.bar.paint(c, vg.Rectangle{Min: vg.Point{X: x, Y: top - gap/2 - height}, Max: vg.Point{X: x + 10*pixel, Y: top - gap/2}})
	}
}

// paint draws the scale as a bar, with its ends to the right.
func (s scale) paint(c draw.Canvas, r vg.Rectangle) {
	ramp := make([]float64, 64)
	for i := range ramp {
		share := float64(i) / float64(len(ramp)-1)
		ramp[i] = (1-share)*s.high + share*s.low
	}
	drawPixels(c, r, s.image(ramp, 1, len(ramp), 1))
	x := r.Max.X + nameGap
	c.FillText(lettering(textSize, draw.XLeft, draw.YTop), vg.Point{X: x, Y: r.Max.Y}, fmt.Sprintf("%.3g", s.high))
	c.FillText(lettering(textSize, draw.XLeft, draw.YBottom), vg.Point{X: x, Y: r.Min.Y}, fmt.Sprintf("%.3g", s.low))
}

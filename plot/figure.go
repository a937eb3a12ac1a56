// Package plot draws loss curves, confusion matrices, grids of images and points, on gonum/plot.
//
// A [Figure] shows itself at the end of a notebook's cell, and saves as PNG or SVG.
// Titles and labels are always plain text.
package plot

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	gonum "gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
	"gonum.org/v1/plot/vg/vgsvg"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/label"
)

// Figure is a finished picture. It does not change with the data that it was drawn from.
type Figure struct {
	description, svg string
	png              []byte
}

// A side of a figure has from minSide to maxSide pixels.
const minSide, maxSide = 100, 4096

// svgMends names fonts for machines without gonum's, and gives embedded images their true type.
// Labels cannot match, as their quotes are escaped.
var svgMends = strings.NewReplacer(
	`style="font-family:Liberation Sans;`, `style="font-family:Liberation Sans,Arial,sans-serif;`,
	`href="data:image/jpg;`, `href="data:image/png;`)

// render paints a figure under its title. Without [Size], paint gets about width by height pixels.
func (s *settings) render(description string, width, height int, paint func(draw.Canvas)) *Figure {
	const margin, titleHeight = 8, 26
	if s.title != "" {
		height += titleHeight
	}
	width, height = min(max(width+2*margin, minSide), maxSide), min(max(height+2*margin, minSide), maxSide)
	if s.size != nil {
		width, height = s.size[0], s.size[1]
	}
	if min(width, height) < minSide || max(width, height) > maxSide {
		fail.With("the size is %d×%d pixels, want each side from %d to %d", width, height, minSide, maxSide)
	}
	w, h := pixel*vg.Length(width), pixel*vg.Length(height)
	encode := func(canvas vg.CanvasWriterTo) []byte {
		c := draw.New(canvas)
		fill(c, c.Rectangle, paper) // which keeps an SVG legible on a dark page
		c = draw.Crop(c, margin*pixel, -margin*pixel, margin*pixel, -margin*pixel)
		if s.title != "" {
			style := lettering(titleSize, draw.XCenter, draw.YTop)
			c.FillText(style, vg.Point{X: c.Center().X, Y: c.Max.Y}, fitted(style, s.title, c.Size().X))
			c.Max.Y -= titleHeight * pixel
		}
		paint(c)
		var encoded bytes.Buffer
		fail.Must(canvas.WriteTo(&encoded))
		return encoded.Bytes()
	}
	return &Figure{description: fmt.Sprintf("figure: %s, %d×%d", label.Printable(cmp.Or(s.title, description)), width, height),
		png: encode(vgimg.PngCanvas{Canvas: vgimg.New(w, h)}), svg: svgMends.Replace(string(encode(vgsvg.New(w, h))))}
}

// Of draws any plot of gonum's, such as one from [NewAxes], by default on about 560×340 pixels.
func Of(p *gonum.Plot, options ...Option) (_ *Figure, err error) {
	defer fail.Guard("plot", &err)
	if p == nil {
		return nil, errors.New("the plot is nil")
	}
	return settingsOf(options, Option.setAny).render("plot", axesWidth, axesHeight, p.Draw), nil
}

// PNG returns the figure as a PNG file.
func (f *Figure) PNG() []byte { return slices.Clone(f.png) }

// SVG returns the figure as an SVG file, in which labels are text.
func (f *Figure) SVG() []byte { return []byte(f.svg) } // a string would make gophernotes show it at any size

// Save writes the figure to a file whose name ends in .png or .svg.
func (f *Figure) Save(path string) error {
	if f == nil || f.png == nil {
		return fmt.Errorf("saving %s: the figure is empty", path)
	}
	switch strings.ToLower(filepath.Ext(path)) {
	case ".png":
		return os.WriteFile(path, f.png, 0o666)
	case ".svg":
		return os.WriteFile(path, f.SVG(), 0o666)
	}
	return fmt.Errorf("saving %s: the name must end in .png or .svg", path)
}

// String says what the figure shows, and its size in pixels.
func (f *Figure) String() string { return f.description }

// SimpleRender returns the figure by MIME type, for a notebook to show: as PNG, and as SVG unless that
// is over 64 KiB and would bloat the notebook.
func (f *Figure) SimpleRender() map[string]any {
	if f == nil || f.png == nil {
		return map[string]any{"text/plain": "figure: empty"}
	}
	shown := map[string]any{"text/plain": f.description, "image/png": f.PNG()}
	if len(f.svg) <= 64<<10 {
		shown["image/svg+xml"] = f.svg
	}
	return shown
}

package plot

import (
	"errors"
	"fmt"
	"image"
	"math"
	"strconv"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/train"
)

// Confusion draws a square matrix of counts, with a row for each true class. A cell's shade is its
// share of the row. Counts are written in where they fit, and as many names as fit.
func Confusion(counts train.ConfusionMatrix, options ...LabelOption) (_ *Figure, err error) {
	defer fail.Guard("plot of confusion", &err)
	s, n := settingsOf(options, LabelOption.setLabelled), len(counts)
	if n == 0 {
		return nil, errors.New("the matrix is empty; a trainer fills it if it has train.Metrics(train.Confusion())")
	}
	for i, row := range counts {
		if len(row) != n {
			return nil, fmt.Errorf("row %d has %d counts but there are %d rows", i, len(row), n)
		}
	}
	m := matrix{counts: counts, shades: image.NewRGBA(image.Rect(0, 0, n, n))}
	for i, row := range counts {
		total := 0.0
		for j, count := range row {
			if total += float64(count); count < 0 {
				return nil, fmt.Errorf("the count at [%d %d] is %d, want at least 0", i, j, count)
			}
		}
		for j, count := range row { // the root keeps rare mistakes visible
			m.shades.SetRGBA(j, i, blend(paper, blue, math.Sqrt(float64(count)/max(total, 1))))
		}
	}
	style := lettering(textSize, draw.XRight, draw.YCenter)
	for _, name := range s.names(n, "classes") {
		name = fitted(style, name, 130*pixel)
		m.names, m.nameWidth = append(m.names, name), max(m.nameWidth, style.Width(name))
	}
	side := min(max(36*n, 220), 640)
	left, below := m.margins(vg.Length(side) * pixel)
	return s.render("confusion matrix", side+int(left/pixel), side+int(below/pixel), m.paint), nil
}

type matrix struct {
	counts    train.ConfusionMatrix
	shades    *image.RGBA
	names     []string
	nameWidth vg.Length
}

const axisRoom, nameGap = 28 * pixel, 5 * pixel

// named returns how many classes there are from one name to the next, and whether the
// names of columns must stand upright to fit.
func (m matrix) named(side vg.Length) (every int, upright bool) {
	cell := side / vg.Length(len(m.names))
	every = int(math.Ceil(float64(1.2 * textSize / cell)))
	return every, m.nameWidth+nameGap > cell*vg.Length(every)
}

func (m matrix) margins(side vg.Length) (left, below vg.Length) {
	if _, upright := m.named(side); upright {
		return axisRoom + m.nameWidth, axisRoom + m.nameWidth
	}
	return axisRoom + m.nameWidth, axisRoom + textSize
}

func (m matrix) paint(c draw.Canvas) {
	size := c.Size()
	left, below := m.margins(max(min(size.X-axisRoom-m.nameWidth, size.Y-axisRoom-textSize), pixel))
	side := max(min(size.X-left, size.Y-below), 10*pixel)
	corner := c.Min.Add(vg.Point{X: left + (size.X-left-side)/2, Y: below + (size.Y-below-side)/2})
	drawPixels(c, vg.Rectangle{Min: corner, Max: corner.Add(vg.Point{X: side, Y: side})}, m.shades)

	cell := side / vg.Length(len(m.names))
	x := func(column int) vg.Length { return corner.X + (vg.Length(column)+0.5)*cell }
	y := func(row int) vg.Length { return corner.Y + side - (vg.Length(row)+0.5)*cell }
	every, upright := m.named(side)
	rowStyle, columnStyle := lettering(textSize, draw.XRight, draw.YCenter), lettering(textSize, draw.XCenter, draw.YTop)
	if upright {
		columnStyle, columnStyle.Rotation = rowStyle, math.Pi/2
	}
	for i := 0; i < len(m.names); i += every {
		c.FillText(rowStyle, vg.Point{X: corner.X - nameGap, Y: y(i)}, m.names[i])
		c.FillText(columnStyle, vg.Point{X: x(i), Y: corner.Y - nameGap}, m.names[i])
	}
	style := lettering(textSize+pixel, draw.XCenter, draw.YBottom)
	c.FillText(style, vg.Point{X: corner.X + side/2, Y: corner.Y - below}, "predicted")
	style.Rotation, style.YAlign = math.Pi/2, draw.YTop
	c.FillText(style, vg.Point{X: corner.X - left, Y: corner.Y + side/2}, "true")

	if cell < 1.5*textSize {
		return
	}
	for i, row := range m.counts {
		for j, count := range row {
			style, text := lettering(textSize, draw.XCenter, draw.YCenter), strconv.Itoa(count)
			style.Font.Size *= min(1, 0.9*cell/style.Width(text))
			if m.shades.RGBAAt(j, i).G < 140 {
				style.Color = paper
			}
			if count > 0 {
				c.FillText(style, vg.Point{X: x(j), Y: y(i)}, text)
			}
		}
	}
}

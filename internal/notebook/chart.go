package notebook

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// chart is losses by epoch. It writes its own SVG, as package plot is too heavy for every program that trains.
type chart struct{ batches, training, validation series }

// point is the mean of n values.
type point struct{ x, y, n float64 }

// series has at most maxPoints points, however many values it is given.
type series struct {
	points []point
	run    float64 // values to a point
}

const maxPoints = 256

func (s *series) add(x, y float64) {
	if math.IsNaN(y) || math.IsInf(y, 0) {
		return
	}
	if n := len(s.points); n > 0 && s.points[n-1].n < s.run {
		s.points[n-1] = s.points[n-1].with(point{x, y, 1})
		return
	}
	if len(s.points) == maxPoints {
		for i := range maxPoints / 2 {
			s.points[i] = s.points[2*i].with(s.points[2*i+1])
		}
		s.points, s.run = s.points[:maxPoints/2], s.points[0].n
	}
	s.points = append(s.points, point{x, y, 1})
}

func (p point) with(q point) point {
	n := p.n + q.n
	return point{p.x*(p.n/n) + q.x*(q.n/n), p.y*(p.n/n) + q.y*(q.n/n), n}
}

// axis maps values from low to high onto pixels.
type axis struct{ low, high, from, to float64 }

func (a axis) pixel(value float64) float64 {
	return a.from + (a.to-a.from)*((value/2-a.low/2)/(a.high/2-a.low/2)) // halves cannot overflow
}

// ticks returns up to 7 round values, at least some way apart.
func (a axis) ticks(apart float64) (values []float64) {
	apart = max(apart, a.high/6-a.low/6)
	step := math.Pow(10, math.Floor(math.Log10(apart)))
	for _, factor := range []float64{1, 2, 5, 10} {
		if step*factor >= apart {
			step *= factor
			break
		}
	}
	for i := range 7 {
		if value := (math.Ceil(a.low/step) + float64(i)) * step; value <= a.high {
			values = append(values, value)
		}
	}
	return values
}

// The size of the chart, and the edges of its axes, in pixels.
const width, height, left, right, top, bottom = 560, 240, 64, 544, 28, 200

// markedPoints is the most points of a curve that each have a dot.
const markedPoints = 40

// svg returns nothing until there is a point.
func (c *chart) svg() string {
	all := slices.Concat(c.batches.points, c.training.points, c.validation.points)
	if len(all) == 0 {
		return ""
	}
	x, y := axis{0, 1, left, right}, axis{all[0].y, all[0].y, bottom, top}
	for _, p := range all {
		x.high, y.low, y.high = max(x.high, math.Ceil(p.x)), min(y.low, p.y), max(y.high, p.y)
	}
	if least := max(math.Abs(y.high)*1e-3, 1e-30); y.high-y.low < least {
		y.low, y.high = y.low-least, y.high+least
	}
	var b strings.Builder
	write := func(format string, args ...any) { fmt.Fprintf(&b, format, args...) }
	text := func(x, y float64, anchor, colour, words string) {
		write(`<text x="%.1f" y="%.1f" text-anchor="%s" fill="%s">%s</text>`, x, y, anchor, colour, words)
	}
	const ink = "#282828"
	write(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12">`, width, height)
	write(`<rect width="%d" height="%d" fill="white"/>`, width, height)
	for _, tick := range y.ticks(0) {
		write(`<path d="M%d %.1fH%d" stroke="#e1e1e1"/>`, left, y.pixel(tick), right)
		text(left-6, y.pixel(tick)+4, "end", ink, fmt.Sprintf("%.5g", tick))
	}
	for _, tick := range x.ticks(1) {
		write(`<path d="M%.1f %dV%d" stroke="#e1e1e1"/>`, x.pixel(tick), top, bottom)
		text(x.pixel(tick), bottom+16, "middle", ink, fmt.Sprintf("%.0f", tick))
	}
	text((left+right)/2, height-6, "middle", ink, "epoch")
	text(left-6, top-12, "end", ink, "loss")
	for i, curve := range []struct {
		name, colour string
		points       []point
	}{
		{"batches", "#8fb0d6", c.batches.points},
		{"training", "#18529d", c.training.points},
		{"validation", "#d55e00", c.validation.points},
	} {
		if len(curve.points) == 0 {
			continue
		}
		text(float64(left+16+90*i), top-12, "start", curve.colour, "— "+curve.name)
		var corners []string
		for _, p := range curve.points {
			corners = append(corners, fmt.Sprintf("%.1f,%.1f", x.pixel(p.x), y.pixel(p.y)))
			if i > 0 && len(curve.points) <= markedPoints {
				write(`<circle cx="%.1f" cy="%.1f" r="2.5" fill="%s"/>`, x.pixel(p.x), y.pixel(p.y), curve.colour)
			}
		}
		write(`<polyline points="%s" fill="none" stroke="%s" stroke-width="1.5"/>`, strings.Join(corners, " "), curve.colour)
	}
	write(`</svg>`)
	return b.String()
}

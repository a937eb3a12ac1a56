package data

import (
	"image"
	"math"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
)

// resize scales first the axis that leaves fewer pixels.
func (p planes) resize(size image.Point) planes {
	checkSize(size.Y, size.X)
	between := image.Pt(p.size().X, size.Y)
	if other := image.Pt(size.X, p.size().Y); 2*other.X*other.Y < between.X*between.Y { // rows are the cheaper to mix
		between = other
	}
	return p.resizeAxis(between).resizeAxis(size)
}

// resizeAxis takes a size that differs on one axis at most.
func (p planes) resizeAxis(size image.Point) planes {
	if size == p.size() {
		return p
	}
	out, axis, inner := p.blank(size), p.Rank()-2, size.X
	if size.X != p.size().X {
		axis, inner = p.Rank()-1, 1
	}
	from, to := p.Shape[axis], out.Shape[axis]
	switch {
	case !dtype.IsFloat(p.Dtype):
		nearest := make([]int, to)
		for i := range nearest {
			nearest[i] = (2*i + 1) * from / (2 * to)
		}
		gatherInto(out.Buffer, p.Array, axis, kernel.HostBuffer(nearest))
	case p.Dtype == tensor.Float32:
		interpolate(kernel.Elems[float32](out.Buffer), kernel.Elems[float32](p.Buffer), from, to, inner)
	default:
		interpolate(kernel.Elems[float64](out.Buffer), kernel.Elems[float64](p.Buffer), from, to, inner)
	}
	return out
}

// tap is the weights of the input pixels from first on.
type tap[T kernel.Float] struct {
	first   int
	weights []T
}

// triangles returns the tap of each output pixel: a triangle that widens as the image shrinks.
func triangles[T kernel.Float](from, to int) []tap[T] {
	scale := float64(from) / float64(to)
	reach, taps := max(scale, 1), make([]tap[T], to)
	all := make([]T, 0, to*int(2*reach+2))
	for i := range taps {
		centre, start, total := (float64(i)+0.5)*scale, len(all), T(0)
		first, end := max(int(centre-reach+0.5), 0), min(int(centre+reach+0.5), from)
		for at := first; at < end; at++ {
			weight := T(max(0, 1-math.Abs(float64(at)+0.5-centre)/reach))
			all, total = append(all, weight), total+weight
		}
		taps[i] = tap[T]{first, all[start:]}
		standardize(taps[i].weights, 0, total)
	}
	return taps
}

// interpolate adds src [outer, from, inner] to dst [outer, to, inner], which is zeros.
func interpolate[T kernel.Float](dst, src []T, from, to, inner int) {
	taps := triangles[T](from, to)
	for ; len(dst) > 0; dst, src = dst[to*inner:], src[from*inner:] {
		for i, t := range taps {
			if inner == 1 {
				dst[i] = dot(t.weights, src[t.first:])
				continue
			}
			row := dst[i*inner:][:inner]
			for k, weight := range t.weights {
				for x, v := range src[(t.first+k)*inner:][:len(row)] {
					row[x] += weight * v
				}
			}
		}
	}
}

func dot[T kernel.Float](weights, values []T) (sum T) {
	for i, v := range values[:len(weights)] {
		sum += weights[i] * v
	}
	return sum
}

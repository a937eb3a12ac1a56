// Package bytetest makes cases for the kernels on quantised bytes, and their results by the contracts' formulas.
package bytetest

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

// Geometry returns that of a convolution with square windows over the given spatial axes.
func Geometry(batch, in, out, groups, window, stride, dilation, padding int, size ...int) kernel.ConvGeometry {
	all := func(n int) []int { return []int{n, n, n}[:len(size)] }
	s := kernel.Sliding{Kernel: all(window), Stride: all(stride), Dilation: all(dilation), PadBegin: all(padding), PadEnd: all(padding)}
	return kernel.ConvGeometry{Window: fail.Must(s.Over(size)), Batch: batch, InChannels: in, OutChannels: out, Groups: groups}
}

// Product returns the geometry of an [m, k] matrix times a [k, n] one.
func Product(m, k, n int) kernel.ConvGeometry { return Geometry(m, k, n, 1, 1, 1, 1, 0, 1) }

// Geometries has every count of rows and panels in a tile, and each kind of window.
func Geometries() (all []kernel.ConvGeometry) {
	for m := 1; m <= 7; m++ {
		all = append(all, Product(m, 32, 16*(m%4+1)), Product(m+6, 21, 13*m))
	}
	return append(all, Product(140, 80, 130),
		Geometry(2, 3, 20, 1, 3, 2, 1, 1, 9, 8), Geometry(1, 16, 32, 1, 3, 1, 1, 1, 9, 9), Geometry(2, 5, 7, 1, 2, 1, 3, 4, 6, 5),
		Geometry(1, 32, 16, 1, 1, 2, 1, 0, 6, 7), Geometry(3, 12, 34, 2, 3, 1, 1, 0, 7), Geometry(1, 4, 5, 1, 2, 2, 1, 1, 4, 3, 5),
		Geometry(2, 16, 16, 16, 3, 1, 1, 0, 5, 5), Geometry(1, 40, 40, 40, 3, 2, 1, 1, 7, 6), Geometry(2, 90, 90, 90, 5, 1, 2, 4, 8),
		Geometry(1, 48, 48, 48, 3, 1, 1, 0, 9))
}

// Case is a convolution without its Y, and the sums that it should find.
type Case struct {
	kernel.ByteConv
	Sums []int32
}

// NewCase has a range for each image. Its weights and bytes are often as large as the span allows.
func NewCase(r *rand.Rand, g kernel.ConvGeometry, span int) Case {
	layout, padded := g.Panels(), g.OutChannels+kernel.PanelColumns
	x, ranges := make([]uint8, g.Batch*g.In.Volume()*g.InChannels), make([]float32, 0, 2*g.Batch)
	for i := range x {
		x[i] = uint8(min(r.IntN(600), math.MaxUint8))
	}
	for range g.Batch {
		ranges = append(ranges, 0.01+r.Float32()/100, float32(r.IntN(256)))
	}
	packed, totals, scale, bias := make([]int32, layout.Len()), make([]int32, padded), make([]float32, padded), make([]float32, padded)
	filters, places := make([][]int32, g.OutChannels), layout.Places(g.GroupIn())
	for c := range filters {
		terms := boundedTerms(r, layout.Terms(), span)
		for _, place := range places {
			filters[c], packed[layout.Index(c, place)] = append(filters[c], terms[place]), terms[place]
			totals[c] += terms[place]
		}
		scale[c], bias[c] = float32(r.NormFloat64()/100/math.Sqrt(float64(len(places)))), float32(r.NormFloat64())
	}
	k := kernel.ByteConv{ConvGeometry: g, X: kernel.HostBuffer(x), Ranges: kernel.HostBuffer(ranges), W: kernel.HostBuffer(packed),
		Totals: kernel.HostBuffer(totals), Scale: kernel.HostBuffer(scale), Bias: kernel.HostBuffer(bias), Span: span}
	if !layout.Depthwise {
		narrow := make([]int8, len(packed))
		for i, w := range packed {
			narrow[i] = int8(w)
		}
		k.W = kernel.HostBuffer(narrow)
	}
	return Case{k, sumsOf(g, x, ranges, filters)}
}

func boundedTerms(r *rand.Rand, n, span int) []int32 {
	terms := make([]int32, n+kernel.BlockTerms)
	if span == 0 {
		for i := range terms {
			terms[i] = int32(min(max(r.IntN(400)-200, math.MinInt8), math.MaxInt8))
		}
		return terms
	}
	for block := 0; block < n; block += kernel.BlockTerms {
		for _, set := range kernel.SpanSets(span) {
			left, negativeShare := [2]int{kernel.SpanLimit, kernel.SpanLimit}, r.IntN(3)
			for _, term := range set {
				side := (r.IntN(2) + negativeShare) / 2
				size := min(r.IntN(math.MaxInt8+1), left[side])
				terms[block+term], left[side] = int32(size*(1-2*side)), left[side]-size
			}
		}
	}
	return terms
}

// Inputs returns the position in its image of each tap of output o, or -1 for padding.
func Inputs(w kernel.Window, o int) []int {
	inputs := make([]int, w.Kernel.Volume())
	for tap := range inputs {
		out, k, stride := o, tap, 1
		for a := 2; a >= 0 && inputs[tap] >= 0; a-- {
			at := w.Position(a, out%w.Out[a], k%w.Kernel[a])
			if inputs[tap] += at * stride; at < 0 || at >= w.In[a] {
				inputs[tap] = -1
			}
			out, k, stride = out/w.Out[a], k/w.Kernel[a], stride*w.In[a]
		}
	}
	return inputs
}

func sumsOf(g kernel.ConvGeometry, x []uint8, ranges []float32, filters [][]int32) (sums []int32) {
	for row := range g.Batch * g.Out.Volume() {
		b, inputs := row/g.Out.Volume(), Inputs(g.Window, row%g.Out.Volume())
		for c, filter := range filters {
			sum := int32(0)
			for i, w := range filter {
				if at := inputs[i%len(inputs)]; at >= 0 {
					value := x[(b*g.In.Volume()+at)*g.InChannels+c/g.GroupOut()*g.GroupIn()+i/len(inputs)]
					sum += (int32(value) - int32(ranges[2*b+1])) * w
				}
			}
			sums = append(sums, sum)
		}
	}
	return sums
}

// Endings returns the case with each kind of epilogue, and a new Y of floats or bytes.
func (c Case) Endings(r *rand.Rand) (all []kernel.ByteConv) {
	floats, bytes := make([]float32, len(c.Sums)), make([]uint8, len(c.Sums))
	for i := range floats {
		floats[i], bytes[i] = float32(100*r.NormFloat64()), uint8(r.IntN(256))
	}
	gain, shift := make([]float32, c.Scale.Len), make([]float32, c.Scale.Len)
	for i := range gain {
		gain[i], shift[i] = float32(120*r.Float64()-70), float32(80+40*r.Float64())
	}
	for _, residual := range []kernel.Buffer{{}, kernel.HostBuffer(floats), kernel.HostBuffer(bytes)} {
		for i, fn := range slices.Repeat([]kernel.Formula{{}, {Fn: kernel.ReLU}, {Fn: kernel.Clamp, P: -1, Q: 2}, {Fn: kernel.SiLU}}, 2) {
			k := c.ByteConv
			if k.Fn, k.Residual, k.ResidualGain = fn, residual, 0.01; i < 4 {
				k.Gain, k.Shift = kernel.HostBuffer(gain), kernel.HostBuffer(shift)
			}
			for _, k.Y = range []kernel.Buffer{kernel.HostBuffer(make([]float32, len(floats))), kernel.HostBuffer(make([]uint8, len(bytes)))} {
				all = append(all, k)
			}
		}
	}
	return all
}

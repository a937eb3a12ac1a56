package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

func init() {
	family("lines", "transform", func(f *File) {
		table, kernels := "\nfunc schemes[T float32 | float64]() []Scheme[T] {\nreturn []Scheme[T]{\n", map[string]string{}
		for _, size := range filterings {
			table += fmt.Sprintf("{\nOne: %d,\n", size.one())
			for i, m := range size.matrices() {
				field, literal := []string{"Data", "Filter", "Output", "FilterT", "OutputT"}[i], fmt.Sprintf("%#v", [][]float64(m))
				if kernels[literal] == "" {
					kernels[literal] = fmt.Sprintf("%s%dx%d", strings.ToLower(field), len(m), len(m[0]))
					f.WideKernel(kernels[literal], "(dst, src []T, dstStep, srcStep int, outer, middle, inner "+loopType+")",
						func(v *Vec) { transformLines(v, m) })
				}
				table += fmt.Sprintf("%s: newTransform(%sVector[T], %s),\n", field, kernels[literal], strings.ReplaceAll(literal, "[]float64{", "{"))
			}
			table += "},\n"
		}
		table = strings.ReplaceAll(table, " []{", " [][]float64{") + "}\n}\n"
		f.stubs.WriteString(table)
		f.neonStubs.WriteString(table)
		f.fallbacks.WriteString(table)
	})
}

// transformLines multiplies by m. Its rows for points of opposite sign, or its columns if it is
// wide, differ only in the sign of every other entry, so each such pair shares its sums.
func transformLines(v *Vec, m matrix) {
	dst, src := v.Pointer("dst"), v.Pointer("src")
	dstRows, srcRows := v.Strided(v.Stride("dstStep"), len(m)), v.Strided(v.Stride("srcStep"), len(m[0]))
	c := newCombiner(v, m)
	nest(v, dst, src, []string{"outer", "middle", "inner"}, func() {
		for disp := 0; disp < lineBytes; disp += v.Bytes {
			in := make([]Reg, len(m[0]))
			for j := range in {
				in[j] = v.Load(srcRows.Row(src, j).Offset(disp))
			}
			store := func(i int, x Reg) { v.Store(dstRows.Row(dst, i).Offset(disp), x) }
			if len(in) > len(m) {
				c.pairColumns(m, in, store)
			} else {
				c.pairRows(m, in, store)
			}
		}
	})
}

// combiner emits weighted sums.
type combiner struct {
	*Vec
	held map[float64]Reg
}

// newCombiner loads as many of the magnitudes in m as there are registers to spare.
func newCombiner(v *Vec, m matrix) *combiner {
	c := &combiner{v, map[float64]Reg{}}
	for _, x := range slices.Concat(m...) {
		if x = math.Abs(x); x != 0 && x != 1 && c.held[x] == nil && len(m[0])+len(c.held) < 12 {
			c.held[x] = v.Load(v.Const(x))
		}
	}
	return c
}

func (c *combiner) constant(x float64) Op {
	if r, ok := c.held[x]; ok {
		return r
	}
	return c.Const(x)
}

// combine returns the sum of in[j]·weights[j]. It starts from a weight of 1 if there is one.
func (c *combiner) combine(weights []float64, in ...Reg) Reg {
	first := slices.Index(weights, 1)
	var sum Reg
	if first >= 0 {
		sum = in[first]
	}
	for j, w := range weights {
		switch {
		case w == 0 || j == first:
		case sum == nil:
			sum = c.Mul(in[j], c.constant(w))
		case w == 1:
			sum = c.Add(sum, in[j])
		case w == -1:
			sum = c.Sub(sum, in[j])
		default:
			if slices.Contains(in, sum) {
				sum = c.Load(sum)
			}
			c.Packed(map[bool]string{true: "VFMADD231", false: "VFNMADD231"}[w > 0], c.constant(math.Abs(w)), in[j], sum)
		}
	}
	return sum
}

// parities splits a into the entries that b shares and those that it negates.
func parities(a, b []float64) (even, odd []float64) {
	even, odd = make([]float64, len(a)), make([]float64, len(a))
	for i := range a {
		if a[i]*b[i] > 0 {
			even[i] = a[i]
		} else {
			odd[i] = a[i]
		}
	}
	return even, odd
}

func (c *combiner) pairColumns(m matrix, in []Reg, store func(int, Reg)) {
	columns := m.transposed()
	for j := 1; j+2 < len(in); j += 2 {
		in[j], in[j+1] = c.Add(in[j], in[j+1]), c.Sub(in[j], in[j+1])
		columns[j], columns[j+1] = parities(columns[j], columns[j+1])
	}
	for i, row := range columns.transposed() {
		store(i, c.combine(row, in...))
	}
}

func (c *combiner) pairRows(m matrix, in []Reg, store func(int, Reg)) {
	for _, i := range slices.Compact([]int{0, len(m) - 1}) {
		store(i, c.combine(m[i], in...))
	}
	for i := 1; i+2 < len(m); i += 2 {
		even, odd := parities(m[i], m[i+1])
		scale := 1.0
		if !slices.Contains(odd, 1) { // then a factor comes free with the last step
			scale = odd[slices.IndexFunc(odd, func(w float64) bool { return w != 0 })]
			for j := range odd {
				odd[j] /= scale
			}
		}
		evenSum, oddSum := c.combine(even, in...), c.combine(odd, in...)
		store(i, c.combine([]float64{1, scale}, evenSum, oddSum))
		store(i+1, c.combine([]float64{1, -scale}, evenSum, oddSum))
	}
}

package onnxexport

import (
	"cmp"
	"fmt"
	"iter"
	"math/bits"
	"slices"
	"strings"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
)

// Axis is an axis of an input. The class axis of a one-hot input is not one.
type Axis struct{ Input, Axis int }

func (a Axis) String() string { return fmt.Sprintf("axis %d of input %d", a.Axis, a.Input) }

// dimension is axes that have one length, which may change.
type dimension struct {
	axes   []Axis
	sample int
}

func (d dimension) String() string {
	names := make([]string, len(d.axes))
	for i, a := range d.axes {
		names[i] = a.String()
	}
	return strings.Join(names, " and ")
}

// resized returns the inputs with another length for some axes.
func resized(in []array.Spec, axes []Axis, length int) []array.Spec {
	in = slices.Clone(in)
	for _, a := range axes {
		in[a.Input].Shape = slices.Clone(in[a.Input].Shape)
		in[a.Input].Shape[a.Axis] = length
	}
	return in
}

func lengthOf(in []array.Spec, a Axis) int { return in[a.Input].Shape[a.Axis] }

// findDimensions finds the axes that the model lets change, alone or together with others of the same length.
// It leaves e.usual with lengths for them that differ from each other and, if possible, from 1.
func (e *exporter) findDimensions() {
	e.usual = e.sample
	byLength := map[int][]Axis{}
	var lengths []int
	for i, spec := range e.sample {
		for axis, n := range spec.Shape {
			if slices.Contains(e.Fixed, Axis{i, axis}) || n == 0 {
				continue
			}
			if byLength[n] == nil {
				lengths = append(lengths, n)
			}
			byLength[n] = append(byLength[n], Axis{i, axis})
		}
	}
	for _, n := range lengths {
		free := byLength[n]
		for found := true; found; {
			found = false
			for axes := range subsets(free) {
				if found = e.keepsNamesTogether(axes, free) && (e.separate(axes, n) || e.join(axes, n)); found {
					free = slices.DeleteFunc(slices.Clone(free), func(a Axis) bool { return slices.Contains(axes, a) })
					break
				}
			}
		}
	}
}

// maxTied is the most axes of one length of which every subset is tried.
const maxTied = 8

// subsets yields those of axes that may be one dimension, the smallest first.
func subsets(axes []Axis) iter.Seq[[]Axis] {
	var all [][]Axis
	if len(axes) <= maxTied {
		for members := uint(1); members < 1<<len(axes); members++ {
			var subset []Axis
			for rest := members; rest != 0; rest &= rest - 1 {
				subset = append(subset, axes[bits.TrailingZeros(rest)])
			}
			all = append(all, subset)
		}
	} else {
		for i, a := range axes {
			alike := slices.DeleteFunc(slices.Clone(axes), func(b Axis) bool { return b.Axis != a.Axis })
			if all = append(all, axes[i:i+1]); alike[0] == a {
				all = append(all, alike)
			}
		}
		all = append(all, axes)
	}
	slices.SortStableFunc(all, func(a, b []Axis) int { return len(a) - len(b) })
	return slices.Values(all)
}

// keepsNamesTogether reports whether no other of the free axes has the name of one of axes.
func (e *exporter) keepsNamesTogether(axes, free []Axis) bool {
	nameOf := func(a Axis) string { return cmp.Or(e.Axes[a], e.AxisHints[a]) }
	return !slices.ContainsFunc(free, func(other Axis) bool {
		namesake := func(a Axis) bool { return nameOf(a) != "" && nameOf(a) == nameOf(other) }
		return !slices.Contains(axes, other) && slices.ContainsFunc(axes, namesake)
	})
}

func (e *exporter) accepts(in []array.Spec) bool {
	return fail.Try(func() { e.outline(in) }) == nil
}

// separate makes axes a dimension if the model takes a length that is at least twice or at most half the sample's,
// and one more. That rules out the few lengths that a dense layer takes after pooling, and mere broadcasting.
func (e *exporter) separate(axes []Axis, n int) bool {
	taken := func(length int) bool {
		return slices.ContainsFunc(e.dimensions, func(d dimension) bool { return lengthOf(e.usual, d.axes[0]) == length })
	}
	up, down := n*max(2, (n+4)/n), n/2
	for taken(up) {
		up += n
	}
	for down > 2 && taken(down) {
		down--
	}
	takes := func(length int) bool { return length > 0 && length != n && e.accepts(resized(e.usual, axes, length)) }
	far := slices.Compact([]int{up, 2 * n, down})
	first := slices.IndexFunc(far, takes)
	if first < 0 || !slices.ContainsFunc([]int{up + n, n + 1, n - 1, n / 4, 3 * n}, func(length int) bool {
		return length != far[first] && takes(length)
	}) {
		return false
	}
	usual := far[first]
	if usual <= 2 && n > usual {
		usual = n
	}
	e.dimensions, e.usual = append(e.dimensions, dimension{axes, n}), resized(e.usual, axes, usual)
	return true
}

// join adds axes to a dimension that they must agree with, unless they broadcast.
func (e *exporter) join(axes []Axis, n int) bool {
	for i, d := range e.dimensions {
		usual := lengthOf(e.usual, d.axes[0])
		if in := resized(e.usual, axes, usual); d.sample == n && usual != n && e.accepts(in) {
			e.dimensions[i].axes, e.usual = slices.Concat(d.axes, axes), in
			return true
		}
	}
	return false
}

// ladder returns the lengths at which a dimension is tried, from the shortest. They are odd, even and
// powers of two, near the sample's and far from it.
func (d dimension) ladder() []int {
	n := d.sample
	lengths := []int{1, 2, 3, 4, 5, 6, 7, 8, 13, 16, 23, 31, 32, 33, 64, 101, 255, 256, 1031, 4099,
		n / 2, n - 1, n, n + 1, n + 2, n + 3, 2 * n, 2*n + 1, 3*n - 1, 3 * n, 4 * n, 5 * n}
	slices.Sort(lengths)
	return slices.DeleteFunc(slices.Compact(lengths), func(length int) bool { return length < 1 })
}

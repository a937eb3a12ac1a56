package onnxexport

import (
	"iter"
	"math"
	"slices"

	"gorgonia.org/tensor"
)

// series is a number in each of the drafts that are being merged. NaN stands for any number.
type series []float64

// known yields the numbers that are not NaN.
func (s series) known() iter.Seq2[int, float64] {
	return func(yield func(int, float64) bool) {
		for i, x := range s {
			if !math.IsNaN(x) && !yield(i, x) {
				return
			}
		}
	}
}

// extremes returns where the smallest and the largest number are. Both are 0 if none is known.
func (s series) extremes() (low, high int) {
	for i, x := range s.known() {
		if !(s[low] <= x) {
			low = i
		}
		if !(s[high] >= x) {
			high = i
		}
	}
	return low, high
}

func (s series) all(holds func(i int, x float64) bool) bool {
	for i, x := range s.known() {
		if !holds(i, x) {
			return false
		}
	}
	return true
}

func (s series) varies() bool {
	low, high := s.extremes()
	return s[low] < s[high]
}

func seriesOf(n int, at func(i int) float64) series {
	s := make(series, n)
	for i := range s {
		s[i] = at(i)
	}
	return s
}

// length is a whole number that the file can compute from the shapes of its values.
type length struct {
	series
	emit func() value // as int64 [1]
}

var arithmetic = map[string]func(a, b float64) float64{
	"Add": func(a, b float64) float64 { return a + b },
	"Sub": func(a, b float64) float64 { return a - b },
	"Mul": func(a, b float64) float64 { return a * b },
	"Min": math.Min,
	"Max": math.Max,
}

func (m *merger) combined(op string, a, b length) length {
	f := arithmetic[op]
	return length{
		seriesOf(len(a.series), func(i int) float64 { return f(a.series[i], b.series[i]) }),
		func() value { return m.op(op, a.emit(), b.emit()) },
	}
}

// maxFactors bounds the lengths that are tried in pairs.
const maxFactors = 24

// candidates yields the lengths that a constant of the current step may follow from: first those of the step's
// own operands, which are right whatever they follow from, and then those of the inputs and of earlier values.
func (m *merger) candidates() iter.Seq[length] {
	var own []length
	for _, v := range m.current.operands {
		own = append(own, m.lengthsOf(v)...)
	}
	all := distinct(slices.Concat(own, m.earlier))
	return func(yield func(length) bool) {
		for _, l := range all {
			if !yield(l) {
				return
			}
		}
		few := all[:min(len(all), maxFactors)]
		for _, l := range slices.Concat(m.products(own[:min(len(own), 6)]), m.pairs(few), m.products(few[:min(len(few), 6)])) {
			if !yield(l) {
				return
			}
		}
	}
}

func distinct(lengths []length) (kept []length) {
	for _, l := range lengths {
		if !slices.ContainsFunc(kept, func(k length) bool { return slices.Equal(k.series, l.series) }) {
			kept = append(kept, l)
		}
	}
	return kept
}

// products returns that of each subset.
func (m *merger) products(factors []length) (all []length) {
	for _, f := range factors {
		for _, p := range all {
			all = append(all, m.combined("Mul", p, f))
		}
		all = append(all, f)
	}
	return all
}

func (m *merger) pairs(lengths []length) (all []length) {
	for _, op := range []string{"Mul", "Add", "Sub", "Min", "Max"} {
		for i, a := range lengths {
			for _, b := range lengths[:i+1] {
				all = append(all, m.combined(op, a, b))
			}
		}
	}
	return all
}

// wholeFormula returns a formula that gives s, as int64 [1], or 0.
func (m *merger) wholeFormula(s series) value {
	if !s.all(func(_ int, x float64) bool { return x == math.Trunc(x) && math.Abs(x) < 1<<53 }) {
		return 0
	}
	for _, fit := range []func(series, length) value{m.linear, m.quotient, m.remainder, m.bounded} {
		for l := range m.candidates() {
			if v := fit(s, l); v != 0 {
				return v
			}
		}
	}
	return m.planar(s)
}

// planar fits a small multiple of one length plus a linear formula of another.
func (m *merger) planar(s series) value {
	few := m.earlier[:min(len(m.earlier), maxFactors)]
	for i, l := range few {
		for a := -4.0; a <= 4; a++ {
			rest := seriesOf(len(s), func(at int) float64 { return s[at] - a*l.series[at] })
			for _, other := range few[:i] {
				if v := m.linear(rest, other); v != 0 {
					return m.op("Add", v, m.unless(1, "Mul", l.emit(), a))
				}
			}
		}
	}
	return 0
}

// unless applies op to x and a whole number, unless that is the one that changes nothing.
func (m *merger) unless(neutral float64, op string, x value, n float64) value {
	if n == neutral {
		return x
	}
	return m.op(op, x, m.ints(int(n)))
}

// linear fits (a·l + b)/c, which divides exactly.
func (m *merger) linear(s series, l length) value {
	low, high := s.extremes()
	a, c := s[high]-s[low], l.series[high]-l.series[low]
	if c == 0 {
		return 0
	}
	common := math.Copysign(gcd(a, c), c)
	a, c = a/common, c/common
	b := s[low]*c - a*l.series[low]
	if !s.all(func(i int, x float64) bool { return x*c == a*l.series[i]+b }) {
		return 0
	}
	return m.unless(1, "Div", m.unless(0, "Add", m.unless(1, "Mul", l.emit(), a), b), c)
}

func gcd(a, b float64) float64 {
	for b != 0 {
		a, b = b, math.Mod(a, b)
	}
	return math.Abs(a)
}

// quotient fits a·⌊(l + b)/c⌋ + d, if the drafts leave only one b.
func (m *merger) quotient(s series, l length) value {
	low, high := s.extremes()
	a := 0.0
	for _, x := range s.known() {
		a = gcd(a, x-s[low])
	}
	c := math.Round((l.series[high] - l.series[low]) * a / (s[high] - s[low]))
	if c < 2 {
		return 0
	}
	least, most := math.Inf(-1), math.Inf(1)
	for i, x := range s.known() {
		first := (x-s[low])/a*c - l.series[i]
		least, most = max(least, first), min(most, first+c-1)
	}
	b := floorMod(least, c)
	if least != most || slices.Min(l.series) < 0 {
		return 0
	}
	steps := m.unless(1, "Div", m.unless(0, "Add", l.emit(), b), c)
	return m.unless(0, "Add", m.unless(1, "Mul", steps, a), s[low]+a*(least-b)/c)
}

func floorMod(a, b float64) float64 { return a - b*math.Floor(a/b) }

// remainder fits (b ± l) mod c, as in padding to a multiple.
func (m *merger) remainder(s series, l length) value {
	low, high := s.extremes()
	c := s[high] + 1
	for _, sign := range []float64{1, -1} {
		b := floorMod(s[low]-sign*l.series[low], c)
		wraps := slices.Max(l.series)-slices.Min(l.series) > c
		if c > 1 && wraps && s.all(func(i int, x float64) bool { return x == floorMod(b+sign*l.series[i], c) }) {
			return m.op("Mod", m.unless(0, "Add", m.unless(1, "Mul", l.emit(), sign), b), m.ints(int(c)))
		}
	}
	return 0
}

// bounded fits l + b with an upper or a lower bound.
func (m *merger) bounded(s series, l length) value {
	low, high := s.extremes()
	for _, form := range []struct {
		op          string
		free, bound int
	}{{"Min", low, high}, {"Max", high, low}} {
		b, bound := s[form.free]-l.series[form.free], s[form.bound]
		if s.all(func(i int, x float64) bool { return x == arithmetic[form.op](l.series[i]+b, bound) }) {
			return m.op(form.op, m.unless(0, "Add", l.emit(), b), m.ints(int(bound)))
		}
	}
	return 0
}

// near reports whether two numbers may be roundings of one.
func near(a, b, precision float64) bool { return math.Abs(a-b) <= precision*math.Abs(b) }

// floatFormula returns a formula that gives s, as float64 [1], or 0. It is a power of a whole formula, or a
// multiple of a power of a length.
func (m *merger) floatFormula(s series, precision float64) value {
	wide := func(x float64) value { return m.reshape(m.number(tensor.Float64, x), 1) }
	raised := func(n value, power float64) value {
		return m.idleIf(power == 1, m.op("Pow", m.to(tensor.Float64, n), wide(power)))
	}
	low, high := s.extremes()
	if near(s[low], s[high], precision) {
		return wide(s[high])
	}
	powers := []float64{1, -1, 0.5, -0.5}
	for _, power := range powers {
		base := seriesOf(len(s), func(i int) float64 { return math.Round(math.Pow(s[i], 1/power)) })
		if base.varies() && s.all(func(i int, x float64) bool { return near(math.Pow(base[i], power), x, precision) }) {
			if n := m.wholeFormula(base); n != 0 {
				return raised(n, power)
			}
		}
	}
	for l := range m.candidates() {
		for _, power := range powers {
			factor := s[high] / math.Pow(l.series[high], power)
			if s.all(func(i int, x float64) bool { return near(factor*math.Pow(l.series[i], power), x, precision) }) {
				return m.op("Mul", raised(l.emit(), power), wide(factor))
			}
		}
	}
	return 0
}

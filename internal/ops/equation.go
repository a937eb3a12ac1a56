package ops

import (
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/nn/nn/internal/fail"
)

// label names an axis in an Einsum: a letter or, if negative, a place in the ellipsis counted from its end.
type label int

func (l label) String() string {
	if l < 0 {
		return "..."
	}
	return string(rune(l))
}

// parseEquation returns the labels of each operand's axes and of the result's.
func parseEquation(equation string, shapes [][]int) (operands [][]label, result []label) {
	left, right, explicit := strings.Cut(strings.ReplaceAll(equation, " ", ""), "->")
	terms := strings.Split(left, ",")
	if len(terms) != len(shapes) {
		fail.With("equation %q has %d terms, but there are %d operands", equation, len(terms), len(shapes))
	}
	uses, widest := map[label]int{}, 0
	for i, term := range terms {
		unnamed := max(len(shapes[i])-len(strings.Replace(term, "...", "", 1)), 0)
		labels := parseTerm(equation, term, unnamed)
		if len(labels) != len(shapes[i]) {
			fail.Shape.With("term %q names %d axes, but operand %d has shape %v", term, len(labels), i, shapes[i])
		}
		for _, l := range labels {
			uses[l]++
		}
		operands, widest = append(operands, labels), max(widest, unnamed)
	}
	if !explicit {
		summed := func(l label) bool { return l > 0 && uses[l] > 1 }
		return operands, slices.DeleteFunc(slices.Sorted(maps.Keys(uses)), summed)
	}
	result = parseTerm(equation, right, widest)
	for i, l := range result {
		if uses[l] == 0 {
			fail.With("the result of equation %q has %v, which no operand has", equation, l)
		}
		if slices.Contains(result[:i], l) {
			fail.With("the result of equation %q has %v twice", equation, l)
		}
	}
	return operands, result
}

// parseTerm reads letters and at most one ellipsis, which stands for unnamed axes.
func parseTerm(equation, term string, unnamed int) []label {
	letters := func(text string) (labels []label) {
		for _, c := range text {
			if c > unicode.MaxASCII || !unicode.IsLetter(c) {
				fail.With("equation %q has a stray %q; a term is letters and at most one ellipsis", equation, c)
			}
			labels = append(labels, label(c))
		}
		return labels
	}
	before, after, hasEllipsis := strings.Cut(term, "...")
	labels := letters(before)
	for place := -unnamed; hasEllipsis && place < 0; place++ {
		labels = append(labels, label(place))
	}
	return append(labels, letters(after)...)
}

package weightfile

import (
	"fmt"
	"slices"
	"strings"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/internal/wildcard"
)

// Entry is a tensor of a file, or one that edits have made of those. It is read only if a slot wants it.
type Entry struct {
	Name   string
	origin string // what it is in the file, for errors
	shape  []int
	read   func() array.Array
}

// Edit changes the list of a file's tensors before it is matched. It panics as fail.Must does.
type Edit func([]Entry) []Entry

// Rename maps each name to another, or to "" to drop the tensor.
func Rename(f func(string) string) Edit {
	return func(entries []Entry) []Entry {
		for i := 0; f != nil && i < len(entries); i++ {
			entries[i].Name = f(entries[i].Name)
		}
		return withoutUnnamed(entries)
	}
}

func withoutUnnamed(entries []Entry) []Entry {
	return slices.DeleteFunc(entries, func(e Entry) bool { return e.Name == "" })
}

// replaceEach replaces each entry that a pattern matches. It is an error if there is none, as a mistyped
// name could otherwise leave a square matrix untransposed. action names the edit in errors.
func replaceEach(entries []Entry, action, pattern string, replace func(e Entry, texts []string) []Entry) (edited []Entry) {
	compiled, matched := wildcard.Of(pattern), false
	for _, e := range entries {
		texts, ok := compiled.Match(e.Name)
		if !ok {
			edited = append(edited, e)
			continue
		}
		matched = true
		if err := fail.Try(func() { edited = append(edited, replace(e, texts)...) }); err != nil {
			fail.With("cannot %s %s %v: %w", action, e.Name, e.shape, err)
		}
	}
	if !matched {
		fail.With("cannot %s %q: no tensor has such a name%s", action, pattern, examples(entries))
	}
	return withoutUnnamed(edited)
}

func examples(entries []Entry) string {
	if len(entries) == 0 {
		return ""
	}
	return fmt.Sprintf("; after the options before it, names go from %s to %s", entries[0].Name, entries[len(entries)-1].Name)
}

// checkStars wants as many * in each name as in the pattern that fills them. A name may be empty.
func checkStars(action, pattern string, names []string) {
	for _, name := range names {
		if name != "" && wildcard.Stars(name) != wildcard.Stars(pattern) {
			fail.With("cannot %s %q: %q has another number of *", action, pattern, name)
		}
	}
}

// spec is for making ops that only move elements, whatever their type.
func (e Entry) spec() array.Spec { return array.Spec{Dtype: tensor.Float32, Shape: e.shape} }

// through returns the entry that an op of one operand makes of e.
func (e Entry) through(op graph.Op, name, origin string) Entry {
	shape := op.Outputs([]array.Spec{e.spec()})[0].Shape
	return Entry{name, origin, shape, func() array.Array { return graph.Eval(op, nil, e.read()) }}
}

// Permute reorders the axes of the tensors that any pattern matches, once.
func Permute(patterns []string, axes []int) Edit {
	return func(entries []Entry) []Entry {
		done := map[string]bool{}
		for _, pattern := range patterns {
			entries = replaceEach(entries, "transpose", pattern, func(e Entry, _ []string) []Entry {
				if !done[e.origin] {
					e = e.through(ops.NewPermuteOp(e.spec(), axes), e.Name, e.origin+" transposed")
					done[e.origin] = true
				}
				return []Entry{e}
			})
		}
		return entries
	}
}

// Split cuts each tensor that a pattern matches into parts of the given lengths, or of equal ones for nil.
func Split(axis int, whole string, lengths []int, parts []string) Edit {
	return func(entries []Entry) []Entry {
		checkStars("split", whole, parts)
		return replaceEach(entries, "split", whole, func(e Entry, texts []string) (pieces []Entry) {
			from := 0
			for i, length := range lengthsOf(e.shape[fail.Must(array.Axis(axis, e.shape))], lengths, len(parts)) {
				op, origin := ops.NewSliceOp(e.spec(), axis, from, from+length), fmt.Sprintf("part %d of %s", i+1, e.origin)
				pieces, from = append(pieces, e.through(op, wildcard.Fill(parts[i], texts), origin)), from+length
			}
			return pieces
		})
	}
}

func lengthsOf(total int, given []int, parts int) []int {
	if given == nil {
		if parts == 0 || total%parts != 0 {
			fail.Shape.With("an axis of length %d has no %d equal parts", total, parts)
		}
		return slices.Repeat([]int{total / parts}, parts)
	}
	left := total
	for _, length := range given {
		if length < 0 || length > left {
			left = -1
			break
		}
		left -= length
	}
	if left != 0 || len(given) != parts {
		fail.Shape.With("the lengths are %v, want %d that add up to %d", given, parts, total)
	}
	return given
}

// Join concatenates each set of tensors that the patterns of parts match with the same texts.
func Join(axis int, whole string, parts []string) Edit {
	return func(entries []Entry) []Entry {
		if len(parts) == 0 || slices.Contains(parts, "") {
			fail.With("cannot join %q from the parts %q", whole, parts)
		}
		checkStars("join", parts[0], append([]string{whole}, parts...))
		used := map[string]bool{}
		edited := replaceEach(entries, "join", parts[0], func(_ Entry, texts []string) []Entry {
			var pieces []Entry
			for _, part := range parts {
				piece := only(entries, wildcard.Fill(part, texts))
				pieces, used[piece.origin] = append(pieces, piece), true
			}
			return []Entry{joined(axis, wildcard.Fill(whole, texts), pieces)}
		})
		return slices.DeleteFunc(edited, func(e Entry) bool { return used[e.origin] })
	}
}

// only returns the one entry of a name.
func only(entries []Entry, name string) Entry {
	named := func(e Entry) bool { return e.Name == name }
	at := slices.IndexFunc(entries, named)
	if at < 0 || slices.ContainsFunc(entries[at+1:], named) {
		fail.With("no tensor is named %s, or several are", name)
	}
	return entries[at]
}

func joined(axis int, name string, pieces []Entry) Entry {
	var specs []array.Spec
	var origins []string
	for _, e := range pieces {
		specs, origins = append(specs, e.spec()), append(origins, e.origin)
	}
	op := ops.NewConcatOp(axis, specs)
	return Entry{name, "the join of " + strings.Join(origins, ", "), op.Outputs(specs)[0].Shape, func() array.Array {
		arrays, operands := make([]array.Array, len(pieces)), make([]*array.Array, len(pieces))
		for i, e := range pieces {
			arrays[i], operands[i] = e.read(), &arrays[i]
		}
		ops.LiftArrays(operands...)
		return graph.Eval(op, nil, arrays...)
	}}
}

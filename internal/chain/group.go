package chain

import (
	"cmp"
	"slices"

	"github.com/nn/nn/internal/kernel"
)

// group is the links that run as one step, no earlier than the last of them.
type group struct {
	links      []*link
	dtype      kernel.Dtype
	len, width int // the width is 0 until a link calls for one
	size, sums int
	last       int // the position of its last link

	closed  bool     // once another step has read a result, and so fixed its place
	after   []*group // the groups whose results it reads, which were open then
	merged  *group   // the group that took its links
	waiting []*group // for this one to be placed
	placed  bool
}

func (g *group) current() *group {
	for g != nil && g.merged != nil {
		g = g.merged
	}
	return g
}

func (g *group) owns(v *value) bool { return v.maker != nil && v.maker.group == g }

func (g *group) close() {
	if g = g.current(); g == nil || g.closed {
		return
	}
	g.closed = true
	for _, earlier := range g.after {
		earlier.close()
	}
}

// follows reports whether g reads a result of other, which is open, directly or not.
func (g *group) follows(other *group) bool {
	return !g.closed && slices.ContainsFunc(g.after, func(earlier *group) bool {
		return earlier.current() == other || earlier.current().follows(other)
	})
}

// follow notes that g reads a result of earlier. Closing what that one follows keeps every search short.
func (g *group) follow(earlier *group) {
	if earlier == g || earlier.closed || slices.Contains(g.after, earlier) {
		return
	}
	g.after = append(g.after, earlier)
	for _, before := range earlier.after {
		before.close()
	}
}

// source returns the group that computes the operand, or nil.
func (o operand) source() *group {
	if o.maker == nil {
		return nil
	}
	return o.maker.group
}

// takes reports whether l can run in the pass of g, and if so whether once a row.
func (g *group) takes(l *link) (ok, perRow bool) {
	if g.closed || g.dtype != l.step.Specs[0].Dtype || g.size+l.size(g.owns) > kernel.MaxInstructions ||
		l.Action.IsSum() && g.sums == kernel.MaxSums {
		return false, false
	}
	perRow = g.width > 0 && l.len*g.width == g.len && l.width == 0 && !l.Action.IsSum()
	if !perRow && (l.len != g.len || g.width > 0 && !l.suits(g.width)) {
		return false, false
	}
	for _, o := range l.operands {
		switch from := o.source(); {
		case from == g && !g.passesOn(o, perRow), from != nil && from.follows(g):
			return false, false
		}
	}
	return true, perRow
}

// passesOn reports whether a value of g is in the registers just where its reader wants it.
func (g *group) passesOn(o operand, perRow bool) bool {
	switch {
	case o.maker.closes():
		return false
	case perRow:
		return o.maker.PerRow
	case o.maker.PerRow:
		return o.reach == reach{1, g.width, g.len}
	}
	return true
}

// absorbs reports whether other can become a part of g, to which l has been added.
func (g *group) absorbs(other *group, l *link) bool {
	if other == g || other.closed || other.dtype != g.dtype || other.len != g.len ||
		g.width > 0 && other.width > 0 && g.width != other.width ||
		g.size+other.size > kernel.MaxInstructions || g.sums+other.sums > kernel.MaxSums ||
		g.follows(other) || other.follows(g) {
		return false
	}
	return !slices.ContainsFunc(l.operands, func(o operand) bool {
		from := o.source()
		return from == other && !other.passesOn(o, l.len < g.len) || from != nil && from.follows(other)
	})
}

func (g *group) absorb(other *group) {
	for _, l := range other.links {
		l.group = g
	}
	g.links, g.after = append(other.links, g.links...), append(g.after, other.after...)
	g.width, g.size, g.sums = cmp.Or(g.width, other.width), g.size+other.size, g.sums+other.sums
	other.merged, other.links = g, nil
}

// neighbours returns the groups that l would save memory traffic with: those that compute its
// operands, the largest first, and then those that read them too.
func (l *link) neighbours(groups []*group) []*group {
	for _, o := range l.operands {
		if from := o.source(); from != nil {
			groups = append(groups, from)
		}
	}
	slices.SortStableFunc(groups, func(a, b *group) int { return cmp.Compare(b.len, a.len) })
	for _, o := range l.operands {
		if o.reader != nil && o.inner == l.len {
			groups = append(groups, o.reader.current())
		}
	}
	return groups
}

// place adds l to a group, and merges into that the others that it connects.
func (l *link) place(at int) {
	var room [6]*group
	neighbours := l.neighbours(room[:0])
	for _, g := range neighbours {
		if ok, perRow := g.takes(l); ok {
			l.group, l.PerRow = g, perRow || l.Action == kernel.DoSumRow
			break
		}
	}
	if l.group == nil {
		l.group, l.PerRow = &group{dtype: l.step.Specs[0].Dtype, len: l.len}, l.Action == kernel.DoSumRow
	}
	g := l.group
	g.links, g.width, g.size, g.last = append(g.links, l), cmp.Or(g.width, l.width), g.size+l.size(g.owns), at
	if l.Action.IsSum() {
		g.sums++
	}
	for _, other := range neighbours {
		if other = other.current(); g.absorbs(other, l) {
			g.absorb(other)
		}
	}
	for _, o := range l.operands {
		if from := o.source(); from != nil {
			g.follow(from)
		}
		if o.inner == g.len && o.number == nil {
			o.reader = g
		}
	}
	l.result.maker = l
}

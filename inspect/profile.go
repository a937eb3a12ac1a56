package inspect

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/table"
)

// Profile is the time of a pass by layer, in the order of running. It prints as a table.
type Profile []Timing

// Timing is one row of a [Profile]. Layers that were fused into one kernel share a row, and so a layer may be in several.
type Timing struct {
	Names             []string      // "(other)" is the loss, and all else outside the layers
	Kinds             []string      // for each name; "" where it is not known
	Forward, Backward time.Duration // the medians of its kernels, added up
}

// Profile runs the pass for about a third of a second, with the same fused kernels as an ordinary run.
// On a GPU it waits after each, so the times include a launch.
func (p *Pass) Profile() (profile Profile, err error) {
	defer fail.Guard("inspect", &err)
	for _, c := range p.core().Profile() {
		profile = append(profile, Timing(c))
	}
	return profile, nil
}

// Total adds up the rows.
func (p Profile) Total() (total time.Duration) {
	for _, row := range p {
		total += row.Forward + row.Backward
	}
	return total
}

// Table returns the rows, with the share of each.
func (p Profile) Table() *table.Table {
	t, total := table.New("layers", "kind", "forward ms", "backward ms", "share"), max(p.Total(), 1)
	ms := func(d time.Duration) string { return fmt.Sprintf("%.3f", d.Seconds()*1e3) }
	for _, row := range p {
		kinds := slices.DeleteFunc(slices.Clone(row.Kinds), func(kind string) bool { return kind == "" })
		t.Add(strings.Join(row.Names, " + "), strings.Join(kinds, " + "), ms(row.Forward), ms(row.Backward),
			fmt.Sprintf("%.1f%%", 100*float64(row.Forward+row.Backward)/float64(total)))
	}
	t.Note, t.MaxRows, t.Left = ms(p.Total())+" ms in all", maxRows, 1
	return t
}

// String returns [Profile.Table] as text.
func (p Profile) String() string { return p.Table().String() }

// SimpleRender shows [Profile.Table] in a notebook.
func (p Profile) SimpleRender() map[string]any { return p.Table().SimpleRender() }

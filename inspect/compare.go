package inspect

import (
	"math"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/probe"
	"github.com/nn/nn/table"
)

// Differences says how far a snapshot's values are from its model's, at each layer and then at each output.
// It prints as a table.
type Differences []Difference

// Difference is one row of [Differences]. It includes the errors of all layers before.
type Difference struct {
	Name, Kind string  // as in nn.Summary; in an imported network, a product or a convolution
	Shape      []int   // of the values
	Cosine     float64 // of the angle between the two, as vectors
	Relative   float64 // the Euclidean norm of the difference, over that of the model's values
	Largest    float64 // the largest difference of an element
}

// Compare runs a model and a snapshot of it, such as one with nn.Int8, on the same inputs.
// It needs memory for the outputs of all layers, twice.
func Compare(model *nn.Model, snapshot *nn.Frozen, inputs ...nn.Value) (all Differences, err error) {
	defer fail.Guard("inspect", &err)
	m, f := (*engine.Model)(model).Made(), (*engine.Model)(snapshot).Made()
	wanted, got := probe.Watch(m, m.Arrays(inputs)), map[string]probe.Value{}
	for _, v := range probe.Watch(f, f.Arrays(inputs)) {
		got[v.Name] = v
	}
	for _, want := range wanted {
		v, found := got[want.Name]
		switch {
		case !found && want.Kind != probe.Output: // the snapshot has no value of its own there
			continue
		case !found || !v.Output.Equal(want.Output.Spec):
			fail.Shape.With("the snapshot is of another network: %q is %v in the model, but %v in it", want.Name, want.Output.Spec, v.Output.Spec)
		}
		if values := floatsOf(want.Output); len(values) > 0 {
			d := Difference{Name: want.Name, Kind: want.Kind, Shape: want.Output.Shape}
			d.measure(floatsOf(v.Output), values)
			all = append(all, d)
		}
	}
	return all, nil
}

func (d *Difference) measure(got, want []float64) {
	var product, gotSquares, wantSquares, errors float64
	for i, w := range want {
		if g := got[i]; g != w || !math.IsInf(w, 0) { // equal infinities are those of a mask
			product, gotSquares, wantSquares, errors = product+g*w, gotSquares+g*g, wantSquares+w*w, errors+(g-w)*(g-w)
			d.Largest = max(d.Largest, math.Abs(g-w))
		}
	}
	if d.Cosine = 1; errors != 0 {
		d.Cosine, d.Relative = product/math.Sqrt(gotSquares*wantSquares), math.Sqrt(errors/wantSquares)
	}
}

// Table returns the rows.
func (all Differences) Table() *table.Table {
	t := table.New("name", "kind", "shape", "cosine", "relative", "largest")
	for _, d := range all {
		t.Add(d.Name, d.Kind, d.Shape, d.Cosine, d.Relative, d.Largest)
	}
	t.MaxRows, t.Left = maxRows, 1
	return t
}

// String returns [Differences.Table] as text.
func (all Differences) String() string { return all.Table().String() }

// SimpleRender shows [Differences.Table] in a notebook.
func (all Differences) SimpleRender() map[string]any { return all.Table().SimpleRender() }

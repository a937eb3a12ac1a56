package inspect

import (
	"math"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/probe"
	"github.com/nn/nn/table"
)

// Layers describes the values at each layer, a layer before its parts. It prints as a table.
type Layers []Layer

// Layer is one row of [Layers]. Figures that do not apply are NaN.
type Layer struct {
	Name, Kind          string  // as in nn.Summary
	Shape               []int   // of its output
	Mean, Std, Min, Max float64 // of its output
	Zeros               float64 // the share of its output that is 0
	Gradient            float64 // the Euclidean norm of the gradient for its output
}

// Layers runs the pass once. It needs memory for all the outputs and their gradients.
func (p *Pass) Layers() (all Layers, err error) {
	defer fail.Guard("inspect", &err)
	for _, v := range p.core().Values(probe.Layers, true) {
		nan := math.NaN()
		l := Layer{v.Name, v.Kind, v.Output.Shape, nan, nan, nan, nan, nan, nan}
		if values := floatsOf(v.Output); len(values) > 0 {
			l.describe(values)
		}
		if values := floatsOf(v.Gradient); len(values) > 0 {
			l.Gradient = math.Sqrt(squaresAbout(0, values))
		}
		all = append(all, l)
	}
	return all, nil
}

func floatsOf(a array.Array) []float64 {
	if a.Backend == nil || !dtype.IsReal(a.Dtype) {
		return nil
	}
	return fail.Must(a.Floats())
}

func (l *Layer) describe(values []float64) {
	n, sum, zeros := float64(len(values)), 0.0, 0.0
	l.Min, l.Max = values[0], values[0]
	for _, v := range values {
		sum, l.Min, l.Max = sum+v, min(l.Min, v), max(l.Max, v)
		if v == 0 {
			zeros++
		}
	}
	l.Mean, l.Std, l.Zeros = sum/n, math.Sqrt(squaresAbout(sum/n, values)/n), zeros/n
}

func squaresAbout(centre float64, values []float64) (sum float64) {
	for _, v := range values {
		sum += (v - centre) * (v - centre)
	}
	return sum
}

// maxRows is as many as a summary shows.
const maxRows = 200

// Table returns the rows. It has a column of gradients if any is a number.
func (all Layers) Table() *table.Table {
	header := []string{"name", "kind", "shape", "mean", "std", "min", "max", "zeros", "gradient"}
	columns := len(header) - 1
	for _, l := range all {
		if !math.IsNaN(l.Gradient) {
			columns = len(header)
		}
	}
	t := table.New(header[:columns]...)
	for _, l := range all {
		t.Add([]any{l.Name, l.Kind, l.Shape, l.Mean, l.Std, l.Min, l.Max, l.Zeros, l.Gradient}[:columns]...)
	}
	t.MaxRows, t.Left = maxRows, 1
	return t
}

// String returns [Layers.Table] as text.
func (all Layers) String() string { return all.Table().String() }

// SimpleRender shows [Layers.Table] in a notebook.
func (all Layers) SimpleRender() map[string]any { return all.Table().SimpleRender() }

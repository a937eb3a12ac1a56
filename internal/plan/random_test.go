package plan_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
	"pgregory.net/rapid"

	"github.com/nn/nn"
	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/internal/testkit/property"
	"github.com/nn/nn/op"
)

// TestRandomGraphs checks the derivatives of random graphs against finite differences, and then a model's
// plans, on each device, against the same graph run one op at a time. -rapid.checks tries more graphs.
func TestRandomGraphs(t *testing.T) {
	for _, c := range []struct {
		name        string
		cases, most int
	}{{"small", 200, 24}, {"wide", 10, 14}} {
		t.Run(c.name, func(t *testing.T) {
			property.Check(t, c.cases, func(t *rapid.T) {
				r := &recipe{salt: rapid.Uint64().Draw(t, "salt"), wide: c.name == "wide"}
				for range 3 { // rapid favours short slices
					r.steps = append(r.steps, rapid.SliceOfN(rapid.Uint64(), 0, c.most/3).Draw(t, "steps")...)
				}
				for i := range r.steps { // and small numbers
					r.steps[i] += uint64(occurrences(r.steps[:i], r.steps[i])) << 32
				}
				defer func() { t.Log("\n" + strings.Join(r.listing, "\n")) }()
				checkGraph(t, r)
			})
		})
	}
}

// occurrences counts the earlier seeds whose low half is that of seed.
func occurrences(seeds []uint64, seed uint64) int {
	return len(slices.DeleteFunc(slices.Clone(seeds), func(s uint64) bool { return uint32(s) != uint32(seed) }))
}

// derivatives is what a graph is asked for.
type derivatives struct {
	// orders has the results and their weighted sum; the gradients of that; those of the gradients' sum along
	// directions; and that sum's gradients for results of inner steps.
	orders     [4]nodes
	directions nodes
}

type gradFunc func(cost *graph.Node, wrt ...*graph.Node) (nodes, error)

// differentiate builds the graph, and its derivatives up to an order.
func (b *builder) differentiate(grad gradFunc, order int) (d derivatives) {
	results := b.build()
	cost, _ := b.weighted(results)
	d.orders[0] = append(results, cost)
	if order == 0 {
		return d
	}
	d.orders[1] = optest.Must(grad(cost, b.variables...))
	if order == 1 {
		return d
	}
	slope, directions := b.weighted(d.orders[1])
	d.orders[2], d.directions = optest.Must(grad(slope, b.variables...)), directions
	if order > 2 {
		d.orders[3] = optest.Must(grad(slope, pick(b, b.made...), pick(b, append(b.fusible, b.made[0])...)))
	}
	return d
}

func checkGraph(t *rapid.T, r *recipe) {
	b := r.builder(gorgonia.NewGraph(), nil)
	b.known = values{}
	d := b.differentiate(op.Grad, 3)
	exact := b.known.of(slices.Concat(d.orders[:]...)...)
	if !b.stopsGradient {
		checkSlopes(t, b, d)
	}
	single := r.unfused(converted(r.inputs, tensor.Float32))
	for _, on := range optest.Devices() {
		for order := range d.orders { // what is asked for decides what may fuse
			for i, got := range r.fused(on, tensor.Float64, order) {
				optest.Close(t, d.name(on, tensor.Float64, order, i), got, exact[i].Dense(), 1e-9)
			}
			for i, got := range r.fused(on, tensor.Float32, order) {
				// A long graph magnifies rounding. The unfused one shows by how much.
				tolerance := 2e-4 + 10*distance(single[i], exact[i])
				optest.Close(t, d.name(on, tensor.Float32, order, i), got, single[i].Dense(), tolerance)
			}
		}
	}
}

func (d derivatives) name(on *device.Device, dt tensor.Dtype, asked, i int) string {
	order := 0
	for ; i >= len(d.orders[order]); order++ {
		i -= len(d.orders[order])
	}
	kind := []string{"result", "gradient", "second derivative", "second derivative for inner node"}
	return fmt.Sprintf("%v, %v, up to the %s: fused %s %d", on, dt, kind[asked], kind[order], i)
}

// distance is the largest error, relative to the largest magnitude or 1.
func distance(got, want array.Array) float64 {
	miss, scale := 0.0, 1.0
	have := optest.Must(got.Floats())
	for i, w := range optest.Must(want.Floats()) {
		miss, scale = max(miss, math.Abs(have[i]-w)), max(scale, math.Abs(w))
	}
	return miss / scale
}

func (r *recipe) unfused(inputs []array.Array) []array.Array {
	g, known := gorgonia.NewGraph(), values{}
	in := mapped(inputs, func(a array.Array) *graph.Node {
		n := graph.Leaf(g, "x", a.Spec)
		known[n] = a
		return n
	})
	d := r.builder(g, in).differentiate(op.Grad, 3)
	return known.of(slices.Concat(d.orders[:]...)...)
}

func (r *recipe) fused(on *device.Device, dt tensor.Dtype, order int) []nn.Value {
	model := optest.Must(nn.NewModel(nn.Chain(), optest.Way{Device: on, Dtype: dt}.Options()...))
	defer model.Trim()
	program := model.Program(nn.Training, func(s *nn.Scope, in nodes) (nodes, error) {
		d := r.builder(s.Graph(), in).differentiate(s.Grad, order)
		return slices.Concat(d.orders[:]...), nil
	})
	inputs := mapped(converted(r.inputs, dt), func(a array.Array) nn.Value { return a.Dense() })
	return optest.Must(program.Run(nil, inputs...))
}

// checkSlopes compares the change in the cost, and in each gradient, along the directions.
// A step may cross a kink, or be too long for a sharp curve, so shorter ones follow. A wrong slope fails them all.
func checkSlopes(t *rapid.T, b *builder, d derivatives) {
	slope := 0.0
	for i, grad := range b.known.of(d.orders[1]...) {
		direction := optest.Must(b.known[d.directions[i]].Floats())
		for k, g := range optest.Must(grad.Floats()) {
			slope += g * direction[k]
		}
	}
	want := append([]array.Array{array.FromSlice([]float64{slope})}, b.known.of(d.orders[2]...)...)
	changing := slices.Concat(d.orders[0][len(d.orders[0])-1:], d.orders[1])
	var err error
	for _, step := range []float64{1e-5, 1e-6, 1e-7} {
		ahead, behind := b.moved(d, step).of(changing...), b.moved(d, -step).of(changing...)
		for i := range want {
			quotient := combine(ahead[i], 0.5/step, behind[i], -0.5/step)
			if err = optest.Compare(want[i].Dense(), quotient.Dense(), 1e-5); err != nil {
				err = fmt.Errorf("slope %d (0 is the cost's, and the rest are the gradients'): %w", i, err)
				break
			}
		}
		if err == nil {
			return
		}
	}
	t.Fatalf("against finite differences, %v", err)
}

// moved returns the inputs, with each variable moved along its direction.
func (b *builder) moved(d derivatives, step float64) values {
	v := values{}
	for _, n := range b.in {
		v[n] = b.known[n]
	}
	for i, n := range b.variables {
		v[n] = combine(v[n], 1, v[d.directions[i]], step)
	}
	return v
}

// combine returns x·p + y·q.
func combine(x array.Array, p float64, y array.Array, q float64) array.Array {
	sum := optest.Must(x.Floats())
	for i, v := range optest.Must(y.Floats()) {
		sum[i] = sum[i]*p + v*q
	}
	return array.FromSlice(sum, x.Shape...)
}

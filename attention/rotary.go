package attention

import (
	"cmp"
	"fmt"
	"math"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/op"
)

// Rotary turns pairs of features in each head by an angle that grows with the step's position, so that scores depend
// on the distance between steps. The zero Rotary is Llama 2's, as the transformers library has it.
type Rotary struct {
	// Base gives pair i of n the frequency Base^(-i/n), in radians a step. 0 stands for 10000.
	Base float64
	// Width is how many features of each head turn, from the first. 0 stands for all.
	Width int
	// Interleaved pairs features 2i and 2i + 1, as GPT-J does, instead of i and n + i.
	Interleaved bool
	// Frequencies, if not empty, has that of each pair, as for a scaled context. It overrides Base and Width.
	Frequencies []float64
}

// Run turns the heads of x [batch, steps, heads·depth]. offsets is as in [Positions.Run].
func (r Rotary) Run(s *nn.Scope, x *nn.Node, heads int, offsets *nn.Node) (_ *nn.Node, err error) {
	defer fail.GuardOp("rotary positions", &err)
	_, _, width := ops.Sequences("input", x, -1)
	return r.turn(s, x, heads, ops.HeadDepth(width, heads), offsets), nil
}

// turn is Run for the first heads of each step.
func (r Rotary) turn(s *nn.Scope, x *nn.Node, heads, depth int, offsets *nn.Node) *nn.Node {
	ops.RequireFloats(x)
	width := cmp.Or(2*len(r.Frequencies), r.Width, depth)
	if width < 2 || width > depth || width%2 != 0 {
		fail.Shape.With("rotary positions would turn %d features of a head of %d; want an even number, from 2 to that", width, depth)
	}
	if len(r.Frequencies) == 0 {
		r.Frequencies = frequencies(r.Base, width)
	}
	cos, sin := waves(s, positionsOf(s, x, offsets), r.Frequencies, x.Dtype())
	return graph.Apply(ops.RotateOp{Width: x.Shape()[2], Heads: heads, Depth: depth, Pairs: width / 2, Interleaved: r.Interleaved},
		x, cos, sin)
}

// frequencies returns one for each pair of features.
func frequencies(base float64, width int) []float64 {
	if !(base >= 0) || math.IsInf(base, 0) {
		fail.With("the base is %v, want a positive number, or 0 for 10000", base)
	}
	all := make([]float64, (width+1)/2)
	for i := range all {
		all[i] = math.Pow(cmp.Or(base, 10000), -float64(2*i)/float64(width))
	}
	return all
}

// waves returns the cosine and sine of each position times each frequency. All layers of a graph share them.
// The angles are float64, since float32 is out by a hundredth of a radian at 100,000 steps.
func waves(s *nn.Scope, positions *nn.Node, frequencies []float64, dt kernel.Dtype) (cos, sin *nn.Node) {
	for _, f := range frequencies {
		ops.RequireFinite("a frequency", f)
	}
	type wave struct {
		name, frequencies string
		positions         *nn.Node
		dt                kernel.Dtype
	}
	shared := func(name string, build func() *nn.Node) *nn.Node {
		return core(s).Shared(wave{name, fmt.Sprint(frequencies), positions, dt}, build)
	}
	angles := shared("angles", func() *nn.Node {
		each := graph.Constant(s.Graph(), array.FromSlice(frequencies, len(frequencies)))
		return ops.Binary(kernel.Mul, ops.Unsqueeze(ops.Convert(positions, tensor.Float64), -1), each)
	})
	return shared("cos", func() *nn.Node { return ops.Convert(nn.Must(op.Cos(angles)), dt) }),
		shared("sin", func() *nn.Node { return ops.Convert(nn.Must(op.Sin(angles)), dt) })
}

// Sinusoidal adds fixed waves to each step of [batch, steps, width], as the first transformer does: at position p,
// feature 2i gets sin(p·Base^(-2i/width)), and feature 2i + 1 the cosine. The zero Sinusoidal is ready to use.
type Sinusoidal struct {
	Base float64 // 0 stands for 10000
}

// Params implements nn.Layer.
func (*Sinusoidal) Params() []nn.NamedParam { return nil }

// Forward implements nn.Layer.
func (p *Sinusoidal) Forward(s *nn.Scope, x *nn.Node) (*nn.Node, error) { return p.Run(s, x, nil) }

// Run is Forward with offsets, as in [Positions.Run].
func (p *Sinusoidal) Run(s *nn.Scope, x, offsets *nn.Node) (_ *nn.Node, err error) {
	defer fail.Locate(&err)
	_, _, width := ops.Sequences("input", x, -1)
	ops.RequireFloats(x)
	positions, each := positionsOf(s, x, offsets), frequencies(p.Base, width)
	cos, sin := waves(s, positions, each, x.Dtype())
	both := ops.Reshape(ops.Stack(-1, sin, cos), array.Append(graph.SpecOf(positions).Shape, 2*len(each))...)
	return op.Add(x, ops.Slice(both, -1, 0, width))
}

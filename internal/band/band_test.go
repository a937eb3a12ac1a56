package band_test

import (
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/gorgonia"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/internal/plan"
)

// network is random blocks, with values for their leaves.
type network[T kernel.Float] struct {
	*rand.Rand
	graph  *gorgonia.ExprGraph
	frozen bool
	leaves []*graph.Node
	values []kernel.Buffer
}

func newNetwork[T kernel.Float](seed uint64) *network[T] {
	return &network[T]{Rand: rand.New(rand.NewPCG(seed, 1)), graph: gorgonia.NewGraph(), frozen: seed%2 == 0}
}

func (n *network[T]) leaf(least T, shape ...int) *graph.Node {
	value := make([]T, array.Product(shape))
	for i := range value {
		value[i] = least + T(n.Float64())
	}
	buffer := kernel.HostBuffer(value)
	if len(n.leaves) > 0 && n.frozen {
		buffer.Memo = new(kernel.Memo)
	}
	n.leaves = append(n.leaves, graph.Leaf(n.graph, "x", array.Spec{Dtype: dtype.Of[T](), Shape: shape}))
	n.values = append(n.values, buffer)
	return n.leaves[len(n.leaves)-1]
}

// conv may be followed by a normalisation, which with residual adds one, and by an activation.
func (n *network[T]) conv(x *graph.Node, out, groups, taps, dilation int, residual bool) *graph.Node {
	in, pad := x.Shape()[1], func() []int { return []int{n.IntN(taps), taps / 2 * dilation} }
	window := fail.Must(kernel.Sliding{Kernel: []int{taps, taps}, Stride: []int{1 + n.IntN(4)/3, 1},
		Dilation: []int{dilation, dilation}, PadBegin: pad(), PadEnd: pad()}.Over(x.Shape()[2:]))
	c := ops.Convolution{Rank: 2,
		ConvGeometry: kernel.ConvGeometry{Window: window, Batch: x.Shape()[0], InChannels: in, OutChannels: out, Groups: groups}}
	operands := []*graph.Node{x, n.leaf(-0.5, out, in/groups, taps, taps), n.leaf(-0.5, out)}
	y := graph.Apply(ops.ConvOp{Convolution: c}, operands...)
	if n.IntN(2) == 0 {
		norm := ops.PlaneNormOp{Planes: kernel.Planes{Batch: c.Batch, Channels: out, Plane: c.Out.Volume()}, Fixed: true, Residual: residual}
		operands = append(operands, n.leaf(-0.5, out), n.leaf(0.5, out), n.leaf(0.5, out), n.leaf(-0.5, out))
		if residual {
			operands = append(operands, n.leaf(-0.5, y.Shape()...))
		}
		y = graph.Apply(ops.ConvNormOp{Convolution: c, Norm: norm}, operands...)
	}
	if n.IntN(3) > 0 {
		y = graph.Apply(ops.MapOp{Formula: kernel.NewFormula(kernel.Clamp, -0.5, 6)}, y)
	}
	return y
}

func (n *network[T]) block(images, height int) (wide, y *graph.Node) {
	x, channels := n.leaf(-0.5, images, 1+n.IntN(4), height, 5+n.IntN(20)), 8+n.IntN(12)
	wide = n.conv(x, channels, 1, 1+2*n.IntN(2), 1, n.IntN(20) == 0)
	y = n.conv(wide, channels, channels, 3+2*n.IntN(2), 1+n.IntN(4)/3, false)
	return wide, n.conv(y, 1+n.IntN(7), 1, 1, 1, n.IntN(2) == 0)
}

func (n *network[T]) run(t *testing.T, p *plan.Plan) []T {
	y := make([]T, p.Out[0].Len())
	if err := p.Run(new(plan.Frame), []kernel.Buffer{kernel.HostBuffer(y)}, n.values, kernel.Buffer{}); err != nil {
		t.Fatal(err)
	}
	return y
}

func isBanded(p *plan.Plan) bool {
	return slices.ContainsFunc(p.Ops(), func(name string) bool { return strings.HasPrefix(name, "bands") })
}

func checkBands[T kernel.Float](t *testing.T, tolerance float64) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	const cases = 150
	banded := 0
	for seed := range uint64(cases) {
		n := newNetwork[T](seed)
		runtime.GOMAXPROCS(2 + n.IntN(2))
		_, y := n.block(1+n.IntN(3), 30+n.IntN(250))
		p := plan.Compile(n.leaves, []*graph.Node{y}, plan.Options{Backend: array.Host})
		if isBanded(p) {
			banded++
		}
		got := n.run(t, p)
		for i, want := range n.run(t, plan.Compile(n.leaves, []*graph.Node{y}, plan.Options{Backend: array.Host, Study: &plan.Study{Apart: true}})) {
			if !(math.Abs(float64(got[i]-want)) <= tolerance) {
				t.Fatalf("seed %d, %q: element %d is %v, want %v", seed, p.Ops(), i, got[i], want)
			}
		}
	}
	if banded < cases/2 {
		t.Errorf("only %d of %d blocks ran in bands", banded, cases)
	}
}

func TestBandsGiveWhatWholeStepsDo(t *testing.T) {
	t.Run("float32", func(t *testing.T) { checkBands[float32](t, 2e-4) })
	t.Run("float64", func(t *testing.T) { checkBands[float64](t, 1e-11) })
}

func TestABlockStaysWholeIfOthersReadIntoIt(t *testing.T) {
	n := newNetwork[float32](1)
	wide, y := n.block(8*runtime.GOMAXPROCS(0), 30)
	compile := func(gradients int, outputs ...*graph.Node) *plan.Plan {
		return plan.Compile(n.leaves, outputs, plan.Options{Backend: array.Host, Gradients: gradients})
	}
	if p := compile(0, y); !isBanded(p) {
		t.Fatalf("alone it runs %q", p.Ops())
	}
	gradient := graph.Backpropagate([]*graph.Node{y}, []*graph.Node{y}, n.leaves[1:2])[0]
	for _, p := range []*plan.Plan{compile(0, y, wide), compile(1, y, gradient)} {
		if isBanded(p) {
			t.Errorf("it runs %q", p.Ops())
		}
	}
}

func TestBandsKeepLaterRowsFromAFilterThatIsCausalInHeight(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	const channels, wide, height, width = 32, 96, 64, 40
	n := newNetwork[float32](0)
	y := n.leaf(-0.5, 1, channels, height, width)
	for _, layer := range []struct{ out, groups, taps int }{{wide, 1, 3}, {wide, wide, 3}, {channels, 1, 1}} {
		in, taps := y.Shape()[1], layer.taps
		window := fail.Must(kernel.Sliding{Kernel: []int{taps, taps}, Stride: []int{1, 1}, Dilation: []int{1, 1},
			PadBegin: []int{taps - 1, taps / 2}, PadEnd: []int{0, taps / 2}}.Over(y.Shape()[2:]))
		c := ops.Convolution{Rank: 2,
			ConvGeometry: kernel.ConvGeometry{Window: window, Batch: 1, InChannels: in, OutChannels: layer.out, Groups: layer.groups}}
		y = graph.Apply(ops.ConvOp{Convolution: c}, y, n.leaf(-0.5, layer.out, in/layer.groups, taps, taps), nil)
	}
	p := plan.Compile(n.leaves, []*graph.Node{y}, plan.Options{Backend: array.Host})
	x := kernel.Elems[float32](n.values[0])
	for row := range height {
		before := n.run(t, p)
		x[row*width+width/2] += 1000
		for i, after := range n.run(t, p) {
			if i/width%height < row && after != before[i] {
				t.Fatalf("%q: row %d of x changes row %d of y", p.Ops(), row, i/width%height)
			}
		}
	}
}

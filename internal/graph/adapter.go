package graph

import (
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

// adapter is a Step as Gorgonia's own differentiation and TapeMachine see it.
// Plans and Grad use the Step directly.
type adapter struct {
	identity
	Step
	children []*Node // In without the absent ones

	partGrads []*Node // noted by the parts during gorgonia.Grad
	spare     bool    // made by gorgonia.Grad, which may not want it

	nodes   int // in the graph when out was allocated; later ones may read more of it
	in, out []kernel.Buffer
	values  []gorgonia.Value // over out; these belong to this op alone
}

// part is one output of an op that has several.
type part struct {
	identity
	whole *adapter
	index int
}

var _, _ gorgonia.SDOp = (*adapter)(nil), (*part)(nil)

// Do runs on a goroutine of the machine's, where a panic would end the process.
func (a *adapter) Do(inputs ...gorgonia.Value) (_ gorgonia.Value, err error) {
	defer fail.Guard(a.Op.Name(), &err)
	if a.nodes != len(a.node.Graph().AllNodes()) {
		a.allocate()
	}
	if slices.ContainsFunc(a.out, func(b kernel.Buffer) bool { return !b.IsZero() }) {
		a.bind(inputs)
		fail.Check(a.Runs.Run(array.Host, a.out, a.in))
	}
	if len(a.Out) > 1 {
		return gorgonia.NewF32(0), nil
	}
	return a.value(0), nil
}

func (a *adapter) allocate() {
	fail.Check(checkHashes(a.node.Graph()))
	if a.out == nil {
		a.in, a.out = make([]kernel.Buffer, len(a.In)), make([]kernel.Buffer, len(a.Out))
		a.values = make([]gorgonia.Value, len(a.Out))
	}
	needed := a.needed()
	for i, s := range a.Specs {
		if needed && a.out[i].IsZero() && (!slices.Contains(a.Optional, i) || wanted(a.Out[i])) {
			a.out[i] = fail.Must(array.New(array.Host, s)).Buffer
		}
	}
	a.nodes = len(a.node.Graph().AllNodes())
}

func (a *adapter) needed() bool { return !a.spare || slices.ContainsFunc(a.Out, wanted) }

// wanted reports whether n is some node's gradient, or has a reader that will run.
func wanted(n *Node) bool {
	for readers := n.Graph().To(n.ID()); readers.Next(); {
		if a, ok := readers.Node().(*Node).Op().(*adapter); !ok || a.needed() {
			return true
		}
	}
	return len(n.DerivOf()) > 0
}

func (a *adapter) bind(values []gorgonia.Value) {
	for i, n := range a.In {
		if n == nil {
			continue
		}
		v, want := fail.Must(array.Of(values[0])), SpecOf(n)
		if v.Dtype != want.Dtype || v.Len() != want.Len() || v.Classes > 0 || !v.Backend.OnHost {
			Mismatch(v.Spec, want).With("node %s is bound to %v on %s, want %v on cpu", n.Name(), v.Spec, v.Backend.Name, want)
		}
		a.in[i], values = v.Buffer, values[1:]
	}
}

// value returns output i, under a new header if a stock op has reshaped the last one.
func (a *adapter) value(i int) gorgonia.Value {
	if a.out[i].IsZero() {
		return gorgonia.NewF32(0)
	}
	out := array.Array{Spec: a.Specs[i], Backend: array.Host, Buffer: a.out[i]}
	if last, err := array.Destination(a.values[i]); err != nil || !last.Equal(out.Spec) || last.Buffer != out.Buffer {
		a.values[i] = TapeValue(out)
	}
	return a.values[i]
}

func (a *adapter) DiffWRT(int) []bool {
	var wrt []bool
	for i, n := range a.In {
		if n != nil {
			wrt = append(wrt, a.Differentiable(i))
		}
	}
	return wrt
}

// SymDiff gives each input a gradient node of its own, since solvers write to gradients.
func (a *adapter) SymDiff(_ gorgonia.Nodes, _, grad *Node) (result gorgonia.Nodes, err error) {
	defer fail.Guard(a.Op.Name(), &err)
	g := a.node.Graph()
	first := len(g.AllNodes())
	b := Backward{In: a.In, Out: a.Out, Grad: a.partGrads, Need: make([]bool, len(a.In))}
	if len(a.Out) == 1 {
		b.Grad = []*Node{fitted(grad, a.Out[0])}
	}
	for i := range b.Need {
		b.Need[i] = a.Differentiable(i)
	}
	for _, n := range a.children {
		forgetGradient(n)
	}
	grads := a.backward(b)
	for i, n := range a.In {
		switch d := grads[i]; {
		case n == nil:
		case !b.Need[i]:
			result = append(result, nil)
		case d == nil:
			result = append(result, Full(g, SpecOf(n), 0))
		case d.ID() < int64(first) || slices.Contains(result, d):
			result = append(result, Identity(d))
		default:
			result = append(result, d)
		}
	}
	for _, n := range g.AllNodes()[first:] {
		if made, ok := n.Op().(*adapter); ok {
			made.spare = true
		}
	}
	return result, nil
}

func (p *part) Do(...gorgonia.Value) (_ gorgonia.Value, err error) {
	defer fail.Guard(p.name, &err)
	return p.whole.value(p.index), nil
}

func (p *part) DiffWRT(int) []bool { return []bool{!dtype.Is(p.spec.Dtype, dtype.Bool|dtype.Integer)} }

// SymDiff only notes the gradient. Gorgonia visits every part before the whole,
// which then builds one backward pass for all.
func (p *part) SymDiff(whole gorgonia.Nodes, _, grad *Node) (_ gorgonia.Nodes, err error) {
	defer fail.Guard(p.name, &err)
	if p.whole.partGrads == nil {
		p.whole.partGrads = make([]*Node, len(p.whole.Out))
	}
	p.whole.partGrads[p.index] = fitted(grad, p.node)
	return gorgonia.Nodes{Apply(FullOp{Spec: tokenSpec}, whole...)}, nil
}

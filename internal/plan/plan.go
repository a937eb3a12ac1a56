// Package plan rewrites a graph, lays out its memory and runs it on the caller's goroutine.
package plan

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/band"
	"github.com/nn/nn/internal/chain"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// Plan computes fixed outputs from fixed inputs. It is immutable, so any number of
// goroutines may run it, each in its own Frame.
type Plan struct {
	Out []array.Spec

	backend  *kernel.Backend
	id       uint64 // of its jobs on a device
	steps    []step
	head     int     // the steps after these only compute gradients
	operands []place // of all steps, one after another
	arena    int     // bytes
	bytes    int     // an estimate of what the plan itself holds
	stock    bool
	rounds   bool

	written []int    // for each output, the steps up to the one that writes it
	stages  sync.Map // the ID of the job for each range of steps
}

type step struct {
	op         graph.Op
	origin     graph.Origin
	first      int // its inputs, then its outputs, start here in operands
	ins, count int
}

// Options says how to compile.
type Options struct {
	Backend *kernel.Backend
	// Training is the mode of stock ops that have one.
	Training bool
	// Gradients says that outputs 1 to Gradients are derivatives of output 0. They cannot fail
	// unless it does, and RunInStages pauses before them.
	Gradients int
	// Study is nil for an ordinary plan.
	Study *Study
	// Growing is how many of the last inputs may have any size. Ops get their whole buffers.
	Growing int
	// Rounds lets products round their operands to bfloat16.
	Rounds bool
	// Halves has the arrays of those float32 inputs that never change, and that runs get as bfloat16.
	Halves map[*graph.Node]array.Array
}

var lastID atomic.Uint64

// bytesPerStep is roughly what a step, its op, its operands and their storage take.
const bytesPerStep = 1 << 10

// Compile plans the computation of outputs from inputs, which may be any nodes. Any other
// leaf must be bound to a value. It panics as fail.Must does.
func Compile(inputs, outputs []*graph.Node, o Options) *Plan {
	c := compiler{Plan: &Plan{backend: o.Backend, id: lastID.Add(1), rounds: o.Rounds}, options: o,
		places: make(map[*graph.Node]place, 3*len(inputs)), halves: map[*storage]array.Array{}}
	for i, n := range inputs {
		c.places[n] = whole(&storage{kind: input, index: i, growing: i >= len(inputs)-o.Growing}, graph.SpecOf(n))
		if a, narrow := o.Halves[n]; narrow {
			c.halves[c.places[n].storage] = a
		}
	}
	awaited := outputs
	if o.Gradients > 0 {
		awaited = slices.Concat(outputs[:1], outputs[1+o.Gradients:])
	}
	head := inOrderOfMaking(graph.Steps(awaited, inputs))
	order := head
	if o.Gradients > 0 {
		order = slices.Concat(head, inOrderOfMaking(graph.Steps(outputs, inputs)))
	}
	steps, inHead := graph.Steps(order, inputs), len(head)
	if o.Study == nil && o.Backend.OnHost {
		steps, inHead = band.Fuse(steps, inHead, outputs)
	}
	if o.Study == nil || !o.Study.Apart {
		steps, inHead = chain.Fuse(steps, inHead, outputs)
	}
	c.schedule(steps, inHead, outputs)
	c.arena = layOut(c.storages)
	c.bytes += len(c.steps) * bytesPerStep
	return c.Plan
}

// inOrderOfMaking returns a node of each step, oldest first. In that order a backward pass
// finishes each layer's gradients while their operands are in the cache, and then frees those.
func inOrderOfMaking(steps []*graph.Step) []*graph.Node {
	nodes := make([]*graph.Node, len(steps))
	for i, s := range steps {
		nodes[i] = s.Out[0]
	}
	slices.SortStableFunc(nodes, func(a, b *graph.Node) int { return cmp.Compare(a.ID(), b.ID()) })
	return nodes
}

// Bytes estimates the memory that the plan holds, which leaves out its frames.
func (p *Plan) Bytes() int { return p.bytes }

// ArenaBytes returns the working memory of one run.
func (p *Plan) ArenaBytes() int { return p.arena }

// Ops returns the names of the ops that run, in order.
func (p *Plan) Ops() []string {
	names := make([]string, len(p.steps))
	for i, s := range p.steps {
		names[i] = s.op.Name()
	}
	return names
}

type compiler struct {
	*Plan
	options  Options
	places   map[*graph.Node]place
	storages []*storage
	halves   map[*storage]array.Array
}

// schedule adds the steps, of which the first `awaited` are the head.
func (c *compiler) schedule(steps []*graph.Step, awaited int, outputs []*graph.Node) {
	// lastUse is the last step to read a node or a view of it.
	lastUse := make(map[*graph.Node]int, 2*len(steps))
	waiting := map[*graph.Node][]int{} // the outputs that a node is
	c.written = make([]int, len(outputs))
	c.reserve(steps, len(outputs))
	for i, n := range outputs {
		lastUse[n], waiting[n] = len(steps), append(waiting[n], i)
		c.Out = append(c.Out, graph.SpecOf(n))
	}
	for at, s := range slices.Backward(steps) {
		until := at
		if s.View {
			until = lastUse[s.Out[0]]
		}
		for _, in := range s.In {
			lastUse[in] = max(lastUse[in], until)
		}
	}
	for at, s := range steps {
		in := make([]place, len(s.In))
		for i, n := range s.In {
			in[i] = c.placeOf(n)
		}
		switch fixed, isConstant := s.Op.(graph.ConstantOp); {
		case isConstant:
			c.places[s.Out[0]] = c.constant(fixed.Value)
		case s.View:
			c.places[s.Out[0]] = in[0].view(s.ViewOffset, s.Specs[0])
		default:
			c.compute(s, at, in, lastUse)
		}
		for _, n := range s.Out {
			for _, i := range waiting[n] {
				c.deliver(i, n)
			}
			delete(waiting, n)
		}
		if at < awaited {
			c.head = len(c.steps)
		}
	}
	for i, n := range outputs {
		if waiting[n] != nil { // a leaf
			c.deliver(i, n)
		}
	}
	c.head = max(c.head, c.written[0])
}

// reserve sizes the lists that the plan keeps, which have a copy step at most for each output.
func (c *compiler) reserve(steps []*graph.Step, outputs int) {
	running, operands := outputs, 2*outputs
	for _, s := range steps {
		if !s.View {
			running, operands = running+1, operands+len(s.In)+len(s.Out)
		}
	}
	c.steps, c.operands = make([]step, 0, running), make([]place, 0, operands)
}

// compute adds a step that runs and finds memory for its outputs.
func (c *compiler) compute(s *graph.Step, at int, in []place, lastUse map[*graph.Node]int) {
	if err := c.admit(s); err != nil {
		fail.Check(s.Origin.Explain(s.Op, err))
	}
	out := make([]place, len(s.Out))
	for i, n := range s.Out {
		until, read := lastUse[n]
		if !read && slices.Contains(s.Optional, i) {
			continue
		}
		spec := s.Specs[i]
		var home *storage
		if i == 0 {
			home = reusable(s, in, at)
		}
		if home == nil {
			home = &storage{kind: temporary, dtype: spec.Dtype, len: spec.Len(), from: at}
			c.storages = append(c.storages, home)
		}
		home.until = max(until, at)
		out[i] = whole(home, spec)
		c.places[n] = out[i]
	}
	c.options.Study.note(len(c.steps), s)
	c.add(s.Runs, s.Origin, in, out)
}

// admit refuses a step that the backend cannot run.
func (c *compiler) admit(s *graph.Step) error {
	if s.HostOnly && !c.backend.OnHost {
		return fmt.Errorf("this op runs only on the cpu, but the model is on %s; use %s", c.backend.Name, equivalent(s))
	}
	for _, spec := range s.Specs {
		if err := array.CheckShape(spec.Shape); err != nil {
			return err
		}
		if err := c.backend.Holds(spec.Dtype); err != nil {
			return err
		}
	}
	c.stock = c.stock || s.Stock != nil
	if moded, ok := s.Stock.(interface{ SetTraining(bool) error }); ok {
		return moded.SetTraining(c.options.Training)
	}
	return nil
}

// reusable returns the storage of an input that output 0 may overwrite, or nil.
func reusable(s *graph.Step, in []place, at int) *storage {
	for _, i := range s.InPlace {
		p, spec := in[i], s.Specs[0]
		if p.storage == nil || p.kind != temporary || p.until != at || p != whole(p.storage, spec) || p.storage.len != p.len {
			continue
		}
		clash := false // another operand may read the same memory only if it is the same array
		for j, other := range in {
			clash = clash || other.storage == p.storage && (other != p || !slices.Contains(s.InPlace, j))
		}
		if !clash {
			return p.storage
		}
	}
	return nil
}

func (c *compiler) add(op graph.Op, origin graph.Origin, in, out []place) {
	c.widenFor(op, in)
	c.steps = append(c.steps, step{op, origin, len(c.operands), len(in), len(in) + len(out)})
	c.operands = append(append(c.operands, in...), out...)
}

func (c *compiler) placeOf(n *graph.Node) place {
	if _, known := c.places[n]; !known && n != nil {
		if n.Value() == nil {
			fail.With("node %q is neither an input nor a parameter, and has no value", n.Name())
		}
		c.places[n] = c.constant(fail.Must(array.Of(n.Value())))
	}
	return c.places[n]
}

func (c *compiler) constant(a array.Array) place {
	c.bytes += a.Buffer.Size()
	return whole(&storage{kind: constant, buffer: fail.Must(a.On(c.backend)).Buffer}, a.Spec)
}

// deliver has output i computed straight into the caller's buffer, or else copied there.
func (c *compiler) deliver(i int, n *graph.Node) {
	if p, spec := c.placeOf(n), c.Out[i]; p.kind == temporary && p.storage.len == p.len {
		p.kind, p.index = output, i
	} else {
		c.add(graph.CopyOp{}, graph.Origin{}, []place{p}, []place{whole(&storage{kind: output, index: i}, spec)})
	}
	c.written[i] = len(c.steps)
}

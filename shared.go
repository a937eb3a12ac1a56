package nn

import (
	"fmt"
	"os"
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
	"github.com/nn/nn/internal/ranks"
	"github.com/nn/nn/internal/weightfile"
)

type member = ranks.Member

// largeTable is the rows from which ranks send each other only those that a batch used.
const largeTable = 1024

// align is the objective's ranks.Seat.Align.
func (o *Objective) align() {
	m, g := o.model, ranks.Of(o).Group
	m.exclusive.Lock()
	defer m.exclusive.Unlock()
	g.Same("models", o.outline()...)
	if !dtype.IsFloat(m.dtype) {
		fail.With("the parameters are of type %v, want floats", m.dtype.Type)
	}
	g.Together(func() {
		seed := []int64{m.random.seed}
		g.Broadcast(ranks.Bytes(seed))
		m.random.seed, m.random.rank = seed[0], int64(g.Rank())
		for _, p := range m.params {
			values := fail.Must(p.current().On(array.Host))
			if g.Broadcast(values.Buffer.Bytes()); !m.backend.OnHost {
				p.store(values)
			}
		}
	})
}

// outline describes all that can be known of the model without running it.
func (o *Objective) outline() (lines []string) {
	trained := map[*Param]bool{}
	for _, p := range o.params {
		trained[p] = p.Trainable()
	}
	for _, p := range o.model.named {
		line := fmt.Sprintf("%s %v of %v", p.Name, p.Param.shape, p.Param.value.Dtype.Type)
		if first := o.model.names[p.Param]; first != p.Name {
			line += " tied to " + first
		} else if !trained[p.Param] {
			line += " untrained"
		}
		lines = append(lines, line)
	}
	return slices.Concat(lines, layersOf(o.model.root), o.names())
}

func layersOf(layer any) []string {
	if array.IsNil(layer) {
		return []string{"a nil layer"}
	}
	lines := []string{"the layer " + describe(layer)}
	if chain, ok := layer.(*Sequential); ok {
		for _, l := range chain.Layers {
			lines = append(lines, layersOf(l)...)
		}
	}
	return lines
}

// sharedSeeds returns the terms of the loss, and for each this rank's share, which a step sets as it runs.
func (o *Objective) sharedSeeds(s *Scope, outputs []*Node) (terms, seeds []*Node) {
	count := ranks.Of(o).Terms
	if o.shares.Backend == nil {
		o.shares = fail.Must(array.Zeros(o.model.backend, array.Spec{Dtype: o.model.dtype, Shape: []int{count}}))
	}
	shares := s.read("shares", o.shares.Spec, func() array.Array { return o.shares })
	for i := range count {
		terms = append(terms, outputs[2*i])
		seeds = append(seeds, ops.Convert(ops.Select(shares, 0, i), terms[i].Dtype()))
	}
	return terms, seeds
}

// sumOverRanks replaces gradients by their sums. The ranks agree on the rows of each table.
func (o *Objective) sumOverRanks(params []*Param) {
	arrays := make([]kernel.Buffer, len(params))
	for i, p := range params {
		arrays[i] = p.grad.used()
	}
	ranks.Of(o).Group.Sums(o.model.backend, arrays).Finish()
	for i, p := range params {
		if g := &p.grad; g.rows != nil {
			fail.Check(kernel.Run(g.Backend, kernel.PutRows{Dst: g.Buffer, Src: arrays[i], Index: g.uploaded.Buffer, Rows: g.Shape[0], Width: g.Shape[1]}))
		}
	}
}

// sumAccumulated completes the mean of accumulated gradients, of which each rank holds its own part.
func (o *Objective) sumAccumulated() {
	g := ranks.Of(o).Group
	if g == nil {
		return
	}
	var params []*Param
	for i, p := range o.params {
		if o.trained[i] {
			params = append(params, p)
		}
	}
	g.Gather("updating the weights", nil)
	g.Together(func() { o.sumOverRanks(params) })
}

// openOnFirst opens rank 0's file on every rank, as the others may be on machines that cannot see it.
func openOnFirst(g *ranks.Group, path string) *weightfile.File {
	if g == nil {
		return fail.Must(weightfile.Open(path))
	}
	var content []byte
	fail.Check(g.OnFirst("reading a checkpoint", func() (err error) {
		fail.Check(fail.Must(weightfile.Open(path)).Close()) // refuses another kind of file unread
		content, err = os.ReadFile(path)
		return err
	}))
	size := ranks.Numbers[int](g.Gather("sending a checkpoint", nil, ranks.Bytes([]int{len(content)}))[0][0])[0]
	content = slices.Grow(content, size-len(content))[:size]
	g.Broadcast(content)
	return fail.Must(weightfile.Decode(content))
}

package engine

import (
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/plan"
)

// maxStagedBytes is the largest device input that is copied to a fixed address, so that a recorded
// run can be replayed for each new batch. With a larger one, the kernels outlast their launches.
const maxStagedBytes = 8 << 20

// Run is one execution of a plan. Its functions are optional.
type Run struct {
	*Compiled
	// Arrays on the host are transferred.
	Results, Inputs []array.Array

	Pause plan.Pause
	// Accept follows the plan. If it panics, nothing is committed.
	Accept func()
	// Then follows the commits, within the same Write.
	Then func()
	// Ahead is for a run on a device without a Pause.
	Ahead *Ahead

	owned []kernel.Buffer // a stream's inputs, which follow the model's and are never copied
	w     *workspace
}

// Execute runs a plan and commits what it changes. The caller is within Change if it changes anything.
func (m *Model) Execute(r *Run) {
	r.w = m.workspaces.borrow()
	defer m.workspaces.giveBack(m.backend, r.w)
	if r.Ahead == nil {
		m.Read(func() { m.compute(r) })
	} else {
		m.Write(func() { m.computeAhead(r) })
	}
	if r.Accept != nil {
		r.Accept()
	}
	if r.random {
		m.random.Runs++
	}
	if len(r.commits) > 0 || r.Then != nil {
		m.Write(func() { m.commit(r) })
	}
}

func (m *Model) compute(r *Run) {
	m.bind(r)
	w := r.w
	var first kernel.Buffer // a device sends it without a wait of its own
	if len(r.Results) > 0 && r.Results[0].Backend != m.backend {
		first = r.Results[0].Buffer
	}
	if r.Pause == nil {
		fail.Check(r.Plan.Run(&w.frame, w.out, w.in, first))
	} else {
		fail.Check(r.Plan.RunInStages(&w.frame, w.out, w.in, first, r.Pause))
	}
	for i, a := range r.Results {
		if a.Buffer != w.out[i] && a.Buffer != first {
			fail.Check(array.Copy(a, array.Array{Spec: r.Plan.Out[i], Backend: m.backend, Buffer: w.out[i]}))
		}
	}
}

// bind lists the plan's inputs and outputs in the workspace.
func (m *Model) bind(r *Run) {
	w := r.w
	for _, a := range r.Inputs {
		if a.Backend != m.backend || !a.Backend.OnHost && a.Buffer.Size() <= maxStagedBytes {
			staged := w.temporary(m.backend, a.Spec)
			fail.Check(array.Copy(staged, a))
			a = staged
		}
		w.in = append(w.in, a.Buffer)
	}
	for _, fetch := range r.fetches {
		w.in = append(w.in, fetch().Buffer)
	}
	m.bindNumbers(r)
	w.in = append(w.in, r.owned...)
	for i, spec := range r.Plan.Out {
		direct := i < len(r.Results) && r.Results[i].Backend == m.backend
		if direct && !slices.ContainsFunc(w.in[:len(r.Inputs)], r.Results[i].Buffer.Overlaps) {
			w.out = append(w.out, r.Results[i].Buffer)
		} else {
			if direct { // it reaches its place too late for anything behind a gate
				w.frame.Gate = nil
			}
			w.out = append(w.out, w.temporary(m.backend, spec).Buffer)
		}
	}
}

// Updated returns the values that the run will commit to a statistic, once it has computed them.
func (r *Run) Updated(p *Param) array.Array {
	updated := p.value
	updated.Buffer = r.w.out[len(r.Results)+r.commitOf(p)]
	return updated
}

func (m *Model) commit(r *Run) {
	if !r.Ahead.Ran() {
		copyEach(m.backend, r.copies())
		r.committed()
	}
	if r.Then != nil {
		r.Then()
	}
}

// copies lists what a commit writes.
func (r *Run) copies() []kernel.Copy {
	w := r.w
	w.copies = w.copies[:0]
	for i, kept := range r.commits {
		w.copies = append(w.copies, kernel.Copy{Dst: kept.to.Buffer, Src: w.out[len(r.Results)+i]})
	}
	return w.copies
}

func (r *Run) committed() {
	for _, kept := range r.commits {
		kept.then()
	}
}

// batchCopier is the Memory of a device that makes many independent copies for the price of one.
type batchCopier interface {
	CopyEach(copies []kernel.Copy, gate kernel.Buffer) error
}

func copyEach(b *kernel.Backend, copies []kernel.Copy) {
	if device, ok := b.Memory.(batchCopier); ok && len(copies) > 1 {
		fail.Check(device.CopyEach(copies, kernel.Buffer{}))
		return
	}
	for _, c := range copies {
		fail.Check(kernel.Run(b, c))
	}
}

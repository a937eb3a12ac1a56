package nn

import (
	"slices"
	"sync"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/plan"
)

// maxStagedBytes is the largest device input that is copied to a fixed address, so that a recorded
// run can be replayed for each new batch. With a larger one, the kernels outlast their launches.
const maxStagedBytes = 8 << 20

// execute runs c and, if accept does not panic, commits what it changes. Arrays on the host
// are transferred. The caller holds m.exclusive if c changes the model.
func (m *Model) execute(c *compiled, results, inputs []array.Array, accept func()) {
	m.executeInStages(c, results, inputs, nil, accept)
}

// executeInStages is execute with the plan's pauses, unless pause is nil.
func (m *Model) executeInStages(c *compiled, results, inputs []array.Array, pause plan.Pause, accept func()) {
	w := m.workspaces.borrow()
	defer m.workspaces.giveBack(w)
	for _, a := range inputs {
		if a.Backend != m.backend || !a.Backend.OnHost && a.Buffer.Size() <= maxStagedBytes {
			staged := w.temporary(m.backend, a.Spec)
			fail.Check(array.Copy(staged, a))
			a = staged
		}
		w.in = append(w.in, a.Buffer)
	}
	for _, fetch := range c.fetches {
		w.in = append(w.in, fetch().Buffer)
	}
	for i, spec := range c.plan.Out {
		if i < len(results) && results[i].Backend == m.backend && !slices.ContainsFunc(w.in[:len(inputs)], results[i].Buffer.Overlaps) {
			w.out = append(w.out, results[i].Buffer)
		} else {
			w.out = append(w.out, w.temporary(m.backend, spec).Buffer)
		}
	}
	output := func(i int) array.Array { return array.Array{Spec: c.plan.Out[i], Backend: m.backend, Buffer: w.out[i]} }

	var first kernel.Buffer // a device sends it without a wait of its own
	if len(results) > 0 && results[0].Backend != m.backend {
		first = results[0].Buffer
	}
	if pause == nil {
		fail.Check(c.plan.Run(&w.frame, w.out, w.in, first))
	} else {
		fail.Check(c.plan.RunInStages(&w.frame, w.out, w.in, first, pause))
	}
	for i, a := range results {
		if a.Buffer != w.out[i] && a.Buffer != first {
			fail.Check(array.Copy(a, output(i)))
		}
	}
	if accept != nil {
		accept()
	}
	for i, kept := range c.commits {
		w.copies = append(w.copies, kernel.Copy{Dst: kept.to.Buffer, Src: w.out[len(results)+i]})
	}
	copyEach(m.backend, w.copies)
	for _, kept := range c.commits {
		kept.then()
	}
	if c.random {
		m.random.runs++
	}
}

// batchCopier is the Memory of a device that makes many independent copies for the price of one.
type batchCopier interface{ CopyEach([]kernel.Copy) error }

func copyEach(b *kernel.Backend, copies []kernel.Copy) {
	if device, ok := b.Memory.(batchCopier); ok && len(copies) > 1 {
		fail.Check(device.CopyEach(copies))
		return
	}
	for _, c := range copies {
		fail.Check(kernel.Run(b, c))
	}
}

// workspace is the memory of one run at a time.
type workspace struct {
	frame       plan.Frame
	in, out     []kernel.Buffer
	copies      []kernel.Copy
	temporaries []kernel.Buffer
	used        int
}

// temporary returns memory that is the same from run to run while the requests are.
func (w *workspace) temporary(b *kernel.Backend, s array.Spec) array.Array {
	fail.Check(b.Holds(s.Dtype))
	if w.used == len(w.temporaries) {
		w.temporaries = append(w.temporaries, kernel.Buffer{})
	}
	t := &w.temporaries[w.used]
	w.used++
	if t.Dtype != s.Dtype || t.Len < s.Len() {
		larger := fail.Must(b.Alloc(s.Dtype, s.Len()))
		if !t.IsZero() {
			b.Free(*t)
		}
		*t = larger
	}
	return array.Array{Spec: s, Backend: b, Buffer: t.Slice(0, s.Len())}
}

// workspaces holds the idle workspaces: as many as there have been runs at once.
type workspaces struct {
	sync.Mutex
	idle []*workspace
}

func (p *workspaces) borrow() *workspace {
	p.Lock()
	defer p.Unlock()
	if len(p.idle) == 0 {
		return new(workspace)
	}
	w := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	return w
}

func (p *workspaces) giveBack(w *workspace) {
	clear(w.in)
	clear(w.out)
	clear(w.copies)
	w.in, w.out, w.copies, w.used = w.in[:0], w.out[:0], w.copies[:0], 0
	p.Lock()
	defer p.Unlock()
	p.idle = append(p.idle, w)
}

func (p *workspaces) clear(b *kernel.Backend) {
	p.Lock()
	defer p.Unlock()
	for _, w := range p.idle {
		w.frame.Free(b)
		for _, t := range w.temporaries {
			if !t.IsZero() {
				b.Free(t)
			}
		}
	}
	p.idle = nil
}

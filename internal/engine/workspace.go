package engine

import (
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/plan"
)

// workspace is the memory of one run at a time.
type workspace struct {
	frame       plan.Frame
	in, out     []kernel.Buffer
	copies      []kernel.Copy
	temporaries []kernel.Buffer
	used        int
	stale       bool // idle since the last sweep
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
		b.Free(*t)
		*t = larger
	}
	return array.Array{Spec: s, Backend: b, Buffer: t.Slice(0, s.Len())}
}

const (
	// workspacesPerCore bounds a model's runs at once. More would only share the same cores.
	workspacesPerCore = 2
	// A workspace that stays idle from one sweep to the next is released, unless it was the last in use.
	sweepInterval = time.Second
)

// workspaces lends the memory of runs, to callers in the order that they came.
type workspaces struct {
	sync.Mutex
	idle     []*workspace // the last in use is last
	lent     int
	limit    int
	waiting  []chan *workspace
	sweeping bool
}

func (p *workspaces) borrow() *workspace {
	p.Lock()
	if len(p.idle) == 0 && p.lent >= p.limit {
		p.limit = workspacesPerCore * runtime.GOMAXPROCS(0) // which takes a lock, and may change
	}
	if len(p.idle) == 0 && p.lent >= p.limit {
		turn := make(chan *workspace, 1)
		p.waiting = append(p.waiting, turn)
		p.Unlock()
		return <-turn
	}
	defer p.Unlock()
	p.lent++
	if len(p.idle) == 0 {
		return new(workspace)
	}
	w := p.idle[len(p.idle)-1]
	p.idle = slices.Delete(p.idle, len(p.idle)-1, len(p.idle))
	return w
}

func (p *workspaces) giveBack(b *kernel.Backend, w *workspace) {
	clear(w.in)
	clear(w.out)
	clear(w.copies)
	w.in, w.out, w.copies, w.used, w.stale = w.in[:0], w.out[:0], w.copies[:0], 0, false
	p.Lock()
	defer p.Unlock()
	if len(p.waiting) > 0 {
		p.waiting[0] <- w
		p.waiting = p.waiting[1:]
		return
	}
	p.idle, p.lent = append(p.idle, w), p.lent-1
	p.sweepLater(b)
}

// sweepLater is called with the lock held.
func (p *workspaces) sweepLater(b *kernel.Backend) {
	if !p.sweeping && len(p.idle) > 1 {
		p.sweeping = true
		time.AfterFunc(sweepInterval, func() { p.sweep(b) })
	}
}

func (p *workspaces) sweep(b *kernel.Backend) {
	p.release(b, func(w *workspace) bool { return w.stale })
	p.Lock()
	defer p.Unlock()
	for i, w := range p.idle {
		w.stale = i < len(p.idle)-1
	}
	p.sweeping = false
	p.sweepLater(b)
}

// release frees the chosen ones among the idle workspaces.
func (p *workspaces) release(b *kernel.Backend, chosen func(*workspace) bool) {
	var released []*workspace
	p.Lock()
	p.idle = slices.DeleteFunc(p.idle, func(w *workspace) bool {
		if chosen(w) {
			released = append(released, w)
		}
		return chosen(w)
	})
	p.Unlock()
	for _, w := range released {
		w.free(b)
	}
}

func (w *workspace) free(b *kernel.Backend) {
	w.frame.Free(b)
	for _, t := range w.temporaries {
		b.Free(t)
	}
}

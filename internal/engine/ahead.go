package engine

import (
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

// Ahead has a device commit a run and update the weights without waiting for the host, behind a gate on
// result 0. The run's Accept must pass whatever opens the gate. If it stays shut, the run goes on as any other.
type Ahead struct {
	kernel.Gate
	// Update queues kernels behind the gate, and Updated follows if they ran. Both are within one Write.
	Update  func(gate kernel.Buffer)
	Updated func()
}

// Ran reports whether the device has made the commits and the update. a may be nil.
func (a *Ahead) Ran() bool { return a != nil && a.Opened }

func (m *Model) computeAhead(r *Run) {
	a, frame := r.Ahead, &r.w.frame
	a.Queue = func(gate kernel.Buffer) error {
		return fail.Try(func() {
			fail.Check(m.backend.Memory.(batchCopier).CopyEach(r.copies(), gate))
			a.Update(gate)
		})
	}
	frame.Gate = &a.Gate
	defer func() { frame.Gate = nil }()
	m.compute(r)
	if a.Ran() {
		r.committed()
		a.Updated()
	}
}

package plan

import (
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// Pause is called in the middle of a run, once the outputs up to finished have been written, or
// on a device queued. It returns the next output to stop after, or -1 to run to the end.
// It may read those outputs, and write inputs that only later steps read.
type Pause func(finished int) (next int)

// RunInStages is Run with a pause after the head, where output 0 has reached first, and then
// wherever pause asks for one. Gradients are finished from the last layer to the first.
func (p *Plan) RunInStages(f *Frame, outputs, inputs []kernel.Buffer, first kernel.Buffer, pause Pause) error {
	if p.stock {
		graph.StockState.Lock()
		defer graph.StockState.Unlock()
	}
	if err := p.bind(f, outputs, inputs); err != nil {
		return err
	}
	defer clear(f.buffers)
	from, to := 0, p.head
	for next := 0; ; {
		if err := p.runStage(f, from, to, outputs, first); err != nil || next < 0 {
			return err
		}
		from = to
		if next = pause(next); next < 0 {
			to = len(p.steps)
		}
		for _, end := range p.written[:next+1] {
			to = max(to, end)
		}
	}
}

// runStage runs the head, if from is 0, or else a part of the tail.
func (p *Plan) runStage(f *Frame, from, to int, outputs []kernel.Buffer, first kernel.Buffer) (err error) {
	device, replays := p.backend.Memory.(kernel.Replayer)
	if !replays || from == to {
		return f.run(p.on(p.backend), p.steps[from:to])
	}
	id, _ := p.stages.LoadOrStore([2]int{from, to}, lastID.Add(1))
	last := p.steps[to-1]
	job := kernel.Job{ID: id.(uint64), Buffers: f.buffers[p.steps[from].first : last.first+last.count],
		Head: func(*kernel.Backend) error { return nil },
		Tail: func(b *kernel.Backend) error { return f.run(p.on(b), p.steps[from:to]) }}
	if from == 0 {
		job.Head, job.Tail, job.Report, job.Host = job.Tail, nil, outputs[0], first
	}
	return f.runJob(device, job)
}

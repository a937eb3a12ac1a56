package plan

import (
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// Frame is the working memory of one run at a time, for any plans of one backend.
// It grows to suit the largest.
type Frame struct {
	// Gate is optional, and follows a Run on a device.
	Gate *kernel.Gate

	arena   kernel.Buffer
	buffers []kernel.Buffer
	lane    kernel.Lane // on a device
}

// Run computes the outputs. Both lists match the plan's, and no output overlaps another buffer.
// A device also copies output 0 to first, if that is not zero. It may still be working when
// Run returns, but has no error to come.
func (p *Plan) Run(f *Frame, outputs, inputs []kernel.Buffer, first kernel.Buffer) error {
	if p.stock {
		graph.StockState.Lock()
		defer graph.StockState.Unlock()
	}
	if err := p.bind(f, outputs, inputs); err != nil {
		return err
	}
	defer clear(f.buffers) // or the frame would keep the caller's arrays alive
	if device, ok := p.backend.Memory.(kernel.Replayer); ok {
		job := kernel.Job{ID: p.id, Buffers: f.buffers, Head: func(b *kernel.Backend) error { return f.run(p.on(b), p.steps) }}
		if !first.IsZero() {
			job.Report, job.Host, job.Gate = outputs[0], first, f.Gate
		}
		return f.runJob(device, job)
	}
	return f.run(p.on(p.backend), p.steps)
}

// on returns the form of a backend that the steps run on.
func (p *Plan) on(b *kernel.Backend) *kernel.Backend {
	if p.rounds {
		return b.Rounding()
	}
	return b
}

func (f *Frame) runJob(device kernel.Replayer, job kernel.Job) (err error) {
	if f.lane == nil {
		if f.lane, err = device.NewLane(); err != nil {
			return err
		}
	}
	return f.lane.Run(job)
}

func (f *Frame) run(b *kernel.Backend, steps []step) (err error) {
	var current *step
	defer func() {
		if err != nil {
			err = current.origin.Explain(current.op, err)
		}
	}()
	defer fail.Recover(&err)
	for i := range steps {
		current = &steps[i]
		operands := f.buffers[current.first:][:current.count]
		if err := current.op.Run(b, operands[current.ins:], operands[:current.ins]); err != nil {
			return err
		}
	}
	return nil
}

// maxSpareBytes bounds what an arena holds beyond the need of its largest plan.
const maxSpareBytes = 16 << 20

// bind resolves every operand to memory.
func (p *Plan) bind(f *Frame, outputs, inputs []kernel.Buffer) (err error) {
	if f.arena.Len < p.arena {
		size := p.arena
		if p.backend.OnHost { // new pages are slow to touch, and a longer input often follows
			size = max(size, min(2*f.arena.Len, f.arena.Len+maxSpareBytes))
		}
		f.Free(p.backend)
		if f.arena, err = p.backend.Alloc(tensor.Uint8, size); err != nil {
			f.arena = kernel.Buffer{}
			return err
		}
	}
	f.buffers = slices.Grow(f.buffers[:0], len(p.operands))[:len(p.operands)]
	var typed map[*storage]kernel.Buffer // the collector must see pointers in elements
	for i, at := range p.operands {
		var home kernel.Buffer
		switch {
		case at.storage == nil:
			f.buffers[i] = home
			continue
		case at.kind == input:
			home = inputs[at.index]
		case at.kind == output:
			home = outputs[at.index]
		case at.kind == constant:
			home = at.buffer
		case dtype.IsPlain(at.dtype):
			home = f.arena.View(at.start, at.dtype, at.storage.len)
		default:
			if typed == nil {
				typed = map[*storage]kernel.Buffer{}
			}
			if home = typed[at.storage]; home.IsZero() {
				if home, err = p.backend.Alloc(at.dtype, at.storage.len); err != nil {
					return err
				}
				typed[at.storage] = home
			}
		}
		if f.buffers[i] = home; home.Len != at.len && !at.growing {
			f.buffers[i] = home.Slice(at.offset, at.offset+at.len)
		}
	}
	return nil
}

// Free releases the frame's memory. The frame may be used again.
func (f *Frame) Free(b *kernel.Backend) {
	if b.OnHost {
		pool.Discard(f.arena.Bytes())
	}
	b.Free(f.arena)
	f.arena = kernel.Buffer{}
}

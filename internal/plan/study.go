package plan

import (
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// Study asks for a plan that will be watched as it runs.
type Study struct {
	// Apart leaves each step by itself, so that all values reach memory.
	Apart bool
	// Steps is set by Compile: the graph's step at each position of the plan, but for copies to outputs.
	Steps map[int]*graph.Step
}

func (s *Study) note(at int, step *graph.Step) {
	if s == nil {
		return
	}
	if s.Steps == nil {
		s.Steps = map[int]*graph.Step{}
	}
	s.Steps[at] = step
}

// Watcher is called after each step has finished, with its position and its outputs.
// Before the first, once the memory is ready, it is called with -1.
type Watcher func(at int, out []kernel.Buffer)

// RunWatched is Run, one step at a time and with no recording.
func (p *Plan) RunWatched(f *Frame, outputs, inputs []kernel.Buffer, watch Watcher) error {
	if p.stock {
		graph.StockState.Lock()
		defer graph.StockState.Unlock()
	}
	if err := p.bind(f, outputs, inputs); err != nil {
		return err
	}
	watch(-1, nil)
	for at, s := range p.steps {
		if err := f.run(p.backend, p.steps[at:at+1]); err != nil {
			return err
		}
		if err := p.backend.Sync(); err != nil {
			return s.origin.Explain(s.op, err)
		}
		watch(at, f.buffers[s.first+s.ins:s.first+s.count])
	}
	return nil
}

package solver

import (
	"fmt"
	"log"

	"github.com/nn/nn/internal/learn"
)

// rate is the learning rate, and what tells a rate that the program asks for from one that a run has reached.
type rate struct {
	current     float64
	constructed float64
	start       float64 // what the run began with, or was given when it last resumed

	started bool   // whether a step or a checkpoint has fixed start
	stepped bool   // whether this solver has taken a step itself
	pending bool   // whether SetRate came after the last step or checkpoint loaded
	doubt   string // logged by the next step, unless SetRate comes first
}

// Rate returns the learning rate.
func (s *Solver) Rate() float64 { return s.rate.current }

// SetRate changes the learning rate for the steps to come.
func (s *Solver) SetRate(rate float64) {
	r := &s.rate
	r.current, r.pending, r.doubt = rate, true, ""
	if !r.started {
		r.start = rate
	}
}

// use notes that a step takes the current rate.
func (r *rate) use() {
	if r.doubt != "" {
		log.Print(r.doubt)
	}
	r.started, r.stepped, r.pending, r.doubt = true, true, false, ""
}

// resume goes on at the saved rate if the program asks for what the saved run was given, and otherwise
// at the rate that it asks for.
func (r *rate) resume(saved learn.SolverState) {
	asked := r.constructed
	if r.pending {
		asked = r.current
	}
	r.current, r.start, r.doubt = asked, asked, ""
	switch {
	case r.pending && r.stepped: // set between two fits
	case saved.Given == nil:
		r.resumeUnknown(saved)
	case r.pending && asked == saved.Given.Start, !r.pending && asked == saved.Given.Constructed:
		r.current, r.start = saved.Rate, saved.Given.Start
	}
	r.started, r.pending = true, false
}

// resumeUnknown is for a file that lacks the given rates. If the rates differ, either a callback changed
// the saved one or the user changed the program's. Both mostly lower it, so the lower one is taken.
func (r *rate) resumeUnknown(saved learn.SolverState) {
	if saved.Rate == r.current || len(saved.Steps) == 0 {
		return
	}
	lower := min(saved.Rate, r.current)
	r.doubt = fmt.Sprintf("nn: the checkpoint has the learning rate %v and the program %v, and the file is too old to say "+
		"which was changed; going on at %v (train.Rates, or SetRate after loading, sets another)", saved.Rate, r.current, lower)
	r.current = lower
}

package learn

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

// step is one run of an objective on this rank's share of a batch, which is all of it in a process on its own.
//
// The ranks meet after the forward pass, and each learns its share of every term of the cost.
// That seeds its backward pass, so the whole batch's gradient is the plain sum of theirs.
type step struct {
	*Objective
	engine.Run
	own    *layout // nil for an empty share
	mode   engine.Mode
	change *Update

	met      bool
	reports  []Report
	figures  Figures
	measured []float64 // the sums of squares of the gradients, if the plan has computed them
	forms    []Form    // of the whole batch's gradients
	counts   bool      // whether this rank adds anything to them
	sums     Sums
	finished []int // the last result that each array of sums, or one before it, waits for
	unsound  error // why this share's statistics must not be kept
	refused  error // by the update
}

func (o *Objective) run(mode engine.Mode, batch []device.Value, u *Update) Figures {
	s := &step{Objective: o, mode: mode, change: u, sums: alone{}}
	o.model.Change(func() {
		if mode == engine.Training {
			o.trained = nil
		}
		o.reducer.Together(func() {
			err := fail.Try(func() { s.execute(batch) })
			if !s.met {
				o.reducer.Meet(s.topic(), nil, err)
			}
			fail.Check(err)
		})
		if u != nil && !u.inPlace() {
			o.update(*u)
		}
	})
	return fail.Must(s.figures, s.refused)
}

func (s *step) topic() string {
	if s.mode == engine.Training {
		return "in a training step"
	}
	return "evaluating a batch"
}

func (s *step) execute(batch []device.Value) {
	s.Inputs = s.model.Arrays(batch)
	empty := !slices.ContainsFunc(s.Inputs, func(a array.Array) bool { return !a.IsEmpty() })
	if empty && len(batch) > 0 && !s.shared {
		fail.Shape.With("the batch is empty: each of %v has an axis of length 0", array.SpecsOf(s.Inputs))
	}
	if empty && s.shared {
		s.accept()
		s.model.Write(s.conclude)
		return
	}
	s.Compiled = s.planFor(s.mode, s.Inputs)
	s.own = s.Layout.(*layout)
	s.Results, s.Accept = s.destinations(), s.accept
	s.Ahead = s.ahead()
	if s.shared {
		s.Pause = s.pause
	}
	if s.shared || s.mode == engine.Training {
		s.Then = s.conclude
	}
	s.model.Execute(&s.Run)
}

// destinations returns memory for the figures, on the host, and then for each gradient.
func (s *step) destinations() []array.Array {
	results := s.results[:0]
	results = append(results, fail.Must(array.New(array.Host, s.Plan.Out[0])))
	part := 0
	for slot, form := range slices.Backward(s.own.forms) {
		if form != absent {
			s.gradient(slot).Writer = s.Objective
		}
		if form == whole {
			results = append(results, s.gradient(slot).Whole(s.paramOf(slot).Stored()))
		}
		for end := part + 2; form == byRows && part < end; part++ {
			if part == len(s.rowParts) {
				s.rowParts = append(s.rowParts, array.Array{})
			}
			if spec := s.Plan.Out[len(results)]; !s.rowParts[part].Equal(spec) {
				s.rowParts[part] = fail.Must(array.New(s.model.Backend(), spec))
			}
			results = append(results, s.rowParts[part])
		}
	}
	s.results = results
	return results
}

// pause follows the forward pass, and then the last gradient of each message.
func (s *step) pause(int) (next int) {
	if s.met {
		s.sums.Send()
	} else {
		s.meet()
	}
	if !s.counts || s.sums.Next() < 0 {
		return -1
	}
	return s.finished[s.sums.Next()]
}

// meet finds the figures of the whole batch, and prepares the backward pass.
func (s *step) meet() {
	own := s.report()
	s.met = true
	if s.reports = s.reducer.Meet(s.topic(), own, nil); len(s.reports) == 0 {
		fail.Check(s.reducer.Common(errors.New("the batch is empty on every rank")))
	}
	var shares []float64
	s.figures, shares = combine(s.reports, s.reducer.Rank())
	if s.mode == engine.Evaluation {
		return
	}
	fail.Check(s.reducer.Common(checkCost(s.figures.Cost)))
	fail.Check(s.reducer.Common(s.uniteForms()))
	s.counts = !s.shared || slices.ContainsFunc(shares, func(share float64) bool { return share != 0 })
	for i, seed := range s.shares[:min(len(s.shares), len(shares))] {
		fail.Check(kernel.Run(seed.Backend, kernel.Fill{Dst: seed.Buffer, Value: shares[i]}))
	}
	if s.shared && !s.accumulates {
		s.layOutSums()
	}
}

// report returns nil for an empty share.
func (s *step) report() *Report {
	if s.own == nil {
		return nil
	}
	r := &Report{Rank: s.reducer.Rank(), Forms: s.own.forms, Updates: s.own.updates}
	if len(s.Inputs) > 0 {
		r.Size = s.Inputs[0].Len()
	}
	r.Parts, r.More, s.measured = s.own.read(s.Results[0])
	watched := min(len(s.own.watched), len(s.measured))
	s.unsound, s.measured = s.checkStatistics(s.measured[:watched]), s.measured[watched:]
	return r
}

// uniteForms gives a slot a gradient if any rank has one for it.
func (s *step) uniteForms() error {
	for _, r := range s.reports {
		s.forms = append(s.forms, make([]Form, max(0, len(r.Forms)-len(s.forms)))...)
		for slot, form := range r.Forms {
			if form != absent && s.forms[slot] != absent && form != s.forms[slot] {
				return fmt.Errorf("some ranks only look up rows of %s, and others use all of it", s.model.NameOf(s.paramOf(slot)))
			}
			s.forms[slot] = max(s.forms[slot], form)
		}
	}
	return nil
}

func (s *step) computes(slot int) bool {
	return s.own != nil && slot < len(s.own.forms) && s.own.forms[slot] != absent
}

// layOutSums lists the whole gradients in the order that a backward pass finishes them.
func (s *step) layOutSums() {
	var arrays []kernel.Buffer
	last := 0
	for slot, form := range slices.Backward(s.forms) {
		if form != whole {
			continue
		}
		if s.computes(slot) {
			last = s.own.resultOf[slot]
		} else {
			s.gradient(slot).Zero(s.paramOf(slot).Stored())
		}
		arrays, s.finished = append(arrays, s.gradient(slot).Buffer), append(s.finished, last)
	}
	s.sums = s.reducer.Sums(s.model.Backend(), arrays)
}

// accept follows the backward pass, and fails on every rank or on none.
func (s *step) accept() {
	if !s.met {
		s.meet()
	}
	if s.mode == engine.Evaluation {
		return
	}
	trained := make([]bool, len(s.forms))
	var tables []*engine.Gradient
	for slot, form := range s.forms {
		if trained[slot] = form != absent; trained[slot] {
			s.complete(slot)
		}
		if form == byRows {
			tables = append(tables, s.gradient(slot))
		}
	}
	s.sums.Finish()
	if s.shared && tables != nil {
		s.uniteRows(tables)
	}
	squares := s.measured
	if s.shared {
		squares = s.measure(trained)
	}
	fail.Check(s.reducer.Agree("checking the gradients", cmp.Or(s.checkSquares(trained, squares), s.unsound)))
	s.trained, s.squares = trained, squares
	if len(squares) == 0 || tables != nil && !s.shared { // a row may have come in several parts
		s.squares = nil
	}
}

// complete makes a slot hold what this rank adds to the batch's gradient.
func (s *step) complete(slot int) {
	g, like := s.gradient(slot), s.paramOf(slot).Stored()
	g.Writer = s.Objective
	if s.forms[slot] == byRows && s.computes(slot) {
		g.SetRows(like, s.Results[s.own.resultOf[slot]], s.Results[s.own.resultOf[slot]+1])
	}
	switch {
	case s.counts && s.computes(slot):
	case s.forms[slot] == byRows:
		g.ZeroRows(like)
	case s.computes(slot) || s.accumulates: // layOutSums has zeroed the others, which may have been sent
		g.Zero(like)
	}
}

// uniteRows limits the gradient of each table to the rows that any rank used, and sums those unless they will wait.
func (s *step) uniteRows(tables []*engine.Gradient) {
	var used [][]int
	for slot, form := range s.forms {
		if form == byRows && s.computes(slot) {
			used = append(used, s.gradient(slot).Rows)
		} else if form == byRows {
			used = append(used, nil)
		}
	}
	for i, rows := range s.reducer.UniteRows(used) {
		tables[i].LimitTo(rows)
	}
	if !s.accumulates {
		s.sumOverRanks(tables)
	}
}

// conclude follows the commit of the statistics, before any prediction can see them.
func (s *step) conclude() {
	s.reducer.ShareStatistics(s.model, s.reports)
	if s.mode == engine.Evaluation {
		return
	}
	if s.accumulates {
		s.setAside(s.figures.Parts)
	}
	if s.Ahead.Ran() {
		s.discard()
	} else if s.change != nil && s.change.inPlace() {
		s.refused = fail.Try(func() { s.update(*s.change) })
	}
}

// sumOverRanks replaces gradients by their sums. The ranks agree on the rows of each table.
func (o *Objective) sumOverRanks(gradients []*engine.Gradient) {
	arrays := make([]kernel.Buffer, len(gradients))
	for i, g := range gradients {
		arrays[i] = g.Used()
	}
	o.reducer.Sums(o.model.Backend(), arrays).Finish()
	for i, g := range gradients {
		g.PutUsed(arrays[i])
	}
}

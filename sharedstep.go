package nn

import (
	"errors"
	"fmt"
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ranks"
)

// sharedStep is one rank's part in running an objective on a batch.
//
// The ranks meet after the forward pass, and each learns what share of every term of the loss is
// its own. That seeds its backward pass, so the whole batch's gradient is the plain sum of theirs.
type sharedStep struct {
	*Objective
	group *ranks.Group
	mode  Mode

	own     *compiled // nil for an empty share
	results []array.Array
	size    int // elements of the first input

	met      bool
	reports  []report // of the shares that are not empty
	figures  Figures
	forms    []form // of the whole batch's gradients
	counts   bool   // whether this rank adds anything to them
	sums     *ranks.Sums
	finished []int // the last result that each array of sums, or one before it, waits for
}

// report is what a rank tells the others of its forward pass.
type report struct {
	rank, size int
	forms      []form
	updates    []bool // for each of the model's parameters
	figures    [][]float64
}

func (o *Objective) runShared(mode Mode, inputs []Value) Figures {
	s := &sharedStep{Objective: o, group: ranks.Of(o).Group, mode: mode}
	s.group.Together(func() {
		err := fail.Try(func() { s.run(inputs) })
		if !s.met {
			s.group.Gather(s.topic(), err)
		}
		fail.Check(err)
		s.shareStatistics()
	})
	return s.figures
}

func (s *sharedStep) topic() string {
	if s.mode == Training {
		return "in a training step"
	}
	return "evaluating a batch"
}

func (s *sharedStep) run(inputs []Value) {
	if len(inputs) == 0 {
		s.meet()
		s.finish()
		return
	}
	in := s.model.arraysOf(inputs)
	s.own, s.size = s.planFor(s.mode, in), in[0].Len()
	s.results = s.destinations(s.own)
	s.model.executeInStages(s.own, s.results, in, s.pause, s.finish)
}

// pause follows the forward pass, and then the last gradient of each bucket.
func (s *sharedStep) pause(int) (next int) {
	if s.met {
		s.sums.Send()
	} else {
		s.meet()
	}
	if s.sums == nil || !s.counts || s.sums.Next() < 0 {
		return -1
	}
	return s.finished[s.sums.Next()]
}

func (s *sharedStep) meet() {
	var mine ranks.Message
	if c := s.own; c != nil {
		mine = ranks.Message{ranks.Bytes([]int{s.size}), ranks.Bytes(c.forms), ranks.Bytes(c.updates)}
		figures, _ := c.split(s.results[0])
		for _, f := range figures {
			mine = append(mine, ranks.Bytes(f))
		}
	}
	s.met = true
	for rank, m := range s.group.Gather(s.topic(), nil, mine...) {
		if len(m) > 0 {
			r := report{rank: rank, size: ranks.Numbers[int](m[0])[0], forms: ranks.Numbers[form](m[1]), updates: ranks.Numbers[bool](m[2])}
			for _, part := range m[3:] {
				r.figures = append(r.figures, ranks.Numbers[float64](part))
			}
			s.reports = append(s.reports, r)
		}
	}
	if len(s.reports) == 0 {
		fail.Check(ranks.Common(errors.New("the batch is empty on every rank")))
	}
	shares := s.weigh()
	if s.mode == Evaluation {
		return
	}
	fail.Check(ranks.Common(checkCost(s.figures.Cost)))
	fail.Check(ranks.Common(s.agreeOnForms()))
	if s.counts = slices.ContainsFunc(shares, func(share float64) bool { return share != 0 }); s.counts {
		fail.Check(array.Copy(s.shares, fail.Must(array.FromFloats(s.shares.Spec, shares))))
	}
	s.layOutSums()
}

// weigh sets the figures of the whole batch, and returns this rank's share in each term.
func (s *sharedStep) weigh() (shares []float64) {
	terms := ranks.Of(s).Terms
	shares = make([]float64, terms)
	for term := range terms {
		cost := func(r report) float64 { return r.figures[2*term][0] }
		weight := func(r report) float64 { return r.figures[2*term+1][0] }
		total := 0.0
		for _, r := range s.reports {
			total += weight(r)
		}
		if weight(s.reports[0]) == ranks.Summed {
			total = ranks.Summed
		} else if total == 0 {
			s.figures.Cost += cost(s.reports[0])
		}
		for _, r := range s.reports {
			if weight(r) == 0 { // its mean may be NaN
				continue
			}
			share := weight(r) / total
			if s.figures.Cost += share * cost(r); r.rank == s.group.Rank() {
				shares[term] = share
			}
		}
		if term == 0 {
			s.figures.More = [][]float64{{total}}
		}
	}
	for _, r := range s.reports {
		s.figures.More = append(s.figures.More, r.figures[2*terms:]...)
	}
	return shares
}

// agreeOnForms gives a parameter a gradient if any rank has one for it.
func (s *sharedStep) agreeOnForms() error {
	s.forms = make([]form, len(s.params))
	for _, r := range s.reports {
		for i, f := range r.forms {
			if f != absent && s.forms[i] != absent && f != s.forms[i] {
				return fmt.Errorf("some ranks only look up rows of %s, and others use all of it", s.model.names[s.params[i]])
			}
			s.forms[i] = max(s.forms[i], f)
		}
	}
	return nil
}

func (s *sharedStep) computes(param int) bool { return s.own != nil && s.own.forms[param] != absent }

// layOutSums lists the whole gradients in the order that a backward pass finishes them.
func (s *sharedStep) layOutSums() {
	var arrays []kernel.Buffer
	last := 0
	for i, p := range slices.Backward(s.params) {
		if s.forms[i] != whole {
			continue
		}
		if s.computes(i) {
			last = s.own.resultOf[i]
		} else {
			p.grad.zero(p.value)
		}
		arrays, s.finished = append(arrays, p.grad.Buffer), append(s.finished, last)
	}
	if !ranks.Of(s).Accumulates {
		s.sums = s.group.Sums(s.model.backend, arrays)
	}
}

// finish follows the backward pass, and fails on every rank or on none.
func (s *sharedStep) finish() {
	if s.mode == Evaluation {
		return
	}
	trained := make([]bool, len(s.params))
	for i, p := range s.params {
		if trained[i] = s.forms[i] != absent; trained[i] {
			p.grad.writer = s.Objective
		}
		if s.forms[i] == whole && s.computes(i) && !s.counts {
			p.grad.zero(p.value)
		}
	}
	if s.sums != nil {
		s.sums.Finish()
	}
	tables := s.uniteRows()
	if s.sums != nil {
		s.sumOverRanks(tables)
	}
	s.squares = s.measure(trained)
	fail.Check(s.group.Agree("checking the gradients", s.checkSquares(trained, s.squares), nil))
	s.trained = trained
}

// uniteRows limits the gradient of each table to the rows that any rank used, and returns the tables.
func (s *sharedStep) uniteRows() (tables []*Param) {
	var mine ranks.Message
	for i, p := range s.params {
		if s.forms[i] != byRows {
			continue
		}
		var rows []int
		if s.computes(i) {
			p.grad.setRows(p.value, s.results[s.own.resultOf[i]], s.results[s.own.resultOf[i]+1])
			rows = p.grad.rows
		}
		if !s.computes(i) || !s.counts {
			p.grad.zeroRows(p.value)
		}
		tables, mine = append(tables, p), append(mine, ranks.Bytes(rows))
	}
	if tables == nil {
		return nil
	}
	all := s.group.Gather("listing the rows used", nil, mine...)
	for i, p := range tables {
		var rows []int
		for _, m := range all {
			rows = append(rows, ranks.Numbers[int](m[i])...)
		}
		p.grad.limitTo(rows)
	}
	return tables
}

// shareStatistics gives every rank the mean, by the size of the shares, of each statistic that
// the step has updated. One of integers, such as a count of batches, is that of the first share.
func (s *sharedStep) shareStatistics() {
	var floats []kernel.Buffer
	var updated, integers []*Param
	var mine ranks.Message
	for i, p := range s.model.params {
		if !slices.ContainsFunc(s.reports, func(r report) bool { return r.updates[i] }) {
			continue
		}
		if updated = append(updated, p); dtype.IsFloat(p.value.Dtype) {
			floats = append(floats, p.value.Buffer)
		} else {
			integers, mine = append(integers, p), append(mine, fail.Must(p.value.On(array.Host)).Buffer.Bytes())
		}
	}
	if updated == nil {
		return
	}
	first := s.group.Gather("sharing statistics", nil, mine...)[s.reports[0].rank]
	for i, p := range integers {
		fail.Check(p.value.Backend.Upload(p.value.Buffer, kernel.HostBuffer(first[i]).View(0, p.value.Dtype, p.value.Len())))
	}
	total := 0
	for _, r := range s.reports {
		total += r.size
	}
	sums := s.group.Sums(s.model.backend, floats)
	sums.Factor = float64(s.size) / float64(total)
	sums.Finish()
	for _, p := range updated {
		p.changed()
	}
}

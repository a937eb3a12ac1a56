package cpu

import (
	"math"
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/kernel"
)

func init() {
	kernel.Implement(Backend, tensor.Float32, ctc[float32])
	kernel.Implement(Backend, tensor.Float64, ctc[float64])
	kernel.Implement(Backend, tensor.Float32, ctcGrad[float32])
	kernel.Implement(Backend, tensor.Float64, ctcGrad[float64])
}

// lattice sums the paths of one sample, in logarithms. For n labels, a row of it has 2n+1 states:
// the blank before each label, the blank after the last, and then the labels.
type lattice struct {
	labels []int
	gaps   []float64 // scratch, one for each label
}

// start sets a row to the state before the first step.
func (lattice) start(row []float64) {
	vec.Fill(row, math.Inf(-1))
	row[0] = 0
}

// advance sets next to the paths that enter each state from the row last.
func (l lattice) advance(next, last []float64) {
	n := len(l.labels)
	if next[0] = last[0]; n == 0 {
		return
	}
	lastLabels, nextLabels := last[n+1:], next[n+1:]
	l.logAdd(next[1:n+1], last[1:n+1], lastLabels)
	copy(nextLabels, next[:n]) // a label is entered from the same states as the blank before it
	for i := 1; i < n; i++ {
		if l.labels[i] == l.labels[i-1] { // but a repeated one only through that blank
			nextLabels[i] = last[i]
		}
	}
	l.logAdd(nextLabels, nextLabels, lastLabels)
}

// logAdd sets dst, which may be a, to log(exp(a) + exp(b)).
func (l lattice) logAdd(dst, a, b []float64) {
	const negligible = 50 // a wider gap changes no digit, and this also stands in for ∞ - ∞
	gaps, a, b := l.gaps[:len(dst)], a[:len(dst)], b[:len(dst)]
	for i := range dst {
		gap := math.Abs(a[i] - b[i])
		if !(gap < negligible) {
			gap = negligible
		}
		dst[i], gaps[i] = max(a[i], b[i]), -gap
	}
	vec.Map(kernel.Formula{Fn: kernel.Softplus, P: math.Inf(1)}, gaps, gaps)
	vec.Add(dst, dst, gaps)
}

// emit adds to each state of a row the log-probability of its class.
func emit[T kernel.Float](row []float64, logProbs []T, labels []int, blank int) {
	blanks, rest := row[:len(labels)+1], row[len(labels)+1:]
	vec.BinaryScalar(kernel.Add, blanks, blanks, float64(logProbs[blank]))
	for i, class := range labels {
		rest[i] += float64(logProbs[class])
	}
}

// aligner is a kernel.Alignment whose indices have been checked.
type aligner struct{ kernel.Alignment }

func newAligner(k kernel.Alignment) (aligner, error) {
	a := aligner{k}
	if err := checkCounts(k.StepCounts, k.Steps); err != nil {
		return a, err
	}
	if err := checkCounts(k.LabelCounts, k.Labels); err != nil {
		return a, err
	}
	for sample := range k.Batch {
		for i := range a.labelCount(sample) {
			at := sample*k.Labels + i
			switch class := a.label(at); {
			case class == k.Blank:
				return a, &kernel.BlankError{Blank: class, Position: at}
			case class < 0 || class >= k.Classes:
				return a, &kernel.IndexError{Index: int64(class), Position: at, Limit: k.Classes}
			}
		}
	}
	return a, nil
}

func checkCounts(counts kernel.Buffer, most int) error {
	if counts.IsZero() {
		return nil
	}
	return checkIndex(kernel.CheckIndex{Index: counts, Limit: most + 1})
}

func (a *aligner) label(at int) int {
	class := indexArrayOf(a.Target).at(at)
	if a.Target.Dtype == tensor.Int32 {
		return int(int32(class))
	}
	return class
}

func (a *aligner) labelCount(sample int) int {
	if !a.LabelCounts.IsZero() {
		return indexArrayOf(a.LabelCounts).at(sample)
	}
	for n := a.Labels; n > 0; n-- {
		if class := a.label(sample*a.Labels + n - 1); class >= 0 && class != a.Blank {
			return n
		}
	}
	return 0
}

// sampleOf is what both passes know of one sample.
type sampleOf struct {
	lattice
	steps, states int
	total         *float64  // the logarithm of the probability of all its paths
	rows          []float64 // [steps, states]: that of the paths up to and with each step
	scale         float64   // from total to the loss
}

// eachSample calls do for the samples from one to another, with two rows of scratch.
func (a *aligner) eachSample(from, to int, do func(sample int, s sampleOf, row, other []float64)) {
	labels, scratch := pool.Borrow[int](a.Labels), pool.Borrow[float64](5*a.Labels+2)
	defer labels.Return()
	defer scratch.Return()
	for sample := from; sample < to; sample++ {
		n, saved := a.labelCount(sample), kernel.Elems[float64](a.Saved)[sample*a.SavedPerSample():]
		s := sampleOf{lattice{labels.Data[:n], scratch.Data[:n]}, a.Steps, 2*n + 1, &saved[0], saved[1:], -1}
		for i := range s.labels {
			s.labels[i] = a.label(sample*a.Labels + i)
		}
		if !a.StepCounts.IsZero() {
			s.steps = indexArrayOf(a.StepCounts).at(sample)
		}
		if a.PerLabel {
			s.scale /= float64(max(n, 1))
		}
		do(sample, s, scratch.Data[n:][:s.states], scratch.Data[n+s.states:][:s.states])
	}
}

func (a *aligner) grain() int { return mathGrain / a.SavedPerSample() }

// stepOf returns the classes of one step, in an array laid out as the log-probabilities are.
func stepOf[T kernel.Float](a *aligner, all kernel.Buffer, sample, step int) []T {
	stepStride, sampleStride := a.Strides()
	return kernel.Elems[T](all)[step*stepStride+sample*sampleStride:][:a.Classes]
}

type ctcWork[T kernel.Float] struct {
	aligner
	loss []T
}

func ctc[T kernel.Float](k kernel.CTC) error {
	a, err := newAligner(k.Alignment)
	if err == nil {
		split(k.Batch, a.grain(), ctcWork[T]{a, kernel.Elems[T](k.Loss)})
	}
	return err
}

func (k ctcWork[T]) run(from, to int) {
	k.eachSample(from, to, func(sample int, s sampleOf, last, end []float64) {
		s.start(last)
		for step := range s.steps {
			row := s.rows[step*s.states:][:s.states]
			s.advance(row, last)
			emit(row, stepOf[T](&k.aligner, k.LogProbs, sample, step), s.labels, k.Blank)
			last = row
		}
		s.advance(end, last) // whole paths are those that could go on in the last blank
		*s.total = end[len(s.labels)]
		k.loss[sample] = T(*s.total * s.scale)
		if k.ZeroInfinity && math.IsInf(*s.total, -1) {
			k.loss[sample] = 0
		}
	})
}

type ctcGradWork[T kernel.Float] struct {
	aligner
	dLogProbs kernel.Buffer
	dLoss     []T
}

func ctcGrad[T kernel.Float](k kernel.CTCGrad) error {
	a, err := newAligner(k.Alignment)
	if err == nil {
		split(k.Batch, a.grain(), ctcGradWork[T]{a, k.DLogProbs, kernel.Elems[T](k.DLoss)})
	}
	return err
}

// run walks the lattice of the reversed labels from the last step, which gives the paths after each step.
func (k ctcGradWork[T]) run(from, to int) {
	k.eachSample(from, to, func(sample int, s sampleOf, last, row []float64) {
		slices.Reverse(s.labels)
		s.start(last)
		n, scale := len(s.labels), s.scale*float64(k.dLoss[sample])
		for step := k.Steps - 1; step >= 0; step-- {
			grad := stepOf[T](&k.aligner, k.dLogProbs, sample, step)
			if clear(grad); step >= s.steps || math.IsInf(*s.total, -1) {
				continue
			}
			s.advance(row, last)
			shares := last
			s.sharesOf(shares, step, row)
			grad[k.Blank] = T(scale * vec.Sum(shares[:n+1]))
			for i, class := range s.labels {
				grad[class] += T(scale * shares[n+1+i])
			}
			emit(row, stepOf[T](&k.aligner, k.LogProbs, sample, step), s.labels, k.Blank)
			last, row = row, last
		}
	})
}

// sharesOf sets dst to the share of all paths that is in each state at a step. It and after are in reversed order.
func (s sampleOf) sharesOf(dst []float64, step int, after []float64) {
	n, before, total := len(s.labels), s.rows[step*s.states:][:s.states], *s.total
	for i := range n + 1 {
		dst[i] = before[n-i] + after[i] - total
	}
	for i := range n {
		dst[n+1+i] = before[2*n-i] + after[n+1+i] - total
	}
	vec.Exp(dst, dst)
}

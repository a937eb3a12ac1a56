package kernel

import (
	"fmt"

	"github.com/nn/nn/internal/fail"
)

// Transcription is the attributes of connectionist temporal classification.
type Transcription struct {
	Steps, Batch, Classes int
	Labels                int // the width of the target, which may be 0
	Blank                 int
	BatchFirst            bool // whether the first two axes of the log-probabilities are swapped
	PerLabel              bool // whether a loss is divided by its count of labels, or by 1 for none
	ZeroInfinity          bool // whether a sample that has no path has a loss of 0, and not +Inf
}

// SavedPerSample is the length of a sample's part of Alignment.Saved.
func (t Transcription) SavedPerSample() int { return 1 + t.Steps*(2*t.Labels+1) }

// Strides returns how far apart steps and samples are in the log-probabilities.
func (t Transcription) Strides() (step, sample int) {
	if t.BatchFirst {
		return t.Classes, t.Steps * t.Classes
	}
	return t.Batch * t.Classes, t.Classes
}

// Alignment is the arguments that both passes of CTC share.
//
// A path gives a class to each step of a sample. It spells what is left once repeats are merged and blanks
// dropped. A sample's loss is minus the logarithm of the probability of all paths that spell its labels.
//
// Without LabelCounts, a sample's labels end with the last entry that is neither Blank nor negative.
// A count or a label out of range is an *IndexError, and a label that is Blank a *BlankError.
type Alignment struct {
	Transcription
	LogProbs    Buffer // [Steps, Batch, Classes]
	Target      Buffer // [Batch, Labels] indices; absent if Labels is 0
	StepCounts  Buffer // [Batch] indices from 0 to Steps, optional
	LabelCounts Buffer // [Batch] indices from 0 to Labels, optional
	// Saved passes from forward to backward, in a layout of the backend's own. It is always float64,
	// since the sums grow with the steps.
	Saved Buffer // [Batch, SavedPerSample]
}

func (k Alignment) Elem() Dtype { return k.LogProbs.Dtype }

// CTC writes Saved and Loss [Batch].
type CTC struct {
	Alignment
	Loss Buffer
}

// CTCGrad sets DLogProbs from DLoss [Batch]. It is 0 past a sample's steps, and for a sample that has no path.
type CTCGrad struct {
	Alignment
	DLogProbs, DLoss Buffer
}

// BlankError is a blank among the labels of a CTC target.
type BlankError struct{ Blank, Position int }

func (e *BlankError) Error() string {
	return fmt.Sprintf("the label at position %d of the target is the blank, %d, which may only pad it; "+
		"give the blank a class of its own, with loss.Blank", e.Position, e.Blank)
}

// Unwrap gives the error its kind.
func (e *BlankError) Unwrap() error { return fail.Index.Err }

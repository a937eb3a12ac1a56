package kernel

import "fmt"

const (
	// ProbabilitySlack is how far rounding may take a probability outside [0, 1].
	ProbabilitySlack = 1e-4
	// DistributionSlack is how far a row's sum may be from 1. It allows for numbers written with two decimals.
	DistributionSlack = 0.02
)

// CopyProbabilities copies Src to Dst. It fails with a *ProbabilityError for the first element outside
// [0, 1], or else for the first row that does not sum to 1.
type CopyProbabilities struct {
	Dst, Src Buffer
	Classes  int  // the length of a row, or 0 to check no sums
	Padded   bool // whether a row may instead sum to 0
}

func (k CopyProbabilities) Elem() Dtype { return k.Src.Dtype }

// ProbabilityError is an element of a target that is no probability, or a row that is no distribution.
type ProbabilityError struct {
	Value    float64 // the element, or the row's sum
	Position int     // of the element or the row, with the classes last
	Classes  int     // the row's length, or 0 for an element
}

func (e *ProbabilityError) Error() string {
	if e.Classes == 0 {
		return fmt.Sprintf("the array of probabilities holds %.7g at position %d, want from 0 to 1", e.Value, e.Position)
	}
	return fmt.Sprintf("row %d of the target is no distribution: its %d classes sum to %.4g, want 1; "+
		"for another axis use loss.ClassAxis, and for independent labels loss.BCEWithLogits and train.Accuracy",
		e.Position, e.Classes, e.Value)
}

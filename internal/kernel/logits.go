package kernel

import (
	"fmt"
	"math"
)

// CopyPeaks copies Src, the largest of each row of logits, to Dst. It fails with a *LogitsError for
// the first that is not finite.
type CopyPeaks struct{ Dst, Src Buffer }

func (k CopyPeaks) Elem() Dtype { return k.Src.Dtype }

// LogitsError is a row of logits that has no softmax.
type LogitsError struct {
	Row  int
	Peak float64
}

func (e *LogitsError) Error() string {
	if math.IsInf(e.Peak, -1) {
		return fmt.Sprintf("row %d of the logits is all -Inf, so no class can be drawn", e.Row)
	}
	return fmt.Sprintf("row %d of the logits holds %v; want finite numbers, or -Inf to rule a class out", e.Row, e.Peak)
}

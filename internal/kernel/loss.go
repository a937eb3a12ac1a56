package kernel

// Reduction is how a loss combines its rows.
type Reduction int

const (
	ReduceMean Reduction = iota
	ReduceSum
	ReduceNone
)

// Classification is the arguments that both passes of cross-entropy share.
//
// With p = softmax(Logits[r]), t = Target[r], w = ClassWeight or ones, and s = Smoothing,
//
//	loss[r] = -(1-s)·w[t]·log p[t] - s/Classes·Σc w[c]·log p[c]
//
// where the second term is left out if s is 0, so a logit of -Inf is harmless. Rows whose
// target is Ignore have loss and gradient 0. The mean divides by the sum of w[t] over the
// other rows, and is 0 if that sum is.
type Classification struct {
	Logits      Buffer // [Target.Len, Classes]
	Target      Buffer // indices
	ClassWeight Buffer // [Classes], optional
	Classes     int
	Ignores     bool
	Ignore      int // if Ignores; any other target outside the classes is an *IndexError
	Smoothing   float64
	Reduction   Reduction
	// Saved passes from forward to backward: each row's maximum, then each row's
	// log Σ exp(logit - maximum), then the mean's divisor.
	Saved Buffer // [2·Target.Len + 1]
}

// CrossEntropy writes Saved and Loss, which has one element, or one a row for ReduceNone.
type CrossEntropy struct {
	Classification
	Loss Buffer
}

// CrossEntropyGrad sets DLogits, which may be Logits, from the gradient of the loss.
type CrossEntropyGrad struct {
	Classification
	DLogits, DLoss Buffer
}

func (k Classification) Elem() Dtype { return k.Logits.Dtype }

package kernel

// Rule is the formula of a solver.
type Rule int

// Each rule first sets g += Decay·w and then w *= Shrink.
const (
	// SGD: w -= Rate·g.
	SGD Rule = iota
	// Momentum: m = Beta1·m + g; w -= Rate·m.
	Momentum
	// Nesterov: m = Beta1·m + g; w -= Rate·(g + Beta1·m).
	Nesterov
	// Adam: m = Beta1·m + (1-Beta1)·g; v = Beta2·v + (1-Beta2)·g²;
	// w -= Rate·m / (√v·Correction + Epsilon).
	Adam
	// RMSProp: v = Beta2·v + (1-Beta2)·g²; w -= Rate·g / (√v + Epsilon).
	RMSProp
)

// Coefficients is the numbers in a Rule.
type Coefficients struct {
	Rate, Decay, Shrink, Beta1, Beta2, Correction, Epsilon float64
}

// Slot is one parameter with its gradient and the solver state that its Rule uses.
type Slot struct{ W, G, M, V Buffer }

// SolverStep updates W, M and V of every slot in place, and leaves G alone. The slots
// have one element type. State that decays to a denormal may be flushed to zero.
type SolverStep struct {
	Rule Rule
	Coefficients
	Slots []Slot
	Gate  Buffer // optional, and only on a device: the word of a Gate
}

func (k SolverStep) Elem() Dtype { return k.Slots[0].W.Dtype }

package nn

import "github.com/nn/nn/internal/engine"

// Mixed lets products, convolutions, attention and recurrences round their operands to bfloat16 wherever that is
// faster. Their sums stay float32, as do weights, gradients, solver state and all other arithmetic, so files do not
// change. On a device where it would gain nothing the model runs in float32, and [Model.Precision] says why.
func Mixed() Option { return func(s *settings) { s.mixed = true } }

// Precision is how a model computes its products.
type Precision struct {
	// Mixed reports whether they may take bfloat16 operands.
	Mixed bool
	// Unused is why the device does without mixed precision that was asked for, and otherwise empty.
	Unused string
	// Int8 reports whether the model is a snapshot made with the option [Int8].
	Int8 bool
}

// String describes the precision in a line.
func (p Precision) String() string {
	switch {
	case p.Int8:
		return "quantised: products take 8-bit integers"
	case p.Mixed:
		return "mixed precision: products take bfloat16 and add in float32"
	case p.Unused != "":
		return "float32, not mixed precision: " + p.Unused
	}
	return "full precision"
}

// Precision says whether the option [Mixed] is in effect.
func (m *Model) Precision() Precision {
	asked, unused := (*engine.Model)(m).Precision()
	return Precision{Mixed: asked && unused == "", Unused: unused}
}

// Precision is [Model.Precision], and also says whether the snapshot is quantised.
func (f *Frozen) Precision() Precision {
	p := (*Model)(f).Precision()
	p.Int8 = f != nil && (*engine.Model)(f).Lowering() != nil
	return p
}

// BFloat16 makes a snapshot keep its weight matrices, tables and filters in bfloat16, in half the memory, on every
// device. Biases, norms and other small parameters stay float32. It also implies [Mixed].
func BFloat16() FreezeOption {
	return func(s *freezeSettings) { s.precisions = append(s.precisions, (*engine.Model).KeepBFloat16) }
}

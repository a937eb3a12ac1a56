package kernel

// ConvGeometry is what the three passes of a convolution share. It is comparable, so it can
// key a cache. The arrays, and their gradients, are
//
//	X    [Batch, InChannels, In...]
//	W    [OutChannels, InChannels/Groups, Kernel...]
//	Bias [OutChannels]
//	Y    [Batch, OutChannels, Out...]
//
// Groups divides both channel counts, and group g of the outputs reads group g of the inputs.
// Padding holds the element type's zero. W may be bfloat16 in all but ConvPoolGrad.
type ConvGeometry struct {
	Window
	Batch, InChannels, OutChannels, Groups int
}

// GroupIn returns the number of input channels in a group.
func (g *ConvGeometry) GroupIn() int { return g.InChannels / g.Groups }

// GroupOut returns the number of output channels in a group.
func (g *ConvGeometry) GroupOut() int { return g.OutChannels / g.Groups }

// Conv sets Y = Fn(X ⋆ W + Bias), where ⋆ is cross-correlation. Bias is optional.
type Conv struct {
	ConvGeometry
	Y, X, W, Bias Buffer
	Fn            Activation
	MayRound      bool // see Rounder
}

// ConvInputGrad sets DX, the gradient of X, from that of X ⋆ W. Positions that no window
// covers get zero. It is also the transposed convolution of DY, for which floats may add
// the optional Bias [InChannels] and then apply Fn.
type ConvInputGrad struct {
	ConvGeometry
	DX, DY, W, Bias Buffer
	Fn              Activation
	MayRound        bool // see Rounder
}

// ConvWeightGrad sets DW and, if it is there, DBias from the gradient of X ⋆ W + Bias.
type ConvWeightGrad struct {
	ConvGeometry
	DW, DBias, X, DY Buffer
	MayRound         bool // see Rounder
}

func (k Conv) Elem() Dtype           { return k.Y.Dtype }
func (k ConvInputGrad) Elem() Dtype  { return k.DX.Dtype }
func (k ConvWeightGrad) Elem() Dtype { return k.DW.Dtype }

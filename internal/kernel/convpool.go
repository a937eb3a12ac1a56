package kernel

import "github.com/nn/nn/internal/dtype"

// ConvPool sets Y = Fn(the largest of each 2x2 square of X ⋆ W + Bias), for floats. The squares
// lie side by side along the last two axes. Bias is optional.
//
// The optional Choice has the type and shape of Y. It records which element of each square won,
// in a form that only ConvPoolGrad of the same backend reads. Whole is scratch, as large as X ⋆ W.
type ConvPool struct {
	ConvGeometry
	Y, Choice, Whole, X, W, Bias Buffer
	Fn                           Activation
	MayRound                     bool // see Rounder
}

// ConvPoolGrad sets the gradients of ConvPool's inputs from DY, that of Y before Fn. Each is
// optional, but DBias needs DW, and one is there. Whole is scratch, as in ConvPool.
type ConvPoolGrad struct {
	ConvGeometry
	DX, DW, DBias, Whole, X, W, DY, Choice Buffer
	MayRound                               bool // see Rounder
}

func (k ConvPool) Elem() Dtype     { return k.Y.Dtype }
func (k ConvPoolGrad) Elem() Dtype { return k.DY.Dtype }

// Squares returns the pooling that ConvPool applies to X ⋆ W. It drops an odd last row or column.
func (g *ConvGeometry) Squares() PoolGeometry {
	square := Spatial{1, 2, 2}
	return PoolGeometry{Planes: g.Batch * g.OutChannels, Window: Window{In: g.Out, Out: Spatial{g.Out[0], g.Out[1] / 2, g.Out[2] / 2},
		Kernel: square, Stride: square, Dilation: Spatial{1, 1, 1}}}
}

// ComposeConvPool implements ConvPool and its gradient by the backend's other kernels.
func ComposeConvPool(b *Backend, dt Dtype) {
	winners := func(choice Buffer) Buffer { return choice.View(0, dtype.Of[int32](), choice.Len) }
	Implement(b, dt, func(k ConvPool) error {
		err := Run(b, Conv{ConvGeometry: k.ConvGeometry, Y: k.Whole, X: k.X, W: k.W, Bias: k.Bias, Fn: k.Fn,
			MayRound: k.MayRound})
		if err != nil {
			return err
		}
		return Run(b, MaxPool{PoolGeometry: k.Squares(), Y: k.Y, Winner: winners(k.Choice), X: k.Whole})
	})
	Implement(b, dt, func(k ConvPoolGrad) error {
		err := Run(b, MaxPoolGrad{PoolGeometry: k.Squares(), DX: k.Whole, DY: k.DY, Winner: winners(k.Choice)})
		if err == nil && !k.DW.IsZero() {
			err = Run(b, ConvWeightGrad{ConvGeometry: k.ConvGeometry, DW: k.DW, DBias: k.DBias, X: k.X, DY: k.Whole,
				MayRound: k.MayRound})
		}
		if err == nil && !k.DX.IsZero() {
			err = Run(b, ConvInputGrad{ConvGeometry: k.ConvGeometry, DX: k.DX, DY: k.Whole, W: k.W, MayRound: k.MayRound})
		}
		return err
	})
}

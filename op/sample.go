package op

import (
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// Interpolation is how [GridSample] finds a value between pixels.
type Interpolation int

// The interpolations of [GridSample].
const (
	Bilinear = Interpolation(kernel.TwoTaps)    // trilinear in a volume
	Nearest  = Interpolation(kernel.NearestTap) // a tie goes to the even position
	Bicubic  = Interpolation(kernel.FourTaps)   // images only
)

var paddingOutside = map[Padding]kernel.Outside{
	PadZeros: kernel.OutsideZeros, PadReflect: kernel.OutsideReflect, PadReplicate: kernel.OutsideBorder,
}

// GridSample reads floats x [n, c, h, w] at the points of grid [n, h', w', 2], and returns [n, c, h', w'].
// A volume [n, c, d, h, w] takes a grid [n, d', h', w', 3]. A point gives the last axis first. Coordinates
// -1 and 1 are the outer edges or, with alignCorners, the centres of the edge pixels. outside is not
// [PadCircular]. PyTorch's defaults are Bilinear, PadZeros and false, and its "border" is PadReplicate.
func GridSample(x, grid *Node, how Interpolation, outside Padding, alignCorners bool) (*Node, error) {
	return build("grid sample", func() *Node {
		beyond, known := paddingOutside[outside]
		if !known {
			fail.With("padding %d is not PadZeros, PadReflect or PadReplicate", outside)
		}
		if how < Bilinear || how > Bicubic {
			fail.With("interpolation %d is not Bilinear, Nearest or Bicubic", how)
		}
		s := kernel.Sampler{How: kernel.Interpolation(how), Outside: beyond, AlignCorners: alignCorners}
		return ops.GridSample(x, grid, s)
	}, x, grid)
}

// ResizeBicubic resizes floats x [n, c, h, w] as PyTorch's interpolate does in mode "bicubic", with no
// antialiasing. alignCorners is as in [GridSample]. conv.Resize has the nearest and linear forms.
func ResizeBicubic(x *Node, height, width int, alignCorners bool) (*Node, error) {
	return build("bicubic resize", func() *Node { return ops.ResizeBicubic(x, height, width, alignCorners) }, x)
}

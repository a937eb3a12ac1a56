package kernel

// Combine is how a scatter merges the elements that go to one cell with what the cell holds.
type Combine int

const (
	CombineNone Combine = iota // the last along the axis wins
	CombineSum
	CombineProd
	CombineMean
	CombineMax
	CombineMin
)

// Lines relates an index array to an array of the same rank that it addresses along one axis.
// Each position p of the index's other axes starts a line in both, and element i of that line,
// at = p·IndexStrides + i·IndexStride, addresses the cell p·Strides + Index[at]·Stride.
// No two lines share a cell.
type Lines struct {
	Index            Buffer
	Len, IndexStride int // the axis in the index
	Rows, Stride     int // the axis in the array
	// Shape is the index's other axes, merged where possible: 1 to MaxRank-1 of them.
	Shape, IndexStrides, Strides []int
}

// Gather sets Dst[at] = X[cell]. All element types.
type Gather struct {
	Lines
	Dst, X Buffer
}

// Scattering is the arguments that both passes of a scatter share.
type Scattering struct {
	Lines
	Combine Combine
	X       Buffer // optional for CombineSum, which then starts from zeros
	Src     Buffer // shaped like Index, or one element that stands for all
}

// Scatter sets Dst to X with each Src[at] combined into its cell. Dst may be X.
// CombineNone takes all element types, CombineSum all with an arithmetic, CombineMean floats,
// and the rest Float and Index types.
type Scatter struct {
	Scattering
	Dst Buffer
}

// ScatterGrad sets DX and DSrc, which is shaped like Index, given the result Y of a Scatter
// and its gradient DY. Combine is not CombineSum. Tied extremes share their gradient evenly.
type ScatterGrad struct {
	Scattering
	DX, DSrc, Y, DY Buffer
}

// CheckIndex fails unless every element of Index is in [0, Limit).
type CheckIndex struct {
	Index Buffer
	Limit int
}

// TopK sets each row of Index [rows, K] to the positions of the K largest elements of that row
// of X [rows, Classes], the largest first, and Values [rows, K] to those elements. It ranks as
// ArgMax does. Index holds ints, and X floats, int64 or uint64.
type TopK struct {
	Index, Values, X Buffer
	Classes, K       int
}

func (k Gather) Elem() Dtype      { return k.Dst.Dtype }
func (k Scatter) Elem() Dtype     { return k.Dst.Dtype }
func (k ScatterGrad) Elem() Dtype { return k.DX.Dtype }
func (k CheckIndex) Elem() Dtype  { return k.Index.Dtype }
func (k TopK) Elem() Dtype        { return k.X.Dtype }

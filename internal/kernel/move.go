package kernel

import "github.com/nn/nn/internal/dtype"

// MaxRank is the most axes that an array may have.
const MaxRank = 8

// Fill, Copy and Convert take empty buffers too.

// Fill sets every element of Dst to Value. All element types: 0 and 1 stand for the type's own
// zero and one, here and in Expand.
type Fill struct {
	Dst   Buffer
	Value float64
}

// Copy copies Src to Dst, which has the same type and length. All element types.
type Copy struct{ Dst, Src Buffer }

// CopyStrided sets Dst[i·DstStrides] = Src[i·SrcStrides] for each index i of Shape,
// and leaves the rest of Dst alone. Strides count elements, are not negative, and
// in Src may be 0. Shape has 1 to MaxRank axes. All element types.
type CopyStrided struct {
	Dst, Src                      Buffer
	Shape, DstStrides, SrcStrides []int
}

// Convert copies Src to Dst as dtype.Convert does. On the host one of them may be of a user's type
// if the other is an integer or a float.
type Convert struct{ Dst, Src Buffer }

func (k Fill) Elem() Dtype        { return k.Dst.Dtype }
func (k Copy) Elem() Dtype        { return k.Dst.Dtype }
func (k CopyStrided) Elem() Dtype { return k.Dst.Dtype }

// Elem is the user's type if there is one, since only its implementation knows it.
func (k Convert) Elem() Dtype {
	if !dtype.IsPlain(k.Src.Dtype) {
		return k.Src.Dtype
	}
	return k.Dst.Dtype
}

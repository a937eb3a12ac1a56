package kernel

// TakeRows sets Dst[o, i, :] = Src[o, Index[i], :], where Src is [Outer, Rows, Width]
// and Dst is [Outer, Index.Len, Width]. All element types. Types with an arithmetic may also add the
// optional Bias [Width] and then apply Fn. For a float32 Dst, Src may be bfloat16.
type TakeRows struct {
	Dst, Src, Index, Bias Buffer
	Outer, Rows, Width    int
	Fn                    Activation
}

// AddRows adds Src[o, i, :] to Dst[o, Index[i], :], where Dst is [Outer, Rows, Width]
// and Src is [Outer, Index.Len, Width]. With Clear, Dst starts from zero.
type AddRows struct {
	Dst, Src, Index    Buffer
	Outer, Rows, Width int
	Clear              bool
}

// Expand sets Dst [Index.Len, Classes] to On at each row's index and to Off elsewhere.
// All element types.
type Expand struct {
	Dst, Index Buffer
	Classes    int
	On, Off    float64
}

// ArgMax sets Index[r] to the position of the largest element in row r of
// X [Index.Len, Classes]. The first wins a tie, and NaN counts as largest.
type ArgMax struct {
	Index, X Buffer
	Classes  int
}

func (k TakeRows) Elem() Dtype { return k.Dst.Dtype }
func (k AddRows) Elem() Dtype  { return k.Dst.Dtype }
func (k Expand) Elem() Dtype   { return k.Dst.Dtype }
func (k ArgMax) Elem() Dtype   { return k.X.Dtype }

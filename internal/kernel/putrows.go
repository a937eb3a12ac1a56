package kernel

// PutRows sets Dst[Index[i], :] = Src[i, :], or to zero if Src is absent, and leaves the other
// rows of Dst [Rows, Width] alone. The indices are distinct ints.
type PutRows struct {
	Dst, Src, Index Buffer
	Rows, Width     int
}

func (k PutRows) Elem() Dtype { return k.Dst.Dtype }

package kernel

// Cumulate sets Y[i] = Factor[i]·Y[i-1] + Term[i] along the middle axis of arrays [Outer, Len, Inner], or
// with Reverse from its end. Factor or Term may be absent. The first Y is the first Term, if there
// are terms, and otherwise the first Factor. It takes int64, which wraps, and floats, which it carries as float64.
type Cumulate struct {
	Y, Factor, Term   Buffer
	Outer, Len, Inner int
	Reverse           bool
}

// ArgSort sets each row of Index [rows, Len], which holds int64, to the positions of that row of X from
// its smallest element to its largest, or with Descending the other way. Equal elements keep their
// order, and NaN counts as largest. It takes floats, integers and bools.
type ArgSort struct {
	Index, X   Buffer
	Len        int
	Descending bool
}

// Flip sets each row of Dst [rows, Len] to that row of Src, reversed. It takes every plain type.
type Flip struct {
	Dst, Src Buffer
	Len      int
}

func (k Flip) Elem() Dtype     { return k.Dst.Dtype }
func (k Cumulate) Elem() Dtype { return k.Y.Dtype }
func (k ArgSort) Elem() Dtype  { return k.X.Dtype }

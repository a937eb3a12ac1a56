package kernel

// Band copies the elements of Src [matrices, Rows, Columns] whose column less their row is from Low to High,
// and zeroes the rest of Dst. Low and High are from -Rows to Columns. It takes every plain type.
type Band struct {
	Dst, Src      Buffer
	Rows, Columns int
	Low, High     int
}

// Ravel sets Dst [n], which holds int64, to the row-major position in Shape of each row of Index [n, len(Shape)].
// It fails with an *IndexError for the first index that is outside its own axis.
type Ravel struct {
	Dst, Index Buffer
	Shape      []int
}

// Product is Max for the product of floats, in any order.
type Product Max

// RowSquares sets Dst [rows] to the sum of the squares of each row of X [rows, Len], which holds floats.
type RowSquares struct {
	Dst, X Buffer
	Len    int
}

func (k RowSquares) Elem() Dtype { return k.Dst.Dtype }
func (k Band) Elem() Dtype       { return k.Dst.Dtype }
func (k Ravel) Elem() Dtype      { return k.Index.Dtype }
func (k Product) Elem() Dtype    { return k.Dst.Dtype }

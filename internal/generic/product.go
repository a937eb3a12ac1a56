package generic

import "github.com/nn/nn/internal/kernel"

func (g *kernels[T]) sum(k kernel.Sum) (err error) {
	divide := func(sum T) T { return sum }
	if k.Divisor != 1 {
		if divide, err = g.divider("a mean", k.Divisor); err != nil {
			return err
		}
	}
	dst, x, terms := kernel.Elems[T](k.Dst), kernel.Elems[T](k.X), make([]T, k.Len)
	for i := range dst {
		dst[i] = divide(g.Sum(gather(terms, x[i/k.Inner*k.Len*k.Inner+i%k.Inner:], k.Inner)))
	}
	return nil
}

func (g *kernels[T]) matMul(k kernel.MatMul) error {
	c, a, b := kernel.Elems[T](k.C), kernel.Elems[T](k.A), kernel.Elems[T](k.B)
	for product := range k.Batch {
		rows, columns := nth(a, product, k.M*k.K), nth(b, product, k.K*k.N)
		if k.TransA {
			rows = transposed(rows, k.K, k.M)
		}
		if !k.TransB {
			columns = transposed(columns, k.K, k.N)
		}
		for i := range k.M {
			for j := range k.N {
				c[(product*k.M+i)*k.N+j] = g.Dot(nth(rows, i, k.K), nth(columns, j, k.K))
			}
		}
	}
	return g.finish(k.C, k.Bias, k.Fn)
}

// transposed borrows the elements of a matrix.
func transposed[T any](matrix []T, rows, columns int) []T {
	t := make([]T, len(matrix))
	for j := range columns {
		gather(nth(t, j, rows), matrix[j:], columns)
	}
	return t
}

// finish adds the optional bias to each row of dst, and then applies fn.
func (g *kernels[T]) finish(dst, bias kernel.Buffer, fn kernel.Activation) error {
	if y, b := kernel.Elems[T](dst), kernel.Elems[T](bias); len(b) > 0 {
		for i := range y {
			y[i] = g.Add(y[i], b[i%len(b)])
		}
	}
	if fn == kernel.Identity {
		return nil
	}
	return g.activate(kernel.Map{Formula: kernel.Formula{Fn: fn}, Y: dst, X: dst})
}

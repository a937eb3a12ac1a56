//go:build gpu

package cuda

import (
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

func init() {
	integers, exact := dtype.All(dtype.Integer), dtype.All(dtype.Bool|dtype.Integer)
	implement(plainTypes, (*queue).convert)
	implementMixed(exact, kernel.CompareTypes, (*queue).compareExactly)
	implementMixed(dtype.All(dtype.Plain&^dtype.Float), kernel.WhereTypes, (*queue).choose)
	implement(exact, (*queue).argMaxExactly)
	implement(exact, func(q *queue, k kernel.Max) { q.reduce(k, largest, 1) })
	implement(exact, func(q *queue, k kernel.Min) { q.reduce(kernel.Max(k), smallest, 1) })
	implement(integers, (*queue).integerBinary)
	implement(exact, (*queue).integerOperator)
	implement(integers, func(q *queue, k kernel.Mean) { q.reduce(kernel.Max(k), total, k.Len) })
	implementMixed(integers, kernel.SumTypes, func(q *queue, k kernel.Sum) {
		q.reduce(kernel.Max{Dst: k.Dst, X: k.X, Outer: k.Outer, Len: k.Len, Inner: k.Inner}, total, 1)
	})
}

// The kinds in numbers.cu that Go's reflect.Kind lacks.
const (
	float16Kind = 32 + iota
	bfloat16Kind
	wideKind
)

// kindOf returns the number by which a kernel knows the type of b's elements.
func kindOf(b kernel.Buffer) int {
	switch b.Dtype {
	case dtype.Of[dtype.Float16]():
		return float16Kind
	case dtype.Of[dtype.BFloat16]():
		return bfloat16Kind
	}
	return int(b.Dtype.Kind())
}

func (q *queue) convert(k kernel.Convert) {
	q.launch("numbers.convert", untyped, q.flat(k.Dst.Len), k.Dst, kindOf(k.Dst), k.Src, kindOf(k.Src), k.Dst.Len)
}

// The orders that two numbers may have, as bits.
const (
	below = 1 << iota
	same
	above
	unordered
)

var ordersOf = map[kernel.Relation]int{
	kernel.Equal: same, kernel.NotEqual: below | above | unordered, kernel.Less: below, kernel.LessOrEqual: below | same,
}

func (q *queue) compareExactly(k kernel.Compare) {
	q.launch("numbers.compare", untyped, q.flat(k.Dst.Len),
		k.Dst, kindOf(k.Dst), k.A, kindOf(k.A), k.B, kindOf(k.B), k.Dst.Len, ordersOf[k.Relation])
}

func (q *queue) choose(k kernel.Where) {
	q.launch("numbers.choose", wordFor(k.Dst.Dtype), q.flat(k.Dst.Len), k.Dst, k.Condition, k.Yes, k.No, k.Dst.Len)
}

func (q *queue) argMaxExactly(k kernel.ArgMax) {
	q.launch("numbers.arg_max", untyped, q.rows(k.Index.Len, k.Classes),
		k.Index, kindOf(k.Index), k.X, kindOf(k.X), k.Index.Len, k.Classes)
}

var integerOperators = []kernel.Operator{kernel.Add, kernel.Sub, kernel.Mul, kernel.Div}

func (q *queue) integerBinary(k kernel.Binary) {
	fn, space := slices.Index(integerOperators, k.Fn), stridedOf(k.Shape, k.AStrides, k.BStrides)
	if fn < 0 {
		q.fail(fail.Type.Errorf("%v takes float32 or float64, not %v", k.Fn, k.Elem()))
	}
	var status kernel.Buffer
	if k.Fn == kernel.Div {
		status = q.reporting()
	}
	q.launch("numbers.binary", untyped, q.flat(space.size()), k.Dst, k.A, k.B, kindOf(k.Dst), space.size(), fn, status, space)
}

func (q *queue) integerOperator(k kernel.IntegerBinary) {
	var status kernel.Buffer
	if k.Fn.Divides() {
		status = q.reporting()
	}
	space := stridedOf(k.Shape, k.AStrides, k.BStrides)
	q.launch("numbers.operator_of_integers", untyped, q.flat(space.size()),
		k.Dst, k.A, k.B, kindOf(k.Dst), space.size(), k.Fn, status, space)
}

type reduction int

const (
	total reduction = iota
	largest
	smallest
)

// reduce shortens the axis by a fixed factor in each pass, so that many threads read neighbouring memory.
func (q *queue) reduce(k kernel.Max, fn reduction, divisor int) {
	const termsToAThread = 64
	for x, kind, length := k.X, kindOf(k.X), k.Len; ; {
		parts, dst, dstKind := ints.CeilDiv(length, termsToAThread), k.Dst, kindOf(k.Dst)
		if parts > 1 {
			dst, dstKind = q.scratch(tensor.Complex128, k.Dst.Len*parts), wideKind
		}
		q.launch("numbers.reduce", untyped, q.flat(dst.Len), dst, dstKind, x, kind, k.Outer, length, k.Inner, parts, fn, divisor)
		if parts == 1 {
			return
		}
		x, kind, length = dst, dstKind, parts
	}
}

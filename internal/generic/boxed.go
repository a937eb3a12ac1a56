package generic

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/generic/arith"
	"github.com/nn/nn/internal/kernel"
)

// box holds an element of a type that is known only at run time.
type box struct {
	value any
	made  bool // by the arithmetic. Kernels store nothing else, so this marks what they wrote.
}

// RegisterBoxed is Register for a type that is known only at run time. Each kernel runs on boxed
// copies of its arrays, and what it writes is then unboxed.
func RegisterBoxed(host *kernel.Backend, dt kernel.Dtype, a arith.Arithmetic[any]) {
	inner := &kernel.Backend{Name: host.Name, OnHost: true}
	Register(inner, boxedArithmetic(dt, a))
	host.Delegate(dt, inner, func(k kernel.Kernel, run func(kernel.Kernel) error) error {
		if c, ok := k.(kernel.Convert); ok && !dtype.IsReal(c.Src.Dtype) && !dtype.IsReal(c.Dst.Dtype) {
			return errNoConversion(c) // here it can still name the types
		}
		arguments := reflect.New(reflect.TypeOf(k)).Elem()
		arguments.Set(reflect.ValueOf(k))
		arrays := boxedArrays{}
		arrays.box(arguments, dt)
		err := run(arguments.Interface().(kernel.Kernel))
		if missing, ok := errors.AsType[*arith.MissingError](err); ok {
			missing.Type = dt.Type
		}
		arrays.unbox()
		return err
	})
}

type boxedArrays map[kernel.Buffer][]box

// box replaces each buffer of type dt among the fields of a kernel.
func (b boxedArrays) box(arguments reflect.Value, dt kernel.Dtype) {
	for _, field := range arguments.Fields() {
		buffer, ok := reflect.TypeAssert[kernel.Buffer](field)
		switch {
		case !ok && field.Kind() == reflect.Struct:
			b.box(field, dt)
		case ok && buffer.Dtype == dt:
			if b[buffer] == nil {
				boxes, elems := make([]box, buffer.Len), sliceOf(buffer)
				for i := range boxes {
					boxes[i].value = elems.Index(i).Interface()
				}
				b[buffer] = boxes
			}
			field.Set(reflect.ValueOf(kernel.HostBuffer(b[buffer])))
		}
	}
}

func (b boxedArrays) unbox() {
	for buffer, boxes := range b {
		elems := sliceOf(buffer)
		for i, x := range boxes {
			if x.made {
				elems.Index(i).Set(reflect.ValueOf(x.value))
			}
		}
	}
}

func boxedArithmetic(dt kernel.Dtype, a arith.Arithmetic[any]) arith.Arithmetic[box] {
	made := func(v any) box {
		if reflect.TypeOf(v) != dt.Type {
			panic(fmt.Errorf("a func of the arithmetic of %v returned a %T", dt.Type, v))
		}
		return box{v, true}
	}
	value := func(x box) any { return x.value }
	values := func(xs []box) []any {
		all := make([]any, len(xs))
		for i, x := range xs {
			all[i] = x.value
		}
		return all
	}
	boxed := arith.Arithmetic[box]{
		Zero:      func() box { return made(a.Zero()) },
		Add:       adapt2(a.Add, value, made),
		Mul:       adapt2(a.Mul, value, made),
		Sub:       adapt2(a.Sub, value, made),
		Div:       adapt2(a.Div, value, made),
		FromFloat: adapt1(a.FromFloat, same, made),
		FromInt:   adapt1(a.FromInt, same, made),
		ToFloat:   adapt1(a.ToFloat, value, same),
		Less:      adapt2(a.Less, value, same),
		Tanh:      adapt1(a.Tanh, value, made),
		Sigmoid:   adapt1(a.Sigmoid, value, made),
		Copy:      adapt1(a.Copy, value, made),
		IsNaN:     adapt1(a.IsNaN, value, same),
		Sum:       adapt1(a.Sum, values, made),
		Dot:       adapt2(a.Dot, values, made),
	}
	if a.One != nil {
		boxed.One = func() box { return made(a.One()) }
	}
	return boxed
}

func same[T any](x T) T { return x }

// adapt1 converts the operand and result of f. It keeps nil.
func adapt1[A, B, R, S any](f func(B) R, operand func(A) B, result func(R) S) func(A) S {
	if f == nil {
		return nil
	}
	return func(x A) S { return result(f(operand(x))) }
}

// adapt2 is adapt1 for two operands.
func adapt2[A, B, R, S any](f func(B, B) R, operand func(A) B, result func(R) S) func(A, A) S {
	if f == nil {
		return nil
	}
	return func(x, y A) S { return result(f(operand(x), operand(y))) }
}

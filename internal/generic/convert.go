package generic

import (
	"fmt"
	"math"
	"reflect"

	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/generic/arith"
	"github.com/nn/nn/internal/kernel"
)

// convert goes between T and one of Go's integer or float types.
func (g *kernels[T]) convert(k kernel.Convert) error {
	switch {
	case dtype.IsReal(k.Src.Dtype):
		return g.lift(kernel.Elems[T](k.Dst), k.Src)
	case !dtype.IsReal(k.Dst.Dtype):
		return errNoConversion(k)
	case g.ToFloat == nil:
		return arith.Missing[T](fmt.Sprintf("converting to %v", k.Dst.Dtype), "ToFloat")
	}
	floats := make([]float64, k.Src.Len)
	for i, x := range kernel.Elems[T](k.Src) {
		floats[i] = g.ToFloat(x)
	}
	store(k.Dst, floats)
	return nil
}

func (g *kernels[T]) lift(dst []T, src kernel.Buffer) error {
	numbers := sliceOf(src)
	for i := range dst {
		switch x := numbers.Index(i); {
		case g.FromInt != nil && (x.CanInt() || x.CanUint() && x.Uint() <= math.MaxInt64):
			dst[i] = g.FromInt(as[int64](x))
		case g.FromFloat != nil:
			dst[i] = g.FromFloat(as[float64](x))
		default:
			return arith.Missing[T](fmt.Sprintf("converting from %v", src.Dtype), "FromFloat")
		}
	}
	return nil
}

// store converts numbers into dst, whose type is in the table.
func store[N dtype.Reals](dst kernel.Buffer, numbers []N) {
	dtype.Convert(dst.Dtype, dst.Host, dtype.Of[N](), kernel.HostBuffer(numbers).Host, len(numbers))
}

func errNoConversion(k kernel.Convert) error {
	return fail.Type.Errorf("elements of type %v do not convert to %v", k.Src.Dtype.Type, k.Dst.Dtype.Type)
}

// as converts an integer or a float.
func as[N int64 | float64](x reflect.Value) N {
	switch {
	case x.CanInt():
		return N(x.Int())
	case x.CanUint():
		return N(x.Uint())
	}
	return N(x.Float())
}

func sliceOf(b kernel.Buffer) reflect.Value { return reflect.SliceAt(b.Dtype.Type, b.Host, b.Len) }

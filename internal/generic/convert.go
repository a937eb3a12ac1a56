package generic

import (
	"fmt"
	"math"
	"reflect"

	"github.com/nn/nn/internal/generic/arith"
	"github.com/nn/nn/internal/kernel"
)

// convert goes between T and one of Go's integer or float types.
func (g *kernels[T]) convert(k kernel.Convert) error {
	switch {
	case kernel.IsReal(k.Src.Dtype):
		return g.lift(kernel.Elems[T](k.Dst), k.Src)
	case !kernel.IsReal(k.Dst.Dtype):
		return errNoConversion(k)
	case g.ToFloat == nil:
		return arith.Missing[T](fmt.Sprintf("converting to %v", k.Dst.Dtype), "ToFloat")
	}
	floats := make([]float64, k.Src.Len)
	for i, x := range kernel.Elems[T](k.Src) {
		floats[i] = g.ToFloat(x)
	}
	return convertNumbers(kernel.Convert{Dst: k.Dst, Src: kernel.HostBuffer(floats)})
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

// convertNumbers goes between any two of Go's numeric types. A complex number gives its real part.
func convertNumbers(k kernel.Convert) error {
	for _, dt := range []kernel.Dtype{k.Dst.Dtype, k.Src.Dtype} {
		if !kernel.IsReal(dt) && !kernel.IsComplex(dt) {
			return errNoConversion(k)
		}
	}
	dst, src := sliceOf(k.Dst), sliceOf(k.Src)
	for i := range k.Dst.Len {
		switch to, x := dst.Index(i), src.Index(i); {
		case to.CanInt():
			to.SetInt(as[int64](x))
		case to.CanUint():
			to.SetUint(as[uint64](x))
		case to.CanFloat():
			to.SetFloat(as[float64](x))
		case x.CanComplex():
			to.SetComplex(x.Complex())
		default:
			to.SetComplex(complex(as[float64](x), 0))
		}
	}
	return nil
}

func errNoConversion(k kernel.Convert) error {
	return fmt.Errorf("elements of type %v do not convert to %v", k.Src.Dtype.Type, k.Dst.Dtype.Type)
}

// as converts any of Go's numbers.
func as[N int64 | uint64 | float64](x reflect.Value) N {
	switch {
	case x.CanInt():
		return N(x.Int())
	case x.CanUint():
		return N(x.Uint())
	case x.CanFloat():
		return N(x.Float())
	}
	return N(real(x.Complex()))
}

func sliceOf(b kernel.Buffer) reflect.Value { return reflect.SliceAt(b.Dtype.Type, b.Host, b.Len) }

// Package dtype is the table of built-in element types: what each is, how it converts, and what
// files and CUDA kernels call it. Any other type is one that a user defined in Go.
package dtype

import (
	"math"
	"reflect"
	"strings"

	"gorgonia.org/tensor"
)

// Kind is a family of element types. Kinds are bits, so that Signed|Unsigned is a set of them.
type Kind uint8

const (
	Bool Kind = 1 << iota
	Signed
	Unsigned
	Float   // float32 and float64
	Half    // 16-bit floats, which are only stored and converted
	Complex // complex64 and complex128

	Integer = Signed | Unsigned
	Real    = Integer | Float
	Ordered = Bool | Real
	Plain   = Ordered | Half | Complex
)

// Row describes one element type.
type Row struct {
	Type tensor.Dtype
	Kind Kind
	Size int    // in bytes
	Name string // as in Go; also the suffix of a CUDA kernel
	// Accumulator is the type in which sums are kept. A Half is read from a file as this type.
	Accumulator tensor.Dtype
	Index       bool // whether kernels take indices of this type as they are

	// The type's tag in each file format, or zero if the format lacks it.
	Safetensors string
	NPY         string // without the byte order
	IDX         byte

	convert converter
}

// table gives no tags to int, uint and uintptr, whose size depends on the processor.
// A type that Go lacks, such as a quantised int8, is a named Go type with a row here, as Float16 is.
var table = []Row{
	row[bool](Bool, tensor.Int64, fromReal[uint8], Row{Safetensors: "BOOL", NPY: "b1"}),
	row[int8](Signed, tensor.Int64, fromReal[int8], Row{Safetensors: "I8", NPY: "i1", IDX: 0x09}),
	row[int16](Signed, tensor.Int64, fromReal[int16], Row{Safetensors: "I16", NPY: "i2", IDX: 0x0b}),
	row[int32](Signed, tensor.Int64, fromReal[int32], Row{Safetensors: "I32", NPY: "i4", IDX: 0x0c, Index: true}),
	row[int64](Signed, tensor.Int64, fromReal[int64], Row{Safetensors: "I64", NPY: "i8", Index: true}),
	row[uint8](Unsigned, tensor.Uint64, fromReal[uint8], Row{Safetensors: "U8", NPY: "u1", IDX: 0x08, Index: true}),
	row[uint16](Unsigned, tensor.Uint64, fromReal[uint16], Row{Safetensors: "U16", NPY: "u2", Index: true}),
	row[uint32](Unsigned, tensor.Uint64, fromReal[uint32], Row{Safetensors: "U32", NPY: "u4", Index: true}),
	row[uint64](Unsigned, tensor.Uint64, fromReal[uint64], Row{Safetensors: "U64", NPY: "u8"}),
	row[Float16](Half, tensor.Float32, fromHalf[Float16], Row{Safetensors: "F16", NPY: "f2"}),
	row[BFloat16](Half, tensor.Float32, fromHalf[BFloat16], Row{Safetensors: "BF16"}),
	row[float32](Float, tensor.Float32, fromReal[float32], Row{Safetensors: "F32", NPY: "f4", IDX: 0x0d}),
	row[float64](Float, tensor.Float64, fromReal[float64], Row{Safetensors: "F64", NPY: "f8", IDX: 0x0e}),
	row[complex64](Complex, tensor.Complex64, fromComplex[complex64], Row{Safetensors: "C64", NPY: "c8"}),
	row[complex128](Complex, tensor.Complex128, fromComplex[complex128], Row{NPY: "c16"}),
	row[int](Signed, tensor.Int64, fromReal[int], Row{Index: true}),
	row[uint](Unsigned, tensor.Uint64, fromReal[uint], Row{}),
	row[uintptr](Unsigned, tensor.Uint64, fromReal[uintptr], Row{}),
}

func row[T any](kind Kind, accumulator tensor.Dtype, convert converter, r Row) Row {
	r.Type, r.Kind, r.Accumulator, r.convert = Of[T](), kind, accumulator, convert
	r.Size, r.Name = int(r.Type.Size()), strings.ToLower(r.Type.Name())
	return r
}

// byGoKind has the rows of each reflect.Kind, so that a look-up compares few types.
var byGoKind = func() (rows [reflect.UnsafePointer + 1][]*Row) {
	for i, r := range table {
		rows[r.Type.Kind()] = append(rows[r.Type.Kind()], &table[i])
	}
	return rows
}()

var noRow Row

// Of returns the Dtype of T.
func Of[T any]() tensor.Dtype { return tensor.Dtype{Type: reflect.TypeFor[T]()} }

// Info returns the row of dt, which must not be changed. It is all zeros for a user's type or the zero Dtype.
func Info(dt tensor.Dtype) *Row {
	if dt.Type != nil {
		for _, r := range byGoKind[dt.Kind()] {
			if r.Type == dt {
				return r
			}
		}
	}
	return &noRow
}

// All returns the types of some kinds.
func All(kinds Kind) []tensor.Dtype { return where(func(r *Row) bool { return r.Kind&kinds != 0 }) }

// Indices returns the types that IsIndex accepts.
func Indices() []tensor.Dtype { return where(func(r *Row) bool { return r.Index }) }

// FromSafetensors returns the type that has a tag such as "F32".
func FromSafetensors(tag string) (tensor.Dtype, bool) {
	return first(func(r *Row) bool { return tag != "" && r.Safetensors == tag })
}

// FromNPY returns the type that has a tag such as "f4".
func FromNPY(tag string) (tensor.Dtype, bool) {
	return first(func(r *Row) bool { return tag != "" && r.NPY == tag })
}

// FromIDX returns the type that has a tag such as 0x0d.
func FromIDX(tag byte) (tensor.Dtype, bool) {
	return first(func(r *Row) bool { return tag != 0 && r.IDX == tag })
}

func where(match func(*Row) bool) (types []tensor.Dtype) {
	for i := range table {
		if match(&table[i]) {
			types = append(types, table[i].Type)
		}
	}
	return types
}

func first(match func(*Row) bool) (tensor.Dtype, bool) {
	if types := where(match); len(types) > 0 {
		return types[0], true
	}
	return tensor.Dtype{}, false
}

// Is reports whether dt is of one of the kinds.
func Is(dt tensor.Dtype, kinds Kind) bool { return Info(dt).Kind&kinds != 0 }

// IsFloat reports whether dt is float32 or float64.
func IsFloat(dt tensor.Dtype) bool { return Is(dt, Float) }

// IsInteger reports whether dt is one of Go's own integer types.
func IsInteger(dt tensor.Dtype) bool { return Is(dt, Integer) }

// IsReal reports whether dt is one of Go's own integer or float types.
func IsReal(dt tensor.Dtype) bool { return Is(dt, Real) }

// IsComplex reports whether dt is one of Go's own complex types.
func IsComplex(dt tensor.Dtype) bool { return Is(dt, Complex) }

// IsPlain reports whether dt is in the table. Other types may hold pointers, so they live only in
// host memory allocated with their own type.
func IsPlain(dt tensor.Dtype) bool { return Is(dt, Plain) }

// IsIndex reports whether kernels take indices of type dt as they are.
func IsIndex(dt tensor.Dtype) bool { return Info(dt).Index }

// HasInteger reports whether x is a value of dt, an integer type.
func HasInteger(dt tensor.Dtype, x float64) bool {
	low, end := 0.0, math.Ldexp(1, dt.Bits())
	if Is(dt, Signed) {
		low, end = -end/2, end/2
	}
	return x == math.Trunc(x) && low <= x && x < end
}

// Overflows reports whether the finite x would become infinite in dt.
func Overflows(dt tensor.Dtype, x float64) bool {
	stored := float32(x)
	switch dt {
	case tensor.Float32, tensor.Complex64:
	case Of[Float16]():
		stored = ToFloat16(stored).Float32()
	case Of[BFloat16]():
		stored = ToBFloat16(stored).Float32()
	default:
		return false
	}
	return math.IsInf(float64(stored), 0) && !math.IsInf(x, 0)
}

// Holds reports whether every value of from, a bool or an integer type, is one of to, a real type.
func Holds(to, from tensor.Dtype) bool {
	t, f := Info(to), Info(from)
	switch {
	case f.Kind == Bool:
		return true
	case t.Kind == f.Kind:
		return f.Size <= t.Size
	}
	return t.Kind != Unsigned && f.Size < t.Size
}

// Precedes reports whether a comes before b in the table, where types of a fixed size are first.
func Precedes(a, b tensor.Dtype) bool {
	earlier, _ := first(func(r *Row) bool { return r.Type == a || r.Type == b })
	return earlier != b
}

package kernel

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/dtype"
)

// Min is Max for the smallest, of bools and integers. That of floats is -Max(-X).
type Min Max

// Mean is Max for the exact mean of integers, truncated towards zero. That of floats is a Sum.
type Mean Max

func (k Min) Elem() Dtype  { return k.Dst.Dtype }
func (k Mean) Elem() Dtype { return k.Dst.Dtype }

func (k Compare) Types() Types { return Types{k.Dst.Dtype, k.A.Dtype, k.B.Dtype} }
func (k Where) Types() Types   { return Types{k.Dst.Dtype, k.Condition.Dtype} }
func (k Sum) Types() Types     { return Types{k.Dst.Dtype, k.X.Dtype} }

// Beside floats of one type, every backend takes these combinations.

// CompareTypes is operands of Dst's type. A bool also comes from two types of 64 bits, neither of
// which holds all values of the other.
func CompareTypes(dst Dtype) []Types {
	all := []Types{{dst, dst, dst}}
	wide := []Dtype{tensor.Int64, tensor.Uint64, tensor.Float64}
	for _, a := range wide {
		for _, b := range wide {
			if dst == tensor.Bool && a != b {
				all = append(all, Types{dst, a, b})
			}
		}
	}
	return all
}

// WhereTypes is a condition of bools.
func WhereTypes(dst Dtype) []Types { return []Types{{dst, tensor.Bool}} }

// SumTypes is integers of Dst's type, which wrap, and bools, which their accumulator counts. Scale is 1.
func SumTypes(dst Dtype) []Types {
	if dst == dtype.Info(tensor.Bool).Accumulator {
		return []Types{{dst, dst}, {dst, tensor.Bool}}
	}
	return []Types{{dst, dst}}
}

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

// CompareTypes lists what every backend takes for a Dst of bools or integers: operands of its type and,
// for bools, any two of int64, uint64 and float64.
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

// WhereTypes is CompareTypes for a Where of any plain type but floats: a condition of bools.
func WhereTypes(dst Dtype) []Types { return []Types{{dst, tensor.Bool}} }

// SumTypes is CompareTypes for a Sum of integers, whose Scale is 1: terms of Dst's type, which wrap,
// and bools if it is their accumulator.
func SumTypes(dst Dtype) []Types {
	if dst == dtype.Info(tensor.Bool).Accumulator {
		return []Types{{dst, dst}, {dst, tensor.Bool}}
	}
	return []Types{{dst, dst}}
}

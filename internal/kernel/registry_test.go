package kernel

import (
	"errors"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/fail"
)

func TestOnlyReplaceOverwritesAKernel(t *testing.T) {
	failing := func(err error) *Backend {
		b := new(Backend)
		Implement(b, tensor.Int, func(Fill) error { return err })
		return b
	}
	first, second, k := errors.New("first"), errors.New("second"), Fill{Dst: HostBuffer([]int{0})}
	b := failing(first)
	if fail.Try(func() { Implement(b, tensor.Int, func(Fill) error { return second }) }) == nil {
		t.Error("a second implementation was accepted")
	}
	b.FillIn(failing(second))
	if err := Run(b, k); !errors.Is(err, first) {
		t.Errorf("after FillIn, %v ran", err)
	}
	b.Replace(failing(second))
	if err := Run(b, k); !errors.Is(err, second) {
		t.Errorf("after Replace, %v ran", err)
	}
}

func TestAMixedKernelDispatchesOnEveryOperand(t *testing.T) {
	b, total := new(Backend), HostBuffer([]int64{0})
	ImplementMixed(b, tensor.Int64, map[Types]func(Sum) error{{tensor.Int64, tensor.Bool}: func(Sum) error { return nil }})
	if err := Run(b, Sum{Dst: total, X: HostBuffer([]bool{true})}); err != nil {
		t.Error(err)
	}
	err := Run(b, Sum{Dst: total, X: HostBuffer([]int8{1})})
	if !errors.Is(err, fail.Type.Err) || !strings.Contains(err.Error(), "int64, int8") {
		t.Errorf("got %v for an operand of another type", err)
	}
}

func TestAnEmptyBufferIsNotAbsent(t *testing.T) {
	if HostBuffer([]int{}).IsZero() || HostBuffer([]int{1}).Slice(1, 1).IsZero() || !HostBuffer([]int(nil)).IsZero() {
		t.Error("only a nil slice should be absent")
	}
}

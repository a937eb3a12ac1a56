package onnx_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/testkit/optest"
)

func anyBytes[T int8 | uint8](seed uint64, n int) []T {
	r, values := rand.New(rand.NewPCG(seed, 1)), make([]T, n)
	for i := range values {
		values[i] = T(r.Uint32())
	}
	return values
}

// A live model computes these in floats, which are exact at such sizes.
func TestFrozenModelsMultiplyQuantisedOperandsAsIntegers(t *testing.T) {
	rows, image := optest.Of(anyBytes[uint8](1, 2*3*40), 2, 3, 40), optest.Of(anyBytes[int8](2, 2*6*5*7), 2, 6, 5, 7)
	scales := []float32{0x1p-7, 0x1p-8, 0x1p-6, 0x1p-7}
	stores := []any{"x", stored("u", uint8(131)), stored("s", int8(-9)), stored("half", float32(0.5)), stored("two", float32(2)),
		stored("scales", scales, 4), stored("zeros", []uint8{0, 128, 255, 77}, 4), stored("bias", []int32{500, -9000, 0, 7}, 4),
		stored("signed", anyBytes[int8](3, 40*4), 40, 4), stored("unsigned", anyBytes[uint8](4, 40*4), 40, 4),
		stored("across", anyBytes[int8](5, 4*40), 4, 40), stored("filters", anyBytes[uint8](6, 4*6*9), 4, 6, 3, 3),
		stored("grouped", anyBytes[int8](7, 4*3*9), 4, 3, 3, 3)}
	pads, floats := []int64{1, 2, 1, 0}, node("a", "DequantizeLinear", "x half u")
	for name, c := range map[string]struct {
		x     nn.Value
		nodes []any
	}{
		"MatMulInteger":           {rows, []any{node("y", "MatMulInteger", "x signed u")}},
		"zero points for columns": {rows, []any{node("y", "MatMulInteger", "x unsigned u zeros")}},
		"QLinearMatMul":           {rows, []any{node("y", "QLinearMatMul", "x half u unsigned scales zeros two u")}},
		"ConvInteger":             {image, []any{node("y", "ConvInteger", "x grouped s", "group", 2, "pads", pads)}},
		"QLinearConv":             {image, []any{node("y", "QLinearConv", "x half s filters scales zeros two s bias", "pads", pads)}},
		"dequantised MatMul":      {rows, []any{floats, node("b", "DequantizeLinear", "unsigned scales zeros"), node("y", "MatMul", "a b")}},
		"dequantised Gemm": {optest.Of(anyBytes[uint8](1, 80), 2, 40), []any{floats,
			node("b", "DequantizeLinear", "across scales", "axis", 0), node("y", "Gemm", "a b scales", "transB", 1)}},
		"dequantised Conv": {image, []any{node("a", "DequantizeLinear", "x half s"),
			node("b", "DequantizeLinear", "filters scales zeros", "axis", 0), node("y", "Conv", "a b scales", "pads", pads)}},
	} {
		for _, d := range optest.Devices() {
			model := fail.Must(nn.NewNetworkModel(networkOf(graphOf("y", slices.Concat(stores, c.nodes)...)), nn.On(d)))
			frozen := fail.Must(model.Freeze())
			optest.Close(t, name, fail.Must(frozen.Predict(c.x)), fail.Must(model.Predict(c.x)), 0)
			m := (*engine.Model)(frozen)
			ops := m.Compile(new(engine.Tracer), engine.Evaluation, m.Arrays([]nn.Value{c.x}), m.Forward()).Plan.Ops()
			if !slices.ContainsFunc(ops, func(op string) bool { return strings.HasPrefix(op, "int8") }) {
				t.Errorf("%s runs %q", name, ops)
			}
		}
	}
}

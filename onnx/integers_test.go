package onnx_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/onnxpb"
	"github.com/nn/nn/internal/testkit/optest"
)

func anyBytes[T int8 | uint8](seed uint64, n int) []T {
	r, values := rand.New(rand.NewPCG(seed, 1)), make([]T, n)
	for i := range values {
		values[i] = T(r.Uint32())
	}
	return values
}

func plannedOps(frozen *nn.Frozen, x nn.Value) []string {
	m := (*engine.Model)(frozen)
	return m.Compile(new(engine.Tracer), engine.Evaluation, m.Arrays([]nn.Value{x}), m.Forward()).Plan.Ops()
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
		"by range": {optest.Random32(1, 2, 3, 40), []any{node("q unused z", "DynamicQuantizeLinear", "x"),
			node("y", "MatMulInteger", "q signed z")}},
		"dequantised Conv": {image, []any{node("a", "DequantizeLinear", "x half s"),
			node("b", "DequantizeLinear", "filters scales zeros", "axis", 0), node("y", "Conv", "a b scales", "pads", pads)}},
	} {
		for _, d := range optest.Devices() {
			model := fail.Must(nn.NewNetworkModel(networkOf(graphOf("y", slices.Concat(stores, c.nodes)...)), nn.On(d)))
			frozen := fail.Must(model.Freeze())
			optest.Close(t, name, fail.Must(frozen.Predict(c.x)), fail.Must(model.Predict(c.x)), 0)
			if ops := plannedOps(frozen, c.x); !slices.ContainsFunc(ops, func(op string) bool { return strings.HasPrefix(op, "int8") }) {
				t.Errorf("%s runs %q", name, ops)
			}
		}
	}
}

func TestIntegerSumsAreExactPastFloat32(t *testing.T) {
	const terms = 2001
	x := optest.Of(slices.Repeat([]uint8{255}, terms), 1, terms)
	g := graphOf("y", "x", stored("w", slices.Repeat([]int8{127}, terms), terms, 1), node("y", "MatMulInteger", "x w"))
	frozen := fail.Must(fail.Must(nn.NewNetworkModel(networkOf(g))).Freeze())
	optest.Close(t, "the sum", fail.Must(frozen.Predict(x)), optest.Of([]int32{255 * 127 * terms}, 1, 1), 0)
}

func microsoft(results, op, operands string, attributes ...any) *onnxpb.Node {
	n := node(results, op, operands, attributes...)
	n.Domain = "com.microsoft"
	return n
}

// Scales that are powers of two make many ties, and leave floats exact.
func TestQuantisedConvolutionsStayInBytes(t *testing.T) {
	x, pads := optest.Random32(1, 2, 3, 9, 8), []int64{1, 1, 1, 1}
	rounded := func(name, scale string) []any {
		return []any{node(name+"q", "QuantizeLinear", name+" "+scale+" z"), node(name+"d", "DequantizeLinear", name+"q "+scale+" z")}
	}
	pool := func(y, x string) any { return node(y, "MaxPool", x, "kernel_shape", []int64{2, 2}) }
	forms := map[string][]any{
		"QDQ": slices.Concat(rounded("x", "fine"), []any{node("w1d", "DequantizeLinear", "w1 ws", "axis", 0),
			node("bd", "DequantizeLinear", "b fine"), node("a", "Conv", "xd w1d bd", "pads", pads), node("r", "Relu", "a")},
			rounded("r", "coarse"), []any{pool("p", "rd")}, rounded("p", "coarse"),
			[]any{node("w2d", "DequantizeLinear", "w2 ws", "axis", 0), node("c", "Conv", "pd w2d", "pads", pads, "group", 4)},
			rounded("c", "fine"), []any{node("s", "Add", "cd pd")}, rounded("s", "coarse"), []any{node("y", "Identity", "sd")}),
		"operators": {node("q", "QuantizeLinear", "x fine z"), node("a", "QLinearConv", "q fine z w1 ws wz coarse z b", "pads", pads),
			pool("p", "a"), node("c", "QLinearConv", "p coarse z w2 ws wz fine z", "pads", pads, "group", 4),
			microsoft("s", "QLinearAdd", "c fine z p coarse z coarse z"), node("y", "DequantizeLinear", "s coarse z")},
	}
	for name, nodes := range forms {
		for i, zero := range []any{uint8(120), int8(-128), uint8(131), int8(-9)} {
			stores := []any{"x", stored("z", zero), stored("fine", float32(0x1p-5)), stored("coarse", float32(0x1p-4)),
				stored("ws", []float32{0x1p-7, 0x1p-8, 0x1p-7, 0x1p-9}, 4), stored("wz", int8(0)), stored("b", []int32{50, -90, 0, 7}, 4),
				stored("w1", anyBytes[int8](1, 4*3*9), 4, 3, 3, 3), stored("w2", anyBytes[int8](2, 4*9), 4, 1, 3, 3)}
			for _, d := range optest.Devices() {
				model := fail.Must(nn.NewNetworkModel(networkOf(graphOf("y", slices.Concat(stores, nodes)...)), nn.On(d)))
				frozen := fail.Must(model.Freeze())
				optest.Close(t, fmt.Sprint(name, " with zero ", zero), fail.Must(frozen.Predict(x)), fail.Must(model.Predict(x)), 0)
				ops := strings.Join(plannedOps(frozen, x), ";")
				if evenZero := i < 2; strings.Count(ops, "int8 conv") != 2 || evenZero && strings.Count(ops, "permute") != 2 {
					t.Errorf("%s with zero %v runs %s", name, zero, ops)
				}
			}
		}
	}
}

func TestQLinearOpsEqualTheirStandardOpsBetweenRoundings(t *testing.T) {
	x := optest.Of(anyBytes[uint8](1, 24), 2, 3, 4)
	stores := []any{"x", stored("s", float32(0x1p-5)), stored("z", uint8(131)), stored("t", float32(0x1p-4)), stored("u", uint8(100)),
		stored("b", anyBytes[uint8](2, 24), 2, 3, 4), stored("mask", []bool{true, false, false, true}, 4),
		stored("shape", []int64{6, 4}, 2), stored("w", anyBytes[int8](3, 20), 5, 4), stored("c", []int32{512, 0, -512, 1024, 0}, 5),
		stored("cs", float32(0x1p-10)), node("rows", "Reshape", "x shape"), node("rowsd", "DequantizeLinear", "rows s z"),
		node("xd", "DequantizeLinear", "x s z"), node("bd", "DequantizeLinear", "b t"),
		node("wd", "DequantizeLinear", "w s"), node("cd", "DequantizeLinear", "c cs")}
	for _, c := range []struct {
		op, standard, operands, floats string
		attributes                     []any
	}{
		{"QLinearAdd", "Add", "x s z b t _ t u", "xd bd", nil},
		{"QLinearMul", "Mul", "x s z b t _ t u", "xd bd", nil},
		{"QLinearSigmoid", "Sigmoid", "x s z t u", "xd", nil},
		{"QLinearLeakyRelu", "LeakyRelu", "x s z t u", "xd", []any{"alpha", 0.25}},
		{"QLinearSoftmax", "Softmax", "x s z t u", "xd", []any{"axis", 1, "opset", 13}},
		{"QLinearAveragePool", "AveragePool", "x s z t u", "xd", []any{"kernel_shape", []int64{2}}},
		{"QLinearGlobalAveragePool", "GlobalAveragePool", "x s z t u", "xd", nil},
		{"QLinearConcat", "Concat", "t u x s z b t _", "xd bd", []any{"axis", 1}},
		{"QLinearWhere", "Where", "mask x s z b t _ t u", "mask xd bd", nil},
		{"QGemm", "Gemm", "rows s z w s _ c t u", "rowsd wd cd", []any{"transB", 1}},
	} {
		modelOf := func(nodes ...any) *nn.Model {
			return fail.Must(nn.NewNetworkModel(networkOf(graphOf("y", slices.Concat(stores, nodes)...))))
		}
		want := fail.Must(modelOf(node("f", c.standard, c.floats, c.attributes...), node("y", "QuantizeLinear", "f t u")).Predict(x))
		model := modelOf(microsoft("y", c.op, c.operands, c.attributes...))
		optest.Close(t, c.op, fail.Must(model.Predict(x)), want, 0)
		optest.Close(t, c.op+", frozen", fail.Must(fail.Must(model.Freeze()).Predict(x)), want, 0)
	}
	last := microsoft("y", "QLinearGlobalAveragePool", "x s z t u", "channels_last", 1)
	wantError(t, runFile(fileOf(graphOf("y", append(stores, last)...)), x), "channels_last")
}

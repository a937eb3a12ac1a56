package op_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/op"
)

func evaluate(formula func(in []op.Expr) op.Expr, inputs ...nn.Value) (nn.Value, error) {
	model := optest.Must(nn.NewNetworkModel(optest.Func(func(nodes []*nn.Node) ([]*nn.Node, error) {
		var in []op.Expr
		for _, n := range nodes {
			in = append(in, op.Of(n))
		}
		y, err := formula(in).Node()
		return []*nn.Node{y}, err
	})))
	out, err := model.Run(nil, inputs...)
	if err != nil {
		return nil, err
	}
	return out[0], nil
}

func ExampleExpr() {
	mean, _ := nn.Tensor([]float64{1, 0})
	logVariance, _ := nn.Tensor([]float64{0, 0})
	kl, _ := evaluate(func(in []op.Expr) op.Expr {
		mu, v := in[0], in[1]
		return mu.Square().Add(v.Exp()).Sub(v).Sub(1).Sum().Div(2)
	}, mean, logVariance)
	fmt.Println(nn.Float64s(kl))
	// Output: [0.5] <nil>
}

func TestFormulasTakeNumbersNodesAndExpressions(t *testing.T) {
	x := optest.Of([]float64{-1, 2}, 1, 2)
	for name, c := range map[string]struct {
		formula func(x op.Expr) op.Expr
		want    []float64
	}{
		"numbers":           {func(x op.Expr) op.Expr { return x.Mul(float32(0.5)).Add(uint8(1)).Sub(-2) }, []float64{2.5, 4}},
		"a node":            {func(x op.Expr) op.Expr { return x.Mul(nn.Must(x.Node())) }, []float64{1, 4}},
		"an absent operand": {func(x op.Expr) op.Expr { return x.Linear(x.Permute(1, 0), nil) }, []float64{5}},
		"a choice":          {func(x op.Expr) op.Expr { return x.Greater(0).Convert(tensor.Bool).Where(0.5, x) }, []float64{-1, 0.5}},
		"an einsum":         {func(x op.Expr) op.Expr { return x.Einsum("bi,bi->b", x.Neg()) }, []float64{-5}},
		"a join":            {func(x op.Expr) op.Expr { return x.Concat(1, x.Neg()).Stack(0) }, []float64{-1, 2, 1, -2}},
	} {
		got := optest.Floats(optest.Must(evaluate(func(in []op.Expr) op.Expr { return c.formula(in[0]) }, x)))
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
	large := optest.Must(evaluate(func(in []op.Expr) op.Expr { return in[0].Add(math.MaxInt64 - 2) }, optest.Of([]int64{1}, 1)))
	if got := optest.Must(nn.Ints(large)); got[0] != math.MaxInt64-1 {
		t.Errorf("a large whole number gives %v", got)
	}
}

func TestAFormulaKeepsItsFirstError(t *testing.T) {
	own := errors.New("the layer failed")
	for text, c := range map[string]struct {
		formula func(x op.Expr) op.Expr
		kind    error
	}{
		"reshape":                {func(x op.Expr) op.Expr { return x.Reshape(5).Sum(9) }, nn.ErrShape},
		"expr_test.go":           {func(x op.Expr) op.Expr { return x.Add(x.Sum(9)).Exp() }, nn.ErrShape},
		"a string":               {func(x op.Expr) op.Expr { return x.Add("1") }, nn.ErrType},
		"256 is not a value":     {func(x op.Expr) op.Expr { return x.Add(256) }, nn.ErrType},
		"-1 is not a value":      {func(x op.Expr) op.Expr { return x.Add(-1) }, nn.ErrType},
		"0.5 is not a value":     {func(x op.Expr) op.Expr { return x.Convert(tensor.Bool).Where(0.5, 0) }, nn.ErrType},
		"1e+300 is not a value":  {func(x op.Expr) op.Expr { return x.Convert(tensor.Float32).Add(1e300) }, nn.ErrType},
		"the layer failed":       {func(x op.Expr) op.Expr { return x.Where(1, op.From(nil, own)).Sum() }, own},
		"expression has no node": {func(x op.Expr) op.Expr { return x.Linear(x, op.Expr{}) }, nil},
	} {
		_, err := evaluate(func(in []op.Expr) op.Expr { return c.formula(in[0]) }, optest.Of([]uint8{1, 2}, 2))
		if optest.WantError(t, err, text); c.kind != nil && !errors.Is(err, c.kind) {
			t.Errorf("%v is not %v", err, c.kind)
		}
	}
}

func TestStdOfValuesWhoseSquaresDoNotFit(t *testing.T) {
	for _, size := range []float32{1e25, 1e-25} {
		got := optest.Must(evaluate(func(in []op.Expr) op.Expr { return in[0].Std() }, optest.Of([]float32{-size, 0, size}, 3)))
		if std := optest.Must(nn.Float32s(got))[0]; std != size {
			t.Errorf("got %v, want %v", std, size)
		}
	}
}

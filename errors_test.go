package nn_test

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"gorgonia.org/gorgonia"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/op"
)

// nextLine returns the place of the line after its call, as errors give it.
func nextLine() string {
	_, _, line, _ := runtime.Caller(1)
	return fmt.Sprintf("(at errors_test.go:%d)", line+1)
}

// custom is a layer made of a function.
type custom struct {
	Listed  nn.Layer
	ByName  map[string]nn.Layer
	Plain   struct{ Inner nn.Layer }
	hidden  nn.Layer
	forward func(s *nn.Scope, x *nn.Node) (*nn.Node, error)
}

func (c *custom) Params() []nn.NamedParam                           { return nn.ParamsOf(c) }
func (c *custom) Forward(s *nn.Scope, x *nn.Node) (*nn.Node, error) { return c.forward(s, x) }

func TestErrorsNameTheUsersLine(t *testing.T) {
	var place string
	dense := layers.NewDense(5, 2)
	for name, c := range map[string]struct {
		kind    error
		forward func(s *nn.Scope, x *nn.Node) (*nn.Node, error)
	}{
		"an op": {nn.ErrShape, func(_ *nn.Scope, x *nn.Node) (*nn.Node, error) {
			place = nextLine()
			return op.Add(x, must(op.Sum(x, 1)))
		}},
		"an applied layer": {nn.ErrShape, func(s *nn.Scope, x *nn.Node) (*nn.Node, error) {
			place = nextLine()
			return s.Apply("dense", dense, x)
		}},
		"a layer under Must": {nn.ErrShape, func(s *nn.Scope, x *nn.Node) (*nn.Node, error) {
			place = nextLine()
			return must(dense.Forward(s, x)), nil
		}},
		"an index at run time": {nn.ErrIndex, func(s *nn.Scope, x *nn.Node) (*nn.Node, error) {
			index := must(op.Constant(s.Graph(), optest.Of([]int{9, 0, 0}, 3, 1)))
			place = nextLine()
			return op.Gather(x, 1, index)
		}},
		"an op under Gorgonia's Must": {nn.ErrShape, func(_ *nn.Scope, x *nn.Node) (*nn.Node, error) {
			place = nextLine()
			return gorgonia.Must(op.Sum(x, 2)), nil
		}},
		"integers divided by zero": {nil, func(s *nn.Scope, _ *nn.Node) (*nn.Node, error) {
			zero := must(op.Constant(s.Graph(), optest.Of([]int{0}, 1)))
			place = nextLine()
			return op.Div(zero, zero)
		}},
		"a negative unsigned constant": {nn.ErrType, func(s *nn.Scope, _ *nn.Node) (*nn.Node, error) {
			pixels := must(op.Constant(s.Graph(), optest.Of([]uint8{7}, 1)))
			place = nextLine()
			return op.Scalar(pixels, -1)
		}},
		"a runtime panic": {nil, func(_ *nn.Scope, x *nn.Node) (*nn.Node, error) {
			place = nextLine()
			return op.Reshape(x, x.Shape()[x.Dims()])
		}},
		"a panic in the standard library": {nil, func(_ *nn.Scope, x *nn.Node) (*nn.Node, error) {
			place = nextLine()
			return x, errors.New(strings.Repeat("x", -x.Dims()))
		}},
	} {
		_, err := newModel(nn.Chain(layers.ReLU(), &custom{Listed: dense, forward: c.forward})).Predict(optest.Random32(1, 3, 4))
		text := fmt.Sprint(err)
		placed := strings.HasPrefix(text, "layer 1 (custom)") && strings.HasSuffix(text, place) && strings.Count(text, "(at ") == 1
		if !placed || c.kind != nil && !errors.Is(err, c.kind) {
			t.Errorf("%s: got %q, want the layer, only the place %s and the kind %v", name, text, place, c.kind)
		}
	}
	if _, err := newModel(nn.Chain(dense)).Predict(optest.Random32(1, 3, 4)); !errors.Is(err, nn.ErrShape) || strings.Contains(err.Error(), "(at ") {
		t.Errorf("got %q for a built-in layer in a chain, want a shape error with no line", err)
	}
}

func TestAnUnlistedParameterNamesItsCause(t *testing.T) {
	for cause, place := range map[string]func(c *custom, l nn.Layer){
		"the map ByName":              func(c *custom, l nn.Layer) { c.ByName = map[string]nn.Layer{"a": l} },
		"the unexported field hidden": func(c *custom, l nn.Layer) { c.hidden = l },
		"Plain, a struct without":     func(c *custom, l nn.Layer) { c.Plain.Inner = l },
		"belongs to another model":    func(_ *custom, l nn.Layer) { newModel(l) },
		"not inside Forward":          func(*custom, nn.Layer) {},
	} {
		dense := layers.NewDense(4, 2)
		c := &custom{forward: dense.Forward}
		place(c, dense)
		_, err := newModel(c).Predict(optest.Random32(1, 3, 4))
		optest.WantError(t, err, "not listed by Params", cause)
	}
}

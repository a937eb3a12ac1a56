package stress

import (
	"context"
	"flag"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/data"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/onehot"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

var seeds = flag.Int("seeds", 2, "how many seeds TestMisuse tries")

// TestMisuse calls the whole API with nil, zero, empty, huge and sound arguments, and with the
// results of earlier calls. No call may panic, or return an error that is a recovered panic.
func TestMisuse(t *testing.T) {
	t.Chdir(t.TempDir())
	faults := map[string]string{}
	for seed := range *seeds {
		c := &caller{random: rand.New(rand.NewPCG(uint64(seed), 0)), faults: faults, made: map[reflect.Type][]reflect.Value{}}
		c.start()
		for range 6 {
			for _, f := range functions {
				c.call(nameOf(f), reflect.ValueOf(f))
			}
			for _, kind := range slices.Clone(c.kinds) {
				c.callMethods(c.pick(c.made[kind]))
			}
		}
	}
	for name, fault := range faults {
		t.Errorf("%s: %s", name, fault)
	}
}

func nameOf(f any) string { return runtime.FuncForPC(reflect.ValueOf(f).Pointer()).Name() }

// caller makes calls, and keeps their results as arguments for later ones.
type caller struct {
	random *rand.Rand
	faults map[string]string
	kinds  []reflect.Type
	made   map[reflect.Type][]reflect.Value
}

// inputs suit one layer or another whose sizes are all 2.
var inputs = []nn.Value{
	optest.Random32(1, 2, 2), optest.Random32(2, 2, 2, 2), optest.Random32(3, 2, 2, 2, 2), optest.Of([]int{0, 1, 1, 0}, 2, 2),
}

func (c *caller) start() {
	g := gorgonia.NewGraph()
	model := optest.Must(nn.NewModel(layers.NewDense(2, 2)))
	loader := optest.Must(data.NewLoader(inputs[0], inputs[0]))
	values := append([]nn.Value{optest.Random(1, 2), optest.Of([]int{1, 0}, 2), optest.Of([]float32{1}), optest.Of([]bool{true}, 1)}, inputs...)
	for _, v := range values {
		c.keep(v, gorgonia.NewTensor(g, v.Dtype(), len(v.Shape()), gorgonia.WithShape(v.Shape()...), gorgonia.WithName(fmt.Sprint(v.Dtype(), v.Shape()))))
	}
	c.keep(g, model, loader, train.New(model, loss.MSE(), solver.NewSGD(0.1)), io.Discard,
		emptyBatch(2), new(tensor.Dense), tensor.Float32, tensor.Float64, tensor.Uint8, tensor.String, []int{0, 1}, []string{"a", "b"},
		optest.Must(onehot.FromIndices([]int{0, 1}, 2)), optest.Must(data.ReadCSV(strings.NewReader("a,b\n1,x\n"))),
		nn.Func(func(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) { return s.Forward(in...) }))
	for _, literal := range literals {
		zero := reflect.New(reflect.TypeOf(literal))
		c.callMethods(zero)
		c.keep(zero.Interface())
	}
	for _, result := range afterErrors {
		c.callMethods(reflect.ValueOf(result))
	}
}

func emptyBatch(sample ...int) *tensor.Dense {
	return tensor.New(tensor.WithShape(append([]int{0}, sample...)...), tensor.Of(tensor.Float32))
}

func (c *caller) keep(values ...any) {
	for _, v := range values {
		kind := reflect.TypeOf(v)
		if c.made[kind] == nil {
			c.kinds = append(c.kinds, kind)
		}
		c.made[kind] = append(c.made[kind], reflect.ValueOf(v))
		c.run(v)
	}
}

// run puts a layer in a model, and trains it on each input.
func (c *caller) run(v any) {
	name := fmt.Sprintf("a model of %T", v)
	var model *nn.Model
	var err error
	if l, ok := v.(nn.Layer); ok {
		model, err = nn.NewModel(l)
	} else if n, ok := v.(nn.Network); ok {
		model, err = nn.NewNetworkModel(n)
	}
	if c.note(name, err); model == nil {
		return
	}
	for _, x := range inputs {
		out, err := model.Run(nil, x)
		if c.note(name, err); err == nil {
			_, err = train.New(model, loss.MSE(), solver.NewSGD(0.1)).Step(x, out[0])
			c.note(name, err)
		}
	}
}

func (c *caller) note(name string, err error) {
	if err != nil && strings.Contains(err.Error(), "panic") {
		c.faults[name] = err.Error()
	}
}

func (c *caller) pick(values []reflect.Value) reflect.Value {
	return values[c.random.IntN(len(values))]
}

func oneOf[T any](c *caller, values ...T) T { return values[c.random.IntN(len(values))] }

func (c *caller) argument(t reflect.Type) reflect.Value {
	v := reflect.New(t).Elem()
	var fitting []reflect.Type
	for _, kind := range c.kinds {
		if kind.AssignableTo(t) {
			fitting = append(fitting, kind)
		}
	}
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[context.Context](): // a fit may have been asked for 2⁴⁰ epochs
		ctx, cancel := context.WithCancel(context.Background())
		time.AfterFunc(20*time.Millisecond, cancel)
		v.Set(reflect.ValueOf(ctx))
	case c.random.IntN(8) == 0: // the zero value
	case v.CanInt():
		v.SetInt(oneOf[int64](c, -1, 1, 1, 2, 2, 2, 2, 2, 3, 1<<40, math.MaxInt64, math.MinInt64))
	case v.CanFloat():
		v.SetFloat(oneOf(c, -1, 0.5, 0.5, 0.5, 2, math.NaN(), math.Inf(1)))
	case kind == reflect.Bool:
		v.SetBool(true)
	case kind == reflect.String:
		v.SetString(oneOf(c, "a", "b"))
	case kind == reflect.Slice:
		for range oneOf(c, 1, 1, 2) {
			v = reflect.Append(v, c.argument(t.Elem()))
		}
	case len(fitting) > 0:
		v.Set(c.pick(c.made[oneOf(c, fitting...)]))
	case kind == reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				value.Set(c.argument(field.Type))
			}
		}
	}
	return v
}

func ours(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return strings.HasPrefix(t.PkgPath(), "github.com/nn/nn")
}

func (c *caller) callMethods(receiver reflect.Value) {
	if !ours(receiver.Type()) {
		return
	}
	isNil := receiver.Kind() == reflect.Pointer && receiver.IsNil()
	for method, f := range receiver.Methods() {
		outs := method.Type.NumOut()
		fails := outs > 0 && method.Type.Out(outs-1) == reflect.TypeFor[error]()
		forOthers := method.Name == "Format" || method.Name == "MarshalJSON" || strings.HasPrefix(method.Name, "Set") && outs == 0
		if !forOthers && (fails || !isNil) {
			c.call(fmt.Sprintf("%v.%s", receiver.Type(), method.Name), f)
		}
	}
}

func (c *caller) call(name string, f reflect.Value) {
	var args []reflect.Value
	for t := range f.Type().Ins() {
		args = append(args, c.argument(t))
	}
	defer func() {
		if r := recover(); r != nil {
			c.faults[name] = fmt.Sprintf("with %s it panics: %v", describe(args), r)
		}
	}()
	call := f.Call
	if f.Type().IsVariadic() {
		call = f.CallSlice
	}
	results := call(args)
	for _, result := range results {
		if err, failed := result.Interface().(error); failed {
			c.note(name, fmt.Errorf("with %s: %w", describe(args), err))
			return
		}
	}
	for _, result := range results {
		if !result.IsZero() && (ours(result.Type()) || result.Type() == reflect.TypeFor[*nn.Node]()) {
			c.keep(result.Interface())
		}
	}
}

func describe(args []reflect.Value) (text string) {
	for _, arg := range args {
		text += fmt.Sprintf("(%.60s)", fmt.Sprint(arg))
	}
	return strings.ReplaceAll(text, "\n", " ")
}

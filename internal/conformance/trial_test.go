package conformance

import (
	"errors"
	"fmt"
	"regexp"
	"runtime/debug"
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/onehot"
)

// form runs a case through one spelling of its op, such as the layer or the raw op. It reads
// the attributes first, hands the API's errors to must or ok, and reports every result.
type form func(c *trial)

// trial is one case, run one way.
type trial struct {
	*reference
	way optest.Way

	given              []givenInput
	attrsRead          bool
	outputs, gradients map[string]nn.Value
	fault              error // in the case or the form, so never the refusal that a case wants
}

// givenInput reads back what the API was given under a name.
type givenInput struct {
	name string
	read func() nn.Value
}

type refusal struct{ error }

// ok ends the trial if the API returned an error.
func ok(err error) {
	if err != nil {
		panic(refusal{err})
	}
}

// must is ok for a call with a result.
func must[V any](v V, err error) V {
	ok(err)
	return v
}

// failf ends the trial with a failure, even if the case wants an error.
func (c *trial) failf(format string, args ...any) {
	c.fault = fmt.Errorf(format, args...)
	ok(c.fault)
}

// attrs fills in a struct that holds the defaults. An attribute without a field fails.
func (c *trial) attrs(into any) {
	c.attrsRead = true
	if c.Attrs == nil {
		return
	}
	if err := strictDecoder(c.Attrs).Decode(into); err != nil {
		c.failf("attributes: %v", err)
	}
}

// choose returns the meaning of an attribute's value, and fails if it has none.
func choose[V any](c *trial, value string, meanings map[string]V) V {
	v, known := meanings[value]
	if !known {
		c.failf("unknown attribute value %q", value)
	}
	return v
}

func (c *trial) has(input string) bool { return c.Inputs[input].Dtype != "" }

func (c *trial) values(input string) values {
	if !c.has(input) {
		c.failf("the case has no input %q", input)
	}
	return c.Inputs[input]
}

func (c *trial) shape(input string) []int { return slices.Clone(c.values(input).Shape) }

// input returns a tensor of int64, or of the way's float type.
func (c *trial) input(name string) *tensor.Dense {
	t := c.values(name).dense(c.way.Dtype)
	c.given = append(c.given, givenInput{name, func() nn.Value { return t }})
	return t
}

// oneHot returns an int input as a one-hot array, and a float input as it is.
func (c *trial) oneHot(name string, classes int) nn.Value {
	t := c.input(name)
	if t.Dtype() != tensor.Int64 {
		return t
	}
	hot := must(onehot.FromIndices(t, classes))
	c.given = append(c.given, givenInput{name, func() nn.Value { return optest.Of(optest.Floats(hot), t.Shape()...) }})
	return hot
}

// arg is an input of a network. Its gradient is reported under its name.
type arg struct {
	name  string
	value nn.Value
}

// args returns the named inputs as tensors.
func (c *trial) args(names ...string) []arg {
	var args []arg
	for _, name := range names {
		args = append(args, arg{name, c.input(name)})
	}
	return args
}

// model makes a model of net, and sets each parameter to the input of its name.
func (c *trial) model(net nn.Network) *nn.Model {
	model := must(nn.NewNetworkModel(net, c.way.Options()...))
	for _, p := range model.Params() {
		if p.Name == "num_batches_tracked" { // no case has it
			continue
		}
		ok(p.Param.Set(c.input(p.Name)))
		c.given = append(c.given, givenInput{p.Name, func() nn.Value {
			if c.outputs[p.Name] != nil { // the case says what it becomes
				return nil
			}
			return optest.Must(p.Param.Value())
		}})
	}
	return model
}

// runOp is run for an op with the one output "y".
func (c *trial) runOp(f func(in []*nn.Node) (*nn.Node, error), args ...arg) {
	c.run(optest.Func(func(in []*nn.Node) ([]*nn.Node, error) { return optest.One(f(in)) }), nn.Evaluation, args, "y")
}

// runLayer is run for a layer with the input "x" and the output "y".
func (c *trial) runLayer(l nn.Layer, x nn.Value) {
	c.run(optest.Layer{Layer: l}, nn.Evaluation, []arg{{"x", x}}, "y")
}

// run runs a model of net, and reports its outputs, under the given names, and all gradients.
func (c *trial) run(net nn.Network, mode nn.Mode, args []arg, outputs ...string) *nn.Model {
	var inputs []nn.Value
	for _, a := range args {
		inputs = append(inputs, a.value)
	}
	seeds := make([]nn.Value, len(outputs))
	for i, name := range outputs {
		if seed, given := c.OutputGrads[name]; given {
			seeds[i] = seed.dense(c.way.Dtype)
		}
	}
	model := c.model(net)
	result := must(c.way.Run(model, net, mode, inputs, seeds))
	if len(result.Outputs) != len(outputs) {
		c.failf("got %d outputs, want %q", len(result.Outputs), outputs)
	}
	for i, name := range outputs {
		c.outputs[name] = result.Outputs[i]
	}
	for i, grad := range result.InputGrads {
		if grad != nil {
			c.gradients[args[i].name] = grad
		}
	}
	for name, grad := range result.ParamGrads {
		c.gradients[name] = grad
	}
	return model
}

// attempt returns the error that ended f.
func (c *trial) attempt(f form) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case refusal:
			err = r.error
		default:
			c.fault = fmt.Errorf("panic: %v\n%s", r, debug.Stack())
		}
	}()
	f(c)
	return nil
}

// accidental matches errors that refuse nothing: a recovered panic, or a kernel that a device lacks.
var accidental = regexp.MustCompile(`panic|cannot run \w+ on elements`)

// check returns why the case does not pass.
func check(r *reference, way optest.Way, f form) error {
	c := &trial{reference: r, way: way, outputs: map[string]nn.Value{}, gradients: map[string]nn.Value{}}
	err := c.attempt(f)
	if !c.attrsRead && c.Attrs != nil {
		c.fault = errors.Join(c.fault, strictDecoder(c.Attrs).Decode(new(struct{})))
	}
	switch {
	case c.fault != nil:
		return c.fault
	case err == nil && c.Error != "":
		return fmt.Errorf("got no error, want one: %s", c.Error)
	case err != nil && (c.Error == "" || accidental.MatchString(err.Error())):
		return err
	case err != nil:
		return c.changedInputs()
	}
	return errors.Join(c.unreadInputs(), c.changedInputs(),
		c.compare("output", c.outputs, c.Outputs), c.compare("gradient of", c.gradients, c.InputGrads))
}

func (c *trial) unreadInputs() error {
	for name := range c.Inputs {
		if !slices.ContainsFunc(c.given, func(g givenInput) bool { return g.name == name }) {
			return fmt.Errorf("unknown input %q", name)
		}
	}
	return nil
}

func (c *trial) changedInputs() error {
	for _, g := range c.given {
		if now := g.read(); now != nil {
			if err := optest.Compare(now, c.Inputs[g.name].dense(c.way.Dtype), 0); err != nil {
				return fmt.Errorf("input %s was changed: %w", g.name, err)
			}
		}
	}
	return nil
}

func (c *trial) compare(role string, got map[string]nn.Value, want map[string]values) error {
	var all []error
	for name, v := range want {
		tolerance := c.way.Tolerance()
		if v.Dtype == "int" {
			tolerance = 0
		} else if c.Precision == "float32" {
			tolerance = optest.Way{Dtype: tensor.Float32}.Tolerance()
		}
		if got[name] == nil {
			all = append(all, fmt.Errorf("%s %s is missing", role, name))
		} else if err := optest.Compare(got[name], v.dense(tensor.Float64), tolerance); err != nil {
			all = append(all, fmt.Errorf("%s %s: %w", role, name, err))
		}
	}
	return errors.Join(all...)
}

package conformance

import (
	"errors"
	"strings"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/optest"
)

const goodCase = `{"name":"good","op":"mse","attrs":{"reduction":"sum"},
	"inputs":{"x":{"dtype":"float","shape":[2],"data":[3,1]},"target":{"dtype":"float","shape":[2],"data":[1,1]}},
	"outputs":{"y":{"dtype":"float","shape":[],"data":[4]}},
	"output_grads":{"y":{"dtype":"float","shape":[],"data":[2]}},
	"input_grads":{"x":{"dtype":"float","shape":[2],"data":[8,0]}}}`

func checkText(text string) error {
	cases, err := parseCases([]byte(text))
	if err != nil {
		return err
	}
	return checkAll(cases[0], optest.Ways())
}

func TestSpoiledCaseFails(t *testing.T) {
	optest.NoError(t, checkText(goodCase))
	for _, c := range []struct{ old, new, want string }{
		{`"mse"`, `"msx"`, `unknown op "msx"`},
		{`"mse"`, `"relu"`, `unknown field "reduction"`},
		{`"reduction"`, `"reduce"`, `unknown field "reduce"`},
		{`"sum"`, `"median"`, `unknown attribute value "median"`},
		{`"attrs"`, `"attributes"`, `unknown field "attributes"`},
		{`"inputs":{`, `"inputs":{"z":{"dtype":"int","shape":[],"data":[0]},`, `unknown input "z"`},
		{`"outputs":{"y"`, `"outputs":{"z"`, "output z is missing"},
		{`[4]`, `[4.000001]`, "output y"},
		{`[4]`, `["nan"]`, "output y"},
		{`[8,0]`, `[8,0.1]`, "gradient of x"},
		{`[8,0]`, `[8]`, "shape [2] and 1 values"},
		{`"outputs":{"y":{"dtype":"float","shape":[],"data":[4]}}`, `"error":"bad"`, "got no error"},
	} {
		t.Run(c.want, func(t *testing.T) {
			optest.WantError(t, checkText(strings.Replace(goodCase, c.old, c.new, 1)), c.want)
		})
	}
	optest.NoError(t, checkText(strings.NewReplacer(`[4]`, `[4.000001]`, `"op"`, `"precision":"float32","op"`).Replace(goodCase)))
}

func TestOnlyADeliberateErrorIsARefusal(t *testing.T) {
	r := &reference{Error: "bad", Inputs: map[string]values{"x": {"float", []int{1}, []number{1}}}}
	refuse := func(*trial) { ok(errors.New("no")) }
	for _, way := range optest.Ways() {
		optest.NoError(t, check(r, way, refuse))
		optest.WantError(t, check(r, way, func(*trial) { panic("no") }), "panic")
		optest.WantError(t, check(r, way, func(c *trial) {
			c.runOp(func(in []*nn.Node) (*nn.Node, error) { return in[1], nil }, c.args("x")...)
		}), "panic")
		optest.WantError(t, check(r, way, func(c *trial) { c.input("y") }), `no input "y"`)
		optest.WantError(t, check(r, way, func(c *trial) { c.input("x").Zero(); refuse(c) }), "input x was changed")
	}
}

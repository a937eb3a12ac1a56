package learn

import (
	"slices"
	"strconv"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// numbers is those that the last graph for training read, and the inputs of that graph.
type numbers struct {
	read   []*engine.Number
	inputs []array.Spec
}

func (n *numbers) note(s *engine.Scope, batch []*Node) {
	if s.Mode() != engine.Training {
		return
	}
	n.read, n.inputs = s.Numbers(), make([]array.Spec, len(batch))
	for i, node := range batch {
		_, n.inputs[i] = graph.Operand(node)
	}
}

// savedNumbers is their form in a checkpoint. Only a graph can find them again, so it has the inputs for one.
type savedNumbers struct {
	Values map[string][]string // by name, in the order of reading; as text, since JSON has no infinity
	Inputs []savedInput
}

type savedInput struct {
	Type    string
	Shape   []int
	Classes int
}

func (n *numbers) save() *savedNumbers {
	if len(n.read) == 0 {
		return nil
	}
	saved := &savedNumbers{Values: map[string][]string{}}
	for _, number := range n.read {
		saved.Values[number.Name()] = append(saved.Values[number.Name()], strconv.FormatFloat(number.Value(), 'g', -1, 64))
	}
	for _, spec := range n.inputs {
		saved.Inputs = append(saved.Inputs, savedInput{spec.Dtype.String(), spec.Shape, spec.Classes})
	}
	return saved
}

func (in savedInput) spec() array.Spec {
	all := dtype.All(dtype.Plain)
	at := slices.IndexFunc(all, func(dt kernel.Dtype) bool { return dt.String() == in.Type })
	if at < 0 || in.Classes < 0 {
		fail.With("its numbers are from an input of type %q with %d classes, which cannot be made", in.Type, in.Classes)
	}
	fail.Check(array.CheckShape(in.Shape))
	return array.Spec{Dtype: all[at], Shape: in.Shape, Classes: in.Classes}
}

// stageNumbers returns the step that restores them. Those that the file lacks keep their values.
func (o *Objective) stageNumbers(saved *savedNumbers) (commit func()) {
	if saved == nil {
		return func() {}
	}
	inputs := make([]array.Spec, len(saved.Inputs))
	for i, in := range saved.Inputs {
		inputs[i] = in.spec()
	}
	var found numbers
	o.model.Sketch(engine.Training, inputs, func(s *engine.Scope, batch []*Node) ([]*Node, error) {
		cost := o.cost(s, batch)
		found.note(s, batch)
		return []*Node{cost}, nil
	})
	values := map[*engine.Number]float64{}
	for _, number := range found.read {
		if texts := saved.Values[number.Name()]; len(texts) > 0 {
			values[number], saved.Values[number.Name()] = fail.Must(strconv.ParseFloat(texts[0], 64)), texts[1:]
		}
	}
	return func() {
		o.numbers = found
		for number, v := range values {
			number.Set(v)
		}
	}
}

package nn

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
)

// Param is an array that a layer owns and a model saves. The first model made over it
// gives it its values, element type and device. Its methods use PyTorch's layout.
type Param struct {
	// Init gives the first values; nil gives zeros. It may be changed until a model is made.
	Init Init
	// Frozen keeps training from changing the parameter, or the statistic, while it is set.
	Frozen bool

	core engine.Param
}

// NamedParam is a parameter and its name in a saved file.
type NamedParam struct {
	Name  string // its path, such as "2.weight"
	Param *Param // under several names if it is tied
}

// coresOf links each parameter's inside to its exported fields, and lists the insides.
func coresOf(named []NamedParam) []engine.Named {
	cores := make([]engine.Named, len(named))
	for i, p := range named {
		if cores[i].Name = p.Name; p.Param == nil {
			continue
		}
		if cores[i].Param = &p.Param.core; p.Param.core.Face != p.Param {
			core := cores[i].Param
			core.Face, core.Frozen, core.Init = p.Param, &p.Param.Frozen, (*func([]float64, []int, *rand.Rand))(&p.Param.Init)
		}
	}
	return cores
}

// NewParam returns a trainable parameter.
func NewParam(init Init, shape ...int) *Param {
	return &Param{Init: init, core: engine.Param{Shape: slices.Clone(shape)}}
}

// NewWeight returns a trainable matrix that is [out, in] in files and methods, as in PyTorch,
// and [in, out] in memory and in the graph, so that a one-hot input reads whole rows.
func NewWeight(init Init, out, in int) *Param {
	return &Param{Init: init, core: engine.Param{Shape: []int{out, in}, Transposed: true}}
}

// NewStatistic returns a parameter that [Scope.Update] changes, and no solver: a running mean, say.
func NewStatistic(init Init, shape ...int) *Param {
	return &Param{Init: init, core: engine.Param{Shape: slices.Clone(shape), Statistic: true}}
}

// NewParamFrom returns a trainable parameter that starts with the values that v has when a model is made.
// float32 and 16-bit floats take the model's element type, and all others keep their own.
func NewParamFrom(v Value) (_ *Param, err error) {
	defer fail.Guard("parameter", &err)
	a := fail.Must(array.Of(v))
	if a.Classes > 0 {
		fail.Type.With("got %v, want a dense array", a.Spec)
	}
	p := &Param{core: engine.Param{Shape: a.Shape, First: a}}
	if a.Dtype != tensor.Float32 && !dtype.Is(a.Dtype, dtype.Half) {
		p.core.Dtype = a.Dtype
	}
	return p, nil
}

// NewStatisticFrom is [NewParamFrom] for a parameter that no solver changes, as [NewStatistic] has it.
func NewStatisticFrom(v Value) (*Param, error) {
	p, err := NewParamFrom(v)
	if err == nil {
		p.core.Statistic = true
	}
	return p, err
}

// NewCounter returns a statistic of rank 0 that starts at 0 and is an int64 in any model.
func NewCounter() *Param { return &Param{core: engine.Param{Statistic: true, Dtype: tensor.Int64}} }

// Shape returns the length of each axis.
func (p *Param) Shape() []int { return slices.Clone(p.core.Shape) }

// Transposed reports whether the parameter is from [NewWeight], so that its node is its transpose.
func (p *Param) Transposed() bool { return p.core.Transposed }

// Value returns a copy of the values on the host.
func (p *Param) Value() (*tensor.Dense, error) { return asTensor(p.Array()) }

// Array is [Param.Value] for any element type, those that a tensor cannot hold included.
func (p *Param) Array() (_ *device.Array, err error) {
	defer fail.Guard("parameter", &err)
	fail.UnlessMade(p != nil, "nn.NewParam")
	return graph.DeviceArray(p.core.Get()), nil
}

// Grad returns a copy of the gradient from the last backward pass, on the host.
// Gorgonia's own solvers zero it.
func (p *Param) Grad() (*tensor.Dense, error) { return asTensor(p.GradArray()) }

// GradArray is [Param.Grad] for any element type.
func (p *Param) GradArray() (_ *device.Array, err error) {
	defer fail.Guard("parameter", &err)
	fail.UnlessMade(p != nil, "nn.NewParam")
	if p.core.Grad.Backend == nil {
		return nil, errors.New("it has no gradient yet")
	}
	return graph.DeviceArray(p.core.Export(p.core.Grad.Array)), nil
}

func asTensor(a *device.Array, err error) (*tensor.Dense, error) {
	if err != nil {
		return nil, err
	}
	if !dtype.IsPlain(a.Dtype()) {
		return nil, fmt.Errorf("parameter: a tensor cannot hold elements of type %v; use Array or GradArray", a.Dtype().Type)
	}
	return array.Held(a).Dense(), nil
}

// Set replaces the values with a copy of v, converted to the parameter's element type.
// Only integers and floats convert to any type, since others would lose more than digits.
func (p *Param) Set(v Value) (err error) {
	defer fail.Guard("parameter", &err)
	fail.UnlessMade(p != nil, "nn.NewParam")
	p.core.Set(fail.Must(array.Of(v)))
	return nil
}

// Trainable reports whether solvers change the parameter: it is neither frozen nor a statistic.
func (p *Param) Trainable() bool { return !p.core.Statistic && !p.Frozen }

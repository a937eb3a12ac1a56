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
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/generic/arith"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// Param is an array that a layer owns and a model saves. The first model made over it
// gives it its values, element type and device. Its methods use PyTorch's layout.
type Param struct {
	// Init gives the first values; nil gives zeros. It may be changed until a model is made.
	Init Init
	// Frozen keeps the parameter out of training while it is set.
	Frozen bool

	shape      []int
	transposed bool
	statistic  bool
	dtype      kernel.Dtype // if it is not the model's

	value array.Array // transposed, if the parameter is
	grad  gradient    // likewise
	// mirror is the host copy of a GPU parameter that users' graphs hold. Their solvers
	// write to it, so once it exists it is the truth.
	mirror array.Array
}

// NamedParam is a parameter and its name in a saved file.
type NamedParam struct {
	Name  string // its path, such as "2.weight"
	Param *Param // under several names if it is tied
}

// NewParam returns a trainable parameter.
func NewParam(init Init, shape ...int) *Param {
	return &Param{Init: init, shape: slices.Clone(shape)}
}

// NewWeight returns a trainable matrix that is [out, in] in files and methods, as in PyTorch,
// and [in, out] in memory and in the graph, so that a one-hot input reads whole rows.
func NewWeight(init Init, out, in int) *Param {
	return &Param{Init: init, shape: []int{out, in}, transposed: true}
}

// NewStatistic returns a parameter that [Scope.Update] changes, and no solver: a running mean, say.
func NewStatistic(init Init, shape ...int) *Param {
	return &Param{Init: init, shape: slices.Clone(shape), statistic: true}
}

// NewCounter returns a statistic of rank 0 that starts at 0 and is an int64 in any model.
func NewCounter() *Param { return &Param{statistic: true, dtype: tensor.Int64} }

// Shape returns the length of each axis.
func (p *Param) Shape() []int { return slices.Clone(p.shape) }

// Transposed reports whether the parameter is from [NewWeight], so that its node is its transpose.
func (p *Param) Transposed() bool { return p.transposed }

// Value returns a copy of the values on the host.
func (p *Param) Value() (*tensor.Dense, error) { return asTensor(p.Array()) }

// Array is [Param.Value] for any element type, those that a tensor cannot hold included.
func (p *Param) Array() (_ *device.Array, err error) {
	defer fail.Guard("parameter", &err)
	fail.UnlessMade(p != nil, "nn.NewParam")
	return graph.DeviceArray(p.export(p.current())), nil
}

// Grad returns a copy of the gradient from the last backward pass, on the host.
// Gorgonia's own solvers zero it.
func (p *Param) Grad() (*tensor.Dense, error) { return asTensor(p.GradArray()) }

// GradArray is [Param.Grad] for any element type.
func (p *Param) GradArray() (_ *device.Array, err error) {
	defer fail.Guard("parameter", &err)
	fail.UnlessMade(p != nil, "nn.NewParam")
	if p.grad.Backend == nil {
		return nil, errors.New("it has no gradient yet")
	}
	return graph.DeviceArray(p.export(p.grad.Array)), nil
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
	a := fail.Must(array.Of(v))
	if a.Classes > 0 || !slices.Equal(a.Shape, p.shape) {
		return fmt.Errorf("got %v, want shape %v", a.Spec, p.shape)
	}
	dt := p.allocated().Dtype
	if converts := dtype.IsReal(a.Dtype) || dtype.IsComplex(a.Dtype) && dtype.IsComplex(dt); !converts && a.Dtype != dt {
		return fmt.Errorf("got %v, but it holds %v; the option nn.Elements gives a model parameters of another type", a.Spec, dt.Type)
	}
	p.assign(p.imported(a))
	return nil
}

// Trainable reports whether solvers change the parameter: it is neither frozen nor a statistic.
func (p *Param) Trainable() bool { return !p.statistic && !p.Frozen }

// initial returns the first values, on the host and ready to store.
func (p *Param) initial(dt kernel.Dtype, r *rand.Rand) array.Array {
	if p.Init != nil {
		values := fail.Must(array.New(array.Host, array.Spec{Dtype: tensor.Float64, Shape: p.shape}))
		p.Init(kernel.Elems[float64](values.Buffer), p.Shape(), r)
		converted, err := values.Convert(dt)
		if _, noFromFloat := errors.AsType[*arith.MissingError](err); !noFromFloat {
			return p.flipped(fail.Must(converted, err))
		}
	}
	return p.flipped(fail.Must(array.Zeros(array.Host, array.Spec{Dtype: dt, Shape: p.shape})))
}

// flipped converts between the layout in memory and PyTorch's.
func (p *Param) flipped(a array.Array) array.Array {
	if p.transposed {
		return fail.Must(a.Transpose())
	}
	return a
}

func (p *Param) export(a array.Array) array.Array {
	if p.transposed {
		return p.flipped(fail.Must(a.On(array.Host)))
	}
	return fail.Must(a.CopyTo(array.Host))
}

// imported returns a on the host and in the parameter's type, ready to assign.
func (p *Param) imported(a array.Array) array.Array {
	if a = fail.Must(a.On(array.Host)); a.Dtype == p.allocated().Dtype && !a.Buffer.Overlaps(p.value.Buffer) {
		return a
	}
	return fail.Must(a.Convert(p.value.Dtype))
}

// assign is store for PyTorch's layout.
func (p *Param) assign(a array.Array) {
	if !p.transposed || !p.value.Backend.OnHost {
		p.store(p.flipped(a))
		return
	}
	_, walk := array.Permuted(a.Shape, []int{1, 0})
	fail.Check(walk.Copy(array.Host, p.value.Buffer, a.Buffer))
}

func (p *Param) allocated() array.Array {
	if p.value.Backend == nil {
		fail.With("it has no values until nn.NewModel is called on its layer")
	}
	return p.value
}

// current returns the values for reading.
func (p *Param) current() array.Array {
	if p.mirror.Backend != nil {
		fail.Check(array.Copy(p.value, p.mirror))
	}
	return p.allocated()
}

func (p *Param) store(a array.Array) {
	fail.Check(array.Copy(p.value, a))
	p.changed()
}

// changed follows any write to the values.
func (p *Param) changed() {
	if p.mirror.Backend != nil {
		fail.Check(array.Copy(p.mirror, p.value))
	}
}

// onHost returns host memory that stays the parameter's values, whoever writes to it.
func (p *Param) onHost() array.Array {
	if p.value.Backend.OnHost {
		return p.value
	}
	if p.mirror.Backend == nil {
		p.mirror = fail.Must(p.value.CopyTo(array.Host))
	}
	return p.mirror
}

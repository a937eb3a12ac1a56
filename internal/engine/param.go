package engine

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/generic/arith"
	"github.com/nn/nn/internal/kernel"
)

// Param is the inside of an nn.Param.
type Param struct {
	Shape      []int        // in PyTorch's layout
	Transposed bool         // whether memory holds the transpose of that
	Statistic  bool         // whether Scope.Update changes it, and no solver
	Dtype      kernel.Dtype // if it is not the model's
	First      array.Array  // its first values, unless Init gives them

	// Face is the nn.Param. Init and Frozen point to its fields, which users may set.
	Face   any
	Init   *func(values []float64, shape []int, r *rand.Rand)
	Frozen *bool

	Grad Gradient
	// StartsInfinite says that Init gave a statistic an infinite value, as a running minimum has.
	StartsInfinite bool

	value array.Array
	seed  int64 // of the model that gave it its values
	lock  *weightLock
	// mirror is the host copy of a GPU parameter that users' graphs hold. Their solvers
	// write to it, so once it exists it has the current values.
	mirror array.Array
}

// Trainable reports whether solvers change the parameter.
func (p *Param) Trainable() bool { return !p.Statistic && (p.Frozen == nil || !*p.Frozen) }

// initial returns the first values, on the host and ready to store.
func (p *Param) initial(dt kernel.Dtype, r *rand.Rand) array.Array {
	if *p.Init == nil && p.First.Backend != nil {
		return fail.Must(fail.Must(p.First.On(array.Host)).Convert(dt))
	}
	if *p.Init != nil {
		values := fail.Must(array.New(array.Host, array.Spec{Dtype: tensor.Float64, Shape: p.Shape}))
		(*p.Init)(kernel.Elems[float64](values.Buffer), slices.Clone(p.Shape), r)
		p.StartsInfinite = p.Statistic && slices.ContainsFunc(kernel.Elems[float64](values.Buffer), isInfinite)
		converted, err := values.Convert(dt)
		if _, noFromFloat := errors.AsType[*arith.MissingError](err); !noFromFloat {
			return p.flipped(fail.Must(converted, err))
		}
	}
	return p.flipped(fail.Must(array.Zeros(array.Host, array.Spec{Dtype: dt, Shape: p.Shape})))
}

func isInfinite(v float64) bool { return math.IsInf(v, 0) }

// Get returns a copy of the values, on the host and in PyTorch's layout.
func (p *Param) Get() array.Array {
	p.Stored()
	p.lock.RLock()
	defer p.lock.RUnlock()
	return p.Export(p.Current())
}

// Set replaces the values with a, which is in PyTorch's layout.
func (p *Param) Set(a array.Array) {
	if a.Classes > 0 || !slices.Equal(a.Shape, p.Shape) {
		fail.Shape.With("got %v, want shape %v", a.Spec, p.Shape)
	}
	dt := p.Stored().Dtype
	if converts := dtype.IsReal(a.Dtype) || dtype.IsComplex(a.Dtype) && dtype.IsComplex(dt); !converts && a.Dtype != dt {
		fail.Type.With("got %v, but it holds %v; the option nn.Elements gives a model parameters of another type", a.Spec, dt.Type)
	}
	a = p.imported(a)
	p.lock.Lock()
	defer p.lock.Unlock()
	p.assign(a)
}

// flipped converts between the layout in memory and PyTorch's.
func (p *Param) flipped(a array.Array) array.Array {
	if p.Transposed {
		return fail.Must(a.Transpose())
	}
	return a
}

// Export copies the values or the gradient to the host, in PyTorch's layout.
func (p *Param) Export(a array.Array) array.Array {
	if p.Transposed {
		return p.flipped(fail.Must(a.On(array.Host)))
	}
	return fail.Must(a.CopyTo(array.Host))
}

// imported returns a on the host and in the parameter's type, ready to assign.
func (p *Param) imported(a array.Array) array.Array {
	a = fail.Must(a.On(array.Host))
	if a.Dtype == p.Stored().Dtype && !a.Buffer.Overlaps(p.value.Buffer) {
		return a
	}
	return fail.Must(a.Convert(p.value.Dtype))
}

// assign is Store for PyTorch's layout.
func (p *Param) assign(a array.Array) {
	if !p.Transposed || !p.value.Backend.OnHost {
		p.Store(p.flipped(a))
		return
	}
	_, walk := array.Permuted(a.Shape, []int{1, 0})
	fail.Check(walk.Copy(array.Host, p.value.Buffer, a.Buffer))
}

// Stored returns the parameter's memory, which may lag behind a mirror.
func (p *Param) Stored() array.Array {
	if p.value.Backend == nil {
		fail.With("it has no values until nn.NewModel is called on its layer")
	}
	return p.value
}

// Current returns the values for reading.
func (p *Param) Current() array.Array {
	if p.mirror.Backend != nil {
		fail.Check(array.Copy(p.value, p.mirror))
	}
	return p.Stored()
}

// Store replaces the values with a, which has their type and layout.
func (p *Param) Store(a array.Array) {
	fail.Check(array.Copy(p.value, a))
	p.Changed()
}

// Changed must follow any other write to the values.
func (p *Param) Changed() {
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

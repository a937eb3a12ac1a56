package kernel

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
)

// Kernel is the arguments of one computation.
type Kernel interface {
	// Elem is the element type that selects the implementation.
	Elem() Dtype
}

// Types is the element types of a kernel's operands, Elem first. Unused ones are zero.
type Types [3]Dtype

// Mixed is a kernel whose operands may differ in type.
type Mixed interface {
	Kernel
	Types() Types
}

// Signature identifies the implementations of a kernel for one Elem.
type Signature struct {
	Kernel reflect.Type
	Elem   Dtype
}

// Implement makes run the implementation of K for elements of type dt. A second one panics, so
// the order of registration cannot matter; Replace and FillIn say which of two wins.
func Implement[K Kernel](b *Backend, dt Dtype, run func(K) error) {
	if _, twice := b.kernels.LoadOrStore(Signature{reflect.TypeFor[K](), dt}, run); twice {
		panic(fmt.Sprintf("kernel: %s already implements %v for %v", b.Name, reflect.TypeFor[K](), dt.Type))
	}
}

// ImplementMixed is Implement for every combination of operand types that has one Elem.
func ImplementMixed[K Mixed](b *Backend, dt Dtype, runs map[Types]func(K) error) {
	Implement(b, dt, func(k K) error {
		if run := runs[k.Types()]; run != nil {
			return run(k)
		}
		return fail.Type.Errorf("%s cannot run %s on elements of types %v", b.Name, reflect.TypeFor[K]().Name(), k.Types())
	})
}

// Replace gives b the implementations of other, in place of any that it has.
func (b *Backend) Replace(other *Backend) {
	for s, run := range other.kernels.Range {
		b.kernels.Store(s, run)
	}
}

// FillIn gives b those implementations of other that it lacks.
func (b *Backend) FillIn(other *Backend) {
	for s, run := range other.kernels.Range {
		b.kernels.LoadOrStore(s, run)
	}
}

// Delegate is Replace for a type that is known only at run time. b runs every kernel of inner for
// elements of type dt by way of adapt, which gets the kernel's arguments and inner's implementation.
func (b *Backend) Delegate(dt Dtype, inner *Backend, adapt func(k Kernel, run func(Kernel) error) error) {
	for s, implementation := range inner.kernels.Range {
		typed := reflect.ValueOf(implementation)
		run := func(k Kernel) error {
			err, _ := typed.Call([]reflect.Value{reflect.ValueOf(k)})[0].Interface().(error)
			return err
		}
		adapted := reflect.MakeFunc(typed.Type(), func(args []reflect.Value) []reflect.Value {
			err := adapt(args[0].Interface().(Kernel), run)
			return []reflect.Value{reflect.ValueOf(&err).Elem()}
		})
		b.kernels.Store(Signature{s.(Signature).Kernel, dt}, adapted.Interface())
	}
}

// Run runs a kernel.
func Run[K Kernel](b *Backend, k K) error {
	s := Signature{reflect.TypeFor[K](), k.Elem()}
	run, ok := b.kernels.Load(s)
	if !ok && b.inner != nil {
		return Run(b.inner, k)
	}
	if !ok {
		return b.unsupported(s)
	}
	return run.(func(K) error)(k)
}

// Signatures lists what the backend implements, in no order.
func (b *Backend) Signatures() []Signature {
	var all []Signature
	for s := range b.kernels.Range {
		all = append(all, s.(Signature))
	}
	return all
}

// Holds returns an error if the backend's memory cannot hold elements of type dt.
func (b *Backend) Holds(dt Dtype) error {
	if b.OnHost || dtype.IsPlain(dt) {
		return nil
	}
	return fail.Type.Errorf("elements of type %v are defined in Go, so they work only on the cpu, not on %s", dt.Type, b.Name)
}

// unsupported explains why there is no implementation for s.
func (b *Backend) unsupported(s Signature) error {
	if err := b.Holds(s.Elem); err != nil {
		return err
	}
	err := fail.Type.Errorf("%s cannot run %s on elements of type %v", b.Name, s.Kernel.Name(), s.Elem.Type)
	if _, known := b.kernels.Load(Signature{reflect.TypeFor[Binary](), s.Elem}); !known && !dtype.IsPlain(s.Elem) {
		return fmt.Errorf("%w; give the type an arithmetic with element.Register", err)
	}
	return err
}

func (t Types) String() string {
	var names []string
	for _, dt := range t {
		if dt.Type != nil {
			names = append(names, dt.String())
		}
	}
	return strings.Join(names, ", ")
}

package kernel

import (
	"fmt"
	"reflect"

	"github.com/nn/nn/internal/dtype"
)

// Holds returns an error if the backend's memory cannot hold elements of type dt.
func (b *Backend) Holds(dt Dtype) error {
	if b.OnHost || dtype.IsPlain(dt) {
		return nil
	}
	return fmt.Errorf("elements of type %v are defined in Go, so they work only on the cpu, not on %s", dt.Type, b.Name)
}

// unsupported explains why there is no implementation for s.
func (b *Backend) unsupported(s Signature) error {
	if err := b.Holds(s.Elem); err != nil {
		return err
	}
	err := fmt.Errorf("%s cannot run %s on elements of type %v", b.Name, s.Kernel.Name(), s.Elem.Type)
	if _, known := b.kernels.Load(Signature{reflect.TypeFor[Binary](), s.Elem}); !known && !dtype.IsPlain(s.Elem) {
		return fmt.Errorf("%w; give the type an arithmetic with element.Register", err)
	}
	return err
}

// Delegate makes b run every kernel of inner for elements of type dt, by way of adapt, which
// gets the kernel's arguments and inner's implementation. It serves types known only at run time.
func (b *Backend) Delegate(dt Dtype, inner *Backend, adapt func(k Kernel, run func(Kernel) error) error) {
	for s, implementation := range inner.kernels.Range {
		typed := reflect.ValueOf(implementation)
		run := func(k Kernel) error {
			err, _ := typed.Call([]reflect.Value{reflect.ValueOf(k)})[0].Interface().(error)
			return err
		}
		b.kernels.Store(Signature{s.(Signature).Kernel, dt}, reflect.MakeFunc(typed.Type(), func(args []reflect.Value) []reflect.Value {
			err := adapt(args[0].Interface().(Kernel), run)
			return []reflect.Value{reflect.ValueOf(&err).Elem()}
		}).Interface())
	}
}

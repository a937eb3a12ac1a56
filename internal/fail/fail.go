// Package fail carries errors as panics inside the module. Each public function turns them back.
package fail

import "fmt"

// failure is the panic of Must.
type failure struct{ error }

// Must returns v, or panics in a way that Recover turns back into err.
func Must[T any](v T, err error) T {
	Check(err)
	return v
}

// Check is Must without a value.
func Check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

// With is Check of a new error.
func With(format string, args ...any) { panic(failure{fmt.Errorf(format, args...)}) }

// UnlessMade fails for a value that users wrote as a literal, or kept after its constructor failed.
func UnlessMade(made bool, constructor string) {
	if !made {
		With("it is nil or incomplete; make it with %s", constructor)
	}
}

// Recover turns any panic into an error, when it is deferred.
func Recover(err *error) {
	if r := recover(); r != nil {
		*err = asError(r)
	}
}

// Try returns the panic of f as an error.
func Try(f func()) (err error) {
	defer Recover(&err)
	f()
	return nil
}

// Guard is Recover that also puts name before any error.
func Guard(name string, err *error) {
	if r := recover(); r != nil {
		*err = asError(r)
	}
	if *err != nil {
		*err = fmt.Errorf("%s: %w", name, *err)
	}
}

// GuardOp is Guard for a function that adds to a graph. The error also names the line that called it.
func GuardOp(name string, err *error) {
	if r := recover(); r != nil {
		*err = asError(r)
	}
	if *err != nil {
		*err = fmt.Errorf("%s: %w", name, Here().Mark(*err))
	}
}

// Locate is GuardOp without a name, for a layer: Scope.Apply names it.
func Locate(err *error) {
	if r := recover(); r != nil {
		*err = asError(r)
	}
	if *err != nil {
		*err = Here().Mark(*err)
	}
}

func asError(panicked any) error {
	switch r := panicked.(type) {
	case failure:
		return r.error
	case error:
		return atPanic(fmt.Errorf("panic: %w", r))
	}
	return atPanic(fmt.Errorf("panic: %v", panicked))
}

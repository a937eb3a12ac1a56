package fail

import (
	"errors"
	"fmt"
	"path"
	"reflect"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
)

// module is the import path of this module.
var module = strings.TrimSuffix(reflect.TypeFor[Place]().PkgPath(), "/internal/fail")

// moduleRoot is the folder of its source.
var moduleRoot = func() string {
	_, file, _, _ := runtime.Caller(0)
	return path.Dir(path.Dir(path.Dir(file)))
}()

// Place is a call stack. The zero Place is unknown.
type Place []uintptr

// Here returns the caller's stack, in about a microsecond.
func Here() Place {
	var stack [48]uintptr
	return slices.Clone(stack[:runtime.Callers(2, stack[:])])
}

// Mark adds to err the line where users' code called into this module, unless err has a place.
// It adds none if a model made the call, as for a built-in layer in a chain.
func (p Place) Mark(err error) error {
	if isPlaced(err) {
		return err
	}
	for f := range p.frames {
		switch {
		case isUsers(f):
			return &placedError{err, f.File, f.Line}
		case strings.HasPrefix(f.Function, module+"/internal/engine."), strings.HasPrefix(f.Function, "reflect."):
			return err // a notebook's cell calls through reflect, and has no lines
		}
	}
	return err
}

func isPlaced(err error) bool {
	_, placed := errors.AsType[*placedError](err)
	return placed
}

// atPanic adds to err, unless it has a place, the line of users' code nearest to the panic being recovered.
// If one of our internal packages is nearer, it adds the line that panicked.
func atPanic(err error) error {
	if isPlaced(err) {
		return err
	}
	var origin *placedError
	raised := false
	for f := range Here().frames {
		switch {
		case !raised:
			raised = f.Function == "runtime.gopanic"
		case isUsers(f):
			return &placedError{err, f.File, f.Line}
		case origin == nil && !isRuntimes(f):
			origin = &placedError{err, f.File, f.Line}
		}
		if origin != nil && strings.HasPrefix(f.Function, module+"/internal/") {
			return origin
		}
	}
	return err
}

func (p Place) frames(yield func(runtime.Frame) bool) {
	frames := runtime.CallersFrames(p)
	for more := len(p) > 0; more; {
		var f runtime.Frame
		if f, more = frames.Next(); !yield(f) {
			return
		}
	}
}

// isUsers reports whether f is outside this module's library, Gorgonia and the standard library.
func isUsers(f runtime.Frame) bool {
	rest, ours := strings.CutPrefix(f.Function, module)
	// A closure of ours is named after the user's function if the one that made it was inlined there.
	ourClosure := strings.Contains(f.Function, ".func") && strings.HasPrefix(f.File, moduleRoot+"/")
	if ourClosure || ours && strings.ContainsAny(rest[:1], "./") {
		return strings.HasSuffix(f.File, "_test.go") || strings.HasPrefix(f.File, moduleRoot+"/examples/")
	}
	return !isStandard(f) && !strings.HasPrefix(f.Function, "gorgonia.org/")
}

func isRuntimes(f runtime.Frame) bool {
	return strings.HasPrefix(f.Function, "runtime.") || strings.HasPrefix(f.Function, "internal/")
}

// standardRoot is the folder of the standard library's source, or "." in a build with -trimpath.
var standardRoot = func() string {
	file, _ := runtime.FuncForPC(reflect.ValueOf(strings.Repeat).Pointer()).FileLine(reflect.ValueOf(strings.Repeat).Pointer())
	return path.Dir(path.Dir(file))
}()

func isStandard(f runtime.Frame) bool {
	if standardRoot != "." {
		return strings.HasPrefix(f.File, standardRoot+"/")
	}
	// Paths then start with a module's, which has a dot or a version unless it is the main one.
	first, _, _ := strings.Cut(f.File, "/")
	return !strings.Contains(first, ".") && !strings.Contains(f.File, "@") && !strings.HasPrefix(f.File, mainModule()+"/")
}

var mainModule = sync.OnceValue(func() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Main.Path
	}
	return ""
})

type placedError struct {
	error
	file string
	line int
}

func (e *placedError) Error() string {
	return fmt.Sprintf("%v (at %s:%d)", e.error, path.Base(e.file), e.line)
}
func (e *placedError) Unwrap() error { return e.error }

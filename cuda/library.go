//go:build gpu

package cuda

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unsafe"

	"github.com/ebitengine/purego"

	"github.com/nn/nn/cuda/internal/driver"
	"github.com/nn/nn/internal/kernel"
)

// librarySpec describes one of NVIDIA's libraries, which may be missing or incomplete.
type librarySpec struct {
	name            string
	files           []string // the first that works is used
	create, destroy string   // the functions that make and release a handle
	statusText      string   // the function that describes a status
	functions       []string // all others that we call
	outOfMemory     int32    // the status
	// barred says why a device's options rule out a file, or is nil.
	barred func(s settings, file string) error
	// checkParts, if not nil, loads what the library itself would load on first use.
	checkParts func(*library) error
}

// library is a device's use of a librarySpec. Its functions return a status, 0 for success.
type library struct {
	*librarySpec
	file      string
	addresses map[string]uintptr
	handle    uintptr
	unused    error // why the device does without it
}

func (g *gpu) libraries() (all []Library, err error) {
	err = g.do(func() error {
		for _, spec := range []*librarySpec{cuBLAS, cuDNN} {
			l := g.library(spec)
			all = append(all, Library{Name: spec.name, File: l.file, Unused: l.unused})
		}
		return nil
	})
	return all, err
}

func librariesOf(b *kernel.Backend) ([]Library, error) {
	if g, ok := b.Memory.(*gpu); ok {
		return g.libraries()
	}
	return nil, nil
}

// has reports whether the device uses a library.
func (g *gpu) has(spec *librarySpec) bool { return g.library(spec).unused == nil }

// library starts one on first use.
func (g *gpu) library(spec *librarySpec) *library {
	return resource(g, spec, func() *library {
		if g.ownKernels {
			return &library{unused: errors.New("the device was opened with cuda.OwnKernels")}
		}
		var reasons []string
		for _, file := range spec.files {
			l := &library{librarySpec: spec, file: file}
			err := g.startLibrary(l)
			if err == nil {
				return l
			}
			reasons = append(reasons, file+": "+strings.TrimPrefix(err.Error(), file+": "))
		}
		return &library{unused: errors.New(strings.Join(reasons, "; "))}
	})
}

func (g *gpu) startLibrary(l *library) error {
	if err := l.barred(g.settings, l.file); err != nil {
		return err
	}
	if err := l.load(); err != nil {
		return err
	}
	if l.checkParts != nil {
		if err := l.checkParts(l); err != nil {
			return err
		}
	}
	create := func() error {
		g.card.recordings.Lock()
		defer g.card.recordings.Unlock()
		return l.call(l.create, uintptr(unsafe.Pointer(&l.handle)))
	}
	if create() != nil { // here a lack of memory has several statuses
		if err := errors.Join(g.reclaim(), create()); err != nil {
			return err
		}
	}
	g.onClose(func() error { return l.call(l.destroy, l.handle) })
	return nil
}

func loadFile(file string) (uintptr, error) {
	return purego.Dlopen(file, purego.RTLD_LAZY|purego.RTLD_LOCAL)
}

// load finds all of the library's functions.
func (l *library) load() error {
	loaded, err := loadFile(l.file)
	if err != nil {
		return err
	}
	l.addresses = map[string]uintptr{}
	for _, name := range slices.Concat(l.functions, []string{l.create, l.destroy, l.statusText}) {
		if l.addresses[name], err = purego.Dlsym(loaded, name); err != nil {
			return err
		}
	}
	return nil
}

// libraryError is a status other than success.
type libraryError struct {
	function, text string
	lacksMemory    bool
}

func (e *libraryError) Error() string { return e.function + " failed: " + e.text }

// call calls a function whose parameters are all integers and pointers. Pass Go memory as
// uintptr(unsafe.Pointer(&x)), written in the call itself, and device memory as queue.pointer.
//
//go:uintptrescapes
func (l *library) call(name string, arguments ...uintptr) error {
	result, _, _ := purego.SyscallN(l.addresses[name], arguments...)
	status := int32(result)
	if status == 0 {
		return nil
	}
	var describe func(status int32) string
	purego.RegisterFunc(&describe, l.addresses[l.statusText])
	return &libraryError{name, describe(status), status == l.outOfMemory}
}

// call is library.call for the implementation of a kernel.
//
//go:uintptrescapes
func (q *queue) call(l *library, name string, arguments ...uintptr) {
	if q.err != nil {
		return
	}
	if err := q.withRoom(func() error { return l.call(name, arguments...) }); err != nil {
		q.failf("%w", err)
	}
}

// streamHandle returns the stream for a library.
func (q *queue) streamHandle() uintptr { return driver.StreamHandle(q.stream) }

// needs loads files that a library would end the process for lacking.
func needs(files ...string) error {
	for _, file := range files {
		if _, err := loadFile(file); err != nil {
			return fmt.Errorf("it is incomplete: %w", err)
		}
	}
	return nil
}

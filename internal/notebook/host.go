// Package notebook is nn's side of the kernel in scripts/kernel: the Stop button, and progress that updates in place.
package notebook

import (
	"context"
	"flag"
)

// host is the kernel.
type host interface {
	// Cell numbers the cell that is calling.
	Cell() int
	// OnStop has Stop call stop, and let the cell go on until release.
	OnStop(stop func(cause error)) (release func())
	// NewOutput returns a function whose first call adds an output to the cell, and whose later calls replace that.
	NewOutput() (show func(byMIMEType map[string]any))
}

// kernel is nil outside a notebook. It links no part of nn, so it leaves itself in the table of flags.
var kernel = func() host {
	offered := flag.Lookup("nn.notebook")
	if offered == nil {
		return nil
	}
	h, _ := offered.Value.(host)
	return h
}()

// Running reports whether this process is a notebook's kernel.
func Running() bool { return kernel != nil }

// Stoppable returns a context that also ends with the Stop button. Outside a notebook that is ctx itself.
func Stoppable(ctx context.Context) (_ context.Context, release func()) {
	if kernel == nil || ctx == nil {
		return ctx, func() {}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	forget := kernel.OnStop(cancel)
	return ctx, func() {
		forget()
		cancel(nil)
	}
}

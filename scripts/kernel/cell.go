package kernel

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"github.com/cosmos72/gomacro/gls"
)

// cell is one run of a cell's code, and of the goroutines that it starts.
type cell struct {
	request *request
	number  int

	ended     chan struct{} // closed by Stop, an exit, or a panic on one of its goroutines
	insisted  chan struct{} // has a value after a second Stop
	abandoned atomic.Bool   // the kernel has gone on without waiting for it

	mu       sync.Mutex
	cause    error // why it was ended
	finished bool  // Jupyter has its reply
}

func newCell(r *request, number int) *cell {
	return &cell{request: r, number: number, ended: make(chan struct{}), insisted: make(chan struct{}, 1)}
}

// end reports whether the cell was running, and had not been ended before.
func (c *cell) end(cause error) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.finished || c.cause != nil {
		return false
	}
	c.cause = cause
	close(c.ended)
	return true
}

// endedBy returns nil unless the cell was ended.
func (c *cell) endedBy() error {
	select {
	case <-c.ended:
		return c.cause
	default:
		return nil
	}
}

// finish returns the cell's error, given that of its code. Recovering from Stop or an exit does not hide it.
func (c *cell) finish(err error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.finished = true
	if c.cause != nil && !errors.Is(err, c.cause) {
		return c.cause
	}
	return err
}

// goroutines knows which cell started each goroutine.
type goroutines struct {
	mu    sync.RWMutex
	cells map[uintptr]*cell
}

// owner returns the cell of the calling goroutine, or nil if compiled code started it.
func (g *goroutines) owner() *cell {
	g.mu.RLock()
	defer g.mu.RUnlock()
	return g.cells[gls.GoID()]
}

// runFor calls f as part of a cell, and returns its panic.
func (g *goroutines) runFor(c *cell, f func()) error {
	defer g.assign(g.assign(c))
	return try(f)
}

func (g *goroutines) assign(c *cell) (previous *cell) {
	id := gls.GoID()
	g.mu.Lock()
	defer g.mu.Unlock()
	previous, g.cells[id] = g.cells[id], c
	if c == nil {
		delete(g.cells, id)
	}
	return previous
}

// caller returns the cell on whose behalf the calling goroutine runs, as far as that is known.
func (k *Kernel) caller() *cell {
	if c := k.goroutines.owner(); c != nil {
		return c
	}
	return k.latest.Load()
}

// Go is the go statement of cells.
func (k *Kernel) Go(f func()) { go k.guard(f)() }

// guard makes f fit to run on a goroutine of its own: a panic fails the cell, and not the process.
func (k *Kernel) guard(f func()) func() {
	c := k.caller()
	return func() {
		if err := k.goroutines.runFor(c, f); err != nil {
			k.fail(c, fmt.Errorf("in a goroutine of cell %d: %w", c.number, err))
		}
	}
}

// fail ends a cell. If it is too late for that, the error is printed, unless it is one that was reported.
func (k *Kernel) fail(c *cell, err error) {
	if !k.end(c, err) && !errors.Is(err, c.endedBy()) && !errors.Is(err, errStopped) {
		fmt.Fprintln(os.Stderr, err)
	}
}

// try returns the panic of f as an error. gomacro words its errors only when asked, so this asks at once.
func try(f func()) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case error:
			err = fmt.Errorf("%w", r)
		default:
			err = fmt.Errorf("panic: %v", r)
		}
	}()
	f()
	return nil
}

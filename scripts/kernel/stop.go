package kernel

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"sync"
	"time"
)

var errStopped = errors.New("stopped")

// fit is compiled code that ends by itself when asked. Its cell goes on until it has, so that its results are kept.
type fit struct {
	cell *cell
	stop func(cause error)
}

type fits struct {
	mu      sync.Mutex
	running map[*fit]bool
}

func (f *fits) add(one *fit) (remove func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.running[one] = true
	if cause := one.cell.endedBy(); cause != nil {
		one.stop(cause)
	}
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.running, one)
	}
}

// of returns the fits of a cell, or for nil those of all.
func (f *fits) of(c *cell) (found []*fit) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for one := range f.running {
		if c == nil || one.cell == c {
			found = append(found, one)
		}
	}
	return found
}

// end reports whether the cell was running, and had not been ended before.
func (k *Kernel) end(c *cell, cause error) bool {
	if !c.end(cause) {
		return false
	}
	anyEnded.Store(true)
	for _, one := range k.fits.of(c) {
		one.stop(cause)
	}
	return true
}

// stop is the Stop button. It ends the running cell, and also the fits that earlier cells left running.
func (k *Kernel) stop() {
	if c := k.latest.Load(); !k.end(c, errStopped) {
		select {
		case c.insisted <- struct{}{}:
		default:
		}
	}
	for _, one := range k.fits.of(nil) {
		one.stop(errStopped)
	}
}

// An ended cell is looked at this often, and after so many looks its user is told what to do.
const lookEvery, looksBeforeAdvice = 300 * time.Millisecond, 5

// await runs f on a goroutine, which Go cannot kill. If the cell is ended, and f only waits for something or Stop
// is pressed again, it leaves f behind.
func (k *Kernel) await(c *cell, f func()) error {
	names, result := make(chan []byte, 1), make(chan error, 1)
	go func() {
		err := errors.New("runtime.Goexit was called")
		defer func() { result <- err }()
		names <- goroutineName()
		err = k.goroutines.runFor(c, f)
	}()
	select {
	case err := <-result:
		return err
	case <-c.ended:
	}
	for name, looks := <-names, 1; ; looks++ {
		select {
		case err := <-result:
			return err
		case <-c.insisted:
			c.abandoned.Store(true)
			return fmt.Errorf("%w; the call that it was in goes on in the background", c.cause)
		case <-time.After(lookEvery):
		}
		if len(k.fits.of(c)) == 0 && onlyWaits(name) {
			c.abandoned.Store(true)
			return c.cause
		}
		if looks == looksBeforeAdvice {
			fmt.Fprintln(os.Stderr, "Waiting for a call to return. Press Stop again to leave it running.")
		}
	}
}

// goroutineName returns the start of the calling goroutine's stack trace, such as "goroutine 7 [".
func goroutineName() []byte {
	trace := make([]byte, 64)
	runtime.Stack(trace, false)
	return trace[:bytes.IndexByte(trace, '[')+1]
}

var (
	waitingState = regexp.MustCompile(`^(chan |select|sleep|sync\.|semacquire|IO wait|syscall)`)
	moduleFrame  = regexp.MustCompile(`(?m)^[\w-]+\.[\w.-]+/.*`) // outside the standard library
)

// onlyWaits reports whether a goroutine is blocked in a cell's own statement, or in the standard library called
// from there. A package of nn may also block, while its workers change the weights.
func onlyWaits(name []byte) bool {
	traces := make([]byte, 16<<20)
	for trace := range bytes.SplitSeq(traces[:runtime.Stack(traces, true)], []byte("\n\n")) {
		if rest, found := bytes.CutPrefix(trace, name); found {
			return waitingState.Match(rest) && bytes.HasPrefix(moduleFrame.Find(rest), []byte("github.com/cosmos72/gomacro/"))
		}
	}
	return false
}

//go:build gpu

package cuda

import (
	"errors"
	"sync"

	"gorgonia.org/cu"
)

// card is what the open devices of one GPU share, with its memory and its primary context.
type card struct {
	// A wait for the whole context breaks every recording in it. So a recording holds this for reading,
	// and calls that may wait so hold it for writing. It is taken after a device's own lock.
	recordings sync.RWMutex
	devices    sync.Map // a set of *gpu
}

var cards sync.Map // by ordinal

func cardAt(ordinal int) *card {
	c, _ := cards.LoadOrStore(ordinal, new(card))
	return c.(*card)
}

// withRoom calls f, which takes memory from the driver. If there is too little, it tries again after reclaim.
func (g *gpu) withRoom(f func() error) error {
	err := f()
	if !lacksMemory(err) || g.capturing { // a recording cannot wait for the device
		return err
	}
	if err := g.reclaim(); err != nil {
		return err
	}
	return f()
}

// makeWithRoom is withRoom for a function with a result.
func makeWithRoom[T any](g *gpu, f func() (T, error)) (made T, err error) {
	err = g.withRoom(func() (err error) {
		made, err = f()
		return err
	})
	return made, err
}

func lacksMemory(err error) bool {
	if refusal, ok := errors.AsType[*libraryError](err); ok {
		return refusal.lacksMemory
	}
	return errors.Is(err, cu.OutOfMemory)
}

// reclaim gives the driver all memory that no array uses: this device's, and that of any other
// on its card that is not busy.
func (g *gpu) reclaim() error {
	g.collect()
	g.card.recordings.Lock()
	defer g.card.recordings.Unlock()
	err := g.releaseIdle()
	for key := range g.card.devices.Range {
		if other := key.(*gpu); other != g && other.mu.TryLock() {
			other.sweep()
			err = errors.Join(err, other.releaseIdle())
			other.mu.Unlock()
		}
	}
	return err
}

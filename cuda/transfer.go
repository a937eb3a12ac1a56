//go:build gpu

package cuda

import (
	"runtime"
	"unsafe"

	"gorgonia.org/cu"

	"github.com/nn/nn/cuda/internal/driver"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

// staging is the pinned memory that copies pass through. The host fills one half while the device
// reads the other, so an upload waits only when the device is a whole half behind.
type staging struct {
	halves [2]struct {
		memory []byte
		done   cu.Event // follows the last copy that used the half
	}
	current, used int
}

const (
	stagingBytes = 4 << 20 // of each half
	alignment    = 256     // of the driver's allocations, and of the parts that we cut from ours
)

func aligned(bytes int) int { return ints.RoundUp(bytes, alignment) }

func (g *gpu) startStaging() (err error) {
	for i := range g.staging.halves {
		half := &g.staging.halves[i]
		if half.memory, err = g.pinned(stagingBytes); err != nil {
			return err
		}
		if half.done, err = g.newEvent(); err != nil {
			return err
		}
	}
	return nil
}

// pinned returns host memory that the device can reach until it is closed.
func (g *gpu) pinned(bytes int) ([]byte, error) {
	memory, err := makeWithRoom(g, func() ([]byte, error) { return driver.AllocPinned(bytes) })
	if err == nil {
		g.onClose(func() error { return cu.MemFreeHost(unsafe.Pointer(&memory[0])) })
	}
	return memory, g.failed("an allocation of pinned memory", err)
}

// newEvent returns an event that lasts until the device is closed.
func (g *gpu) newEvent() (cu.Event, error) {
	event, err := makeWithRoom(g, func() (cu.Event, error) { return cu.MakeEvent(cu.DisableTiming) })
	if err == nil {
		g.onClose(func() error { return cu.DestroyEvent(&event) })
	}
	return event, g.failed("making an event", err)
}

// stage returns pinned memory for a copy of `bytes`, or for its first part.
func (g *gpu) stage(bytes int) ([]byte, error) {
	s := &g.staging
	bytes = min(bytes, stagingBytes)
	if s.used+bytes > stagingBytes {
		if err := s.halves[s.current].done.Record(g.main.stream); err != nil {
			return nil, err
		}
		s.current, s.used = 1-s.current, 0
		if err := s.halves[s.current].done.Synchronize(); err != nil {
			return nil, err
		}
	}
	part := s.halves[s.current].memory[s.used:][:bytes]
	s.used += aligned(bytes)
	return part, nil
}

// Upload implements kernel.Memory.
func (g *gpu) Upload(dst, host kernel.Buffer) error {
	defer runtime.KeepAlive(dst.Block)
	return g.do(func() error {
		address, err := g.address(dst)
		if err != nil {
			return err
		}
		g.counts.Uploads++
		g.counts.UploadedBytes += int64(dst.Size())
		return g.failed("an upload", g.upload(address, host.Bytes()[:dst.Size()]))
	})
}

func (g *gpu) upload(address uint64, data []byte) error {
	for len(data) > 0 {
		part, err := g.stage(len(data))
		if err != nil {
			return err
		}
		n := copy(part, data)
		if err := cu.MemcpyHtoDAsync(cu.DevicePtr(address), unsafe.Pointer(&part[0]), int64(n), g.main.stream); err != nil {
			return err
		}
		address, data = address+uint64(n), data[n:]
	}
	return nil
}

// Download implements kernel.Memory. After an error in an earlier kernel it leaves host alone.
func (g *gpu) Download(host, src kernel.Buffer) error {
	defer runtime.KeepAlive(src.Block)
	return g.do(func() error {
		address, err := g.address(src)
		if err != nil {
			return err
		}
		g.counts.Downloads++
		g.counts.DownloadedBytes += int64(src.Size())
		for data := host.Bytes()[:src.Size()]; len(data) > 0; {
			part, err := g.stage(len(data))
			if err == nil {
				err = cu.MemcpyDtoHAsync(unsafe.Pointer(&part[0]), cu.DevicePtr(address), int64(len(part)), g.main.stream)
			}
			if err != nil {
				return g.failed("a download", err)
			}
			if err := g.sync(); err != nil {
				return err
			}
			n := copy(data, part)
			address, data = address+uint64(n), data[n:]
		}
		return nil
	})
}

// Sync implements kernel.Memory.
func (g *gpu) Sync() error { return g.do(g.sync) }

func (g *gpu) sync() error {
	if err := g.main.stream.Synchronize(); err != nil {
		return g.failed("queued work", err)
	}
	g.staging.used = 0
	return g.takeFault(g.main.status)
}

//go:build gpu

package cuda

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"gorgonia.org/cu"

	"github.com/nn/nn/cuda/internal/driver"
	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/kernel"
)

// gpu is one open device, and the kernel.Managed memory of its Backend.
type gpu struct {
	settings
	name           string
	card           *card
	context        cu.CUContext
	processors     int  // streaming multiprocessors
	maxSharedBytes int  // of one block
	cooperative    bool // whether it can launch blocks together
	hasBFloat16    bool // in its tensor cores

	mu        sync.Mutex // guards the rest, and keeps the launches of one backend kernel together
	closed    bool
	capturing bool           // whether the stream is recording
	releases  []func() error // of everything taken from the driver, oldest first
	counts    kernel.Counts
	main      *queue // the only one
	heap      heap
	staging   staging
	workspace kernel.Buffer // what queue.scratch hands out
	idleLanes []*lane
	functions map[functionName]*function
	modules   map[string]cu.Module
	resources map[any]any // see resource
}

func count() (int, error) {
	if err := driver.Init(); err != nil {
		return 0, fmt.Errorf("the NVIDIA driver found no usable GPU: %w", err)
	}
	return cu.NumDevices()
}

func open(ordinal int, s settings) (*device.Device, error) {
	count, err := count()
	if err != nil {
		return nil, err
	}
	if ordinal < 0 || ordinal >= count {
		return nil, fmt.Errorf("the machine has %d GPUs, numbered from 0", count)
	}
	hardware, err := cu.GetDevice(ordinal)
	if err != nil {
		return nil, err
	}
	g := &gpu{
		settings: s, name: fmt.Sprintf("cuda:%d", ordinal), card: cardAt(ordinal), heap: newHeap(),
		functions: map[functionName]*function{}, modules: map[string]cu.Module{}, resources: map[any]any{},
	}
	if g.context, err = hardware.RetainPrimaryCtx(); err != nil {
		return nil, err
	}
	g.onClose(hardware.ReleasePrimaryCtx)
	if err := g.do(func() error { return g.start(hardware) }); err != nil {
		return nil, errors.Join(err, g.Close())
	}
	g.card.devices.Store(g, nil)
	return kernel.Attach(new(device.Device), g.main.backend), nil
}

func (g *gpu) start(hardware cu.Device) error {
	values, err := hardware.Attributes(cu.MultiprocessorCount, driver.MaxSharedBytes, cu.ComputeCapabilityMajor, cu.ComputeCapabilityMinor,
		driver.CanLaunchTogether)
	if err != nil {
		return err
	}
	g.processors, g.maxSharedBytes, g.cooperative = values[0], values[1], values[4] != 0
	major, minor := values[2], values[3]
	if major*10+minor < 75 {
		return fmt.Errorf("it has compute capability %d.%d, and the kernels need 7.5 or more", major, minor)
	}
	g.hasBFloat16 = major >= 8
	g.tensorCores = g.tensorCores && !g.noTF32 && major >= 8
	g.onClose(g.releaseHeap)
	if err := g.startStaging(); err != nil {
		return err
	}
	if g.main, err = g.newQueue(); err != nil {
		return err
	}
	g.main.status, err = g.newStatus()
	return err
}

// do runs f with the lock held and the context current. The driver keeps that for each OS thread.
func (g *gpu) do(f func() error) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return fmt.Errorf("%s is closed", g.name)
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cu.SetCurrentContext(g.context); err != nil {
		return g.failed("making its context current", err)
	}
	return f()
}

// failed says what the device was doing when the driver returned err, which may be nil.
func (g *gpu) failed(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %s failed: %w", g.name, doing, err)
}

// onClose makes Close call release, before those that were added earlier.
func (g *gpu) onClose(release func() error) { g.releases = append(g.releases, release) }

// resource returns what the device keeps under a comparable key, such as a library's handle or
// a plan for one geometry. The first call makes it with create, which may use onClose.
func resource[T any](g *gpu, key any, create func() T) T {
	kept, ok := g.resources[key].(T)
	if !ok {
		kept = create()
		g.resources[key] = kept
	}
	return kept
}

// Counts implements kernel.Managed.
func (g *gpu) Counts() kernel.Counts {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.sweep()
	return g.counts
}

// Close implements kernel.Managed. Closing again does nothing.
func (g *gpu) Close() error {
	var errs []error
	_ = g.do(func() error { // fails only if there is nothing left to release
		if g.main != nil {
			errs = append(errs, g.main.stream.Synchronize())
		}
		g.closed = true
		g.card.devices.Delete(g)
		g.card.recordings.Lock()
		defer g.card.recordings.Unlock()
		for _, release := range slices.Backward(g.releases) {
			errs = append(errs, release())
		}
		g.releases = nil
		return nil
	})
	return g.failed("closing", errors.Join(errs...))
}

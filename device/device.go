// Package device says where arrays live and moves them, always explicitly.
package device

import (
	"errors"

	"github.com/nn/nn/internal/array"
	_ "github.com/nn/nn/internal/cpu" // the kernels of array.Host
	"github.com/nn/nn/internal/kernel"
)

type handle = kernel.Handle

// Device is a processor and its memory: [CPU], or a GPU from cuda.Open.
type Device struct{ handle }

// Counts is what a device has done since it was opened.
type Counts = kernel.Counts

var host = kernel.Attach(new(Device), array.Host)

// CPU returns the host, where models and arrays are by default.
func CPU() *Device { return host }

// String returns a name such as "cpu" or "cuda:0".
func (d *Device) String() string {
	b, err := d.opened()
	if err != nil {
		return "no device"
	}
	return b.Name
}

func (d *Device) opened() (*kernel.Backend, error) {
	if d == nil || kernel.Of(d) == nil {
		return nil, errors.New("the device is nil or was never opened")
	}
	return kernel.Of(d), nil
}

// managed returns nil unless d is a GPU.
func (d *Device) managed() (m kernel.Managed) {
	if b, err := d.opened(); err == nil {
		m, _ = b.Memory.(kernel.Managed)
	}
	return m
}

// Sync waits for the work queued on the device and returns the first error in it.
func (d *Device) Sync() error {
	b, err := d.opened()
	if err != nil {
		return err
	}
	return b.Sync()
}

// Counts returns the device's launches, transfers and memory. The CPU's are all zero.
func (d *Device) Counts() Counts {
	if m := d.managed(); m != nil {
		return m.Counts()
	}
	return Counts{}
}

// Close frees everything on a GPU, after which using its arrays and models is an error.
// On the CPU, or a nil device, it does nothing.
func (d *Device) Close() error {
	if m := d.managed(); m != nil {
		return m.Close()
	}
	return nil
}

// Package cuda runs models on NVIDIA GPUs.
//
// It works in programs built with the tag gpu, which need cgo and CUDA 12 or 13 headers to build
// and only the NVIDIA driver to run. docs/gpu.md has the command. Without the tag, [Open] says so.
package cuda

import (
	"errors"
	"fmt"

	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/option"
)

// Option changes how [Open] sets up a GPU.
type Option func(*settings)

type settings struct{ ownKernels, noTF32, unordered, tensorCores, cuBLAS12 bool }

// OwnKernels leaves cuBLAS and cuDNN unused. [Libraries] says which a device uses.
func OwnKernels() Option { return func(s *settings) { s.ownKernels = true } }

// Unordered gives up repeatable results for speed. Gradients that meet in one element are added in the
// order of their arrival, and each large convolution is timed on first use and goes to cuDNN if that wins.
// By default a seeded run gives the same bits each time, on the same kind of GPU with the same libraries.
func Unordered() Option { return func(s *settings) { s.unordered = true } }

// NoTF32 keeps float32 at its full precision everywhere. Otherwise, as in PyTorch, cuBLAS's recurrent
// products and cuDNN's convolutions may round their operands to 10 bits, which is faster.
func NoTF32() Option { return func(s *settings) { s.noTF32 = true } }

// TensorCores gives up precision for speed: attention and large products round their float32 operands to TF32's
// 10 bits. It changes nothing under [NoTF32], or on a GPU of compute capability below 8.0, which has no TF32.
// Its kernels for attention have never run on hardware.
func TensorCores() Option { return func(s *settings) { s.tensorCores = true } }

// CuBLAS12 allows that version, which has never run on hardware, where cuBLAS 13 is missing or does not start.
func CuBLAS12() Option { return func(s *settings) { s.cuBLAS12 = true } }

// Count returns how many GPUs the program can open: 0 if it has no driver, or lacks the tag.
func Count() int {
	n, _ := count()
	return n
}

// Open returns the GPU with the given number, from 0, for nn.On and the device's own methods.
// Each call gives a separate device, with its own arrays and counts. Close it to free its memory.
func Open(ordinal int, options ...Option) (*device.Device, error) {
	var s settings
	for option := range option.Given(options) {
		option(&s)
	}
	d, err := open(ordinal, s)
	if err != nil {
		return nil, fmt.Errorf("cannot open cuda:%d: %w", ordinal, err)
	}
	return d, nil
}

// Library is a device's use of one of NVIDIA's libraries. Without it, the device runs kernels of our own.
type Library struct {
	Name   string // "cuBLAS" or "cuDNN"
	File   string // the one in use, such as "libcublas.so.13"
	Unused error  // why none is, or nil
}

// String gives the name, and the file or the reason.
func (l Library) String() string {
	if l.Unused != nil {
		return fmt.Sprintf("%s is not used: %v", l.Name, l.Unused)
	}
	return l.Name + " is " + l.File
}

// Libraries says which libraries a GPU uses, and why not. It starts any that are yet to be needed.
// The CPU has none.
func Libraries(d *device.Device) ([]Library, error) {
	if d == nil || kernel.Of(d) == nil {
		return nil, errors.New("cannot list libraries: the device is nil or was never opened")
	}
	return librariesOf(kernel.Of(d))
}

// Package cuda runs models on NVIDIA GPUs.
//
// It works in programs built with the tag gpu, which need cgo and CUDA 12 or 13 headers to build
// and only the NVIDIA driver to run. docs/gpu.md has the command. Without the tag, [Open] says so.
package cuda

import (
	"fmt"

	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/option"
)

// Option changes how [Open] sets up a GPU.
type Option func(*settings)

type settings struct{ ownKernels, noTF32 bool }

// OwnKernels leaves cuBLAS and cuDNN unused. By default they are used where the dynamic loader finds them.
func OwnKernels() Option { return func(s *settings) { s.ownKernels = true } }

// NoTF32 keeps float32 at its full precision everywhere. By default, as in PyTorch, cuDNN's convolutions
// and cuBLAS's recurrent products may round their operands to 10 bits, which is faster.
func NoTF32() Option { return func(s *settings) { s.noTF32 = true } }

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

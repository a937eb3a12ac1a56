//go:build gpu

package main

import (
	"github.com/nn/nn/cuda"
	"github.com/nn/nn/device"
	"github.com/nn/nn/dist"
)

func init() {
	devices["cuda"] = func(g *dist.Group) (*device.Device, error) { return g.GPU() }
	devices["cuda-unordered"] = func(g *dist.Group) (*device.Device, error) { return g.GPU(cuda.Unordered()) }
	devices["cuda-tf32"] = func(g *dist.Group) (*device.Device, error) { return g.GPU(cuda.TensorCores()) }
}

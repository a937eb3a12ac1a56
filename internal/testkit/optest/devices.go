package optest

import "github.com/nn/nn/device"

// gpus opens the devices that build tags add.
var gpus = func() []*device.Device { return nil }

// Devices lists the CPU and then every other device built in.
func Devices() []*device.Device { return append([]*device.Device{device.CPU()}, gpus()...) }

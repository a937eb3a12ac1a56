//go:build gpu

package optest

import (
	"sync"

	"github.com/nn/nn/cuda"
	"github.com/nn/nn/device"
)

func init() {
	gpus = sync.OnceValue(func() []*device.Device {
		gpu, err := cuda.Open(0)
		if err != nil {
			panic(err)
		}
		return []*device.Device{gpu}
	})
}

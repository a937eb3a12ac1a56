//go:build !gpu

package cuda

import (
	"errors"

	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/kernel"
)

func count() (int, error) { return 0, nil }

func librariesOf(*kernel.Backend) ([]Library, error) { return nil, nil }

func open(int, settings) (*device.Device, error) {
	return nil, errors.New("this program was built without GPU support; build it with `go build -tags gpu`, " +
		"or with `scripts/with-cuda go build` unless CUDA 12 is in /usr/local/cuda (see docs/gpu.md)")
}

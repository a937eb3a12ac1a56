//go:build !gpu

package cuda

import (
	"strings"
	"testing"

	"github.com/nn/nn/device"
)

func TestTheCPUHasNoLibraries(t *testing.T) {
	if all, err := Libraries(device.CPU()); all != nil || err != nil {
		t.Errorf("got %v, %v", all, err)
	}
	for _, d := range []*device.Device{nil, {}} {
		if _, err := Libraries(d); err == nil || !strings.Contains(err.Error(), "never opened") {
			t.Errorf("got error %v", err)
		}
	}
}

func TestOpenSaysHowToBuild(t *testing.T) {
	if _, err := Open(0); err == nil || !strings.Contains(err.Error(), "-tags gpu") {
		t.Fatalf("got error %v", err)
	}
}

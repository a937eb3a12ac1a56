//go:build !mpi

package dist

import (
	"testing"

	"github.com/nn/nn/internal/testkit/optest"
)

func TestOpenSaysHowToBuild(t *testing.T) {
	_, err := Open()
	optest.WantError(t, err, "-tags mpi", "libopenmpi-dev")
}

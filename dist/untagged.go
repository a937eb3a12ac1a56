//go:build !mpi

package dist

import (
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/ranks"
)

func connect() (_ *ranks.Group, _ place) {
	fail.With("this program was built without MPI; install Open MPI (on Debian: apt-get install libopenmpi-dev openmpi-bin pkg-config) " +
		"and build it with `go build -tags mpi` (see docs/distributed.md)")
	return
}

//go:build mpi

package dist

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/nn/nn/dist/internal/mpi"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/ranks"
)

func connect() (*ranks.Group, place) {
	var allowed unix.CPUSet
	fail.Check(unix.SchedGetaffinity(0, &allowed))
	world := fail.Must(mpi.Open())
	here := place{machine: world.Machine, threads: runtime.GOMAXPROCS(0)}
	for p := range 8 * int(unsafe.Sizeof(allowed)) {
		if allowed.IsSet(p) {
			here.processors = append(here.processors, p)
		}
	}
	return ranks.New(world, world.Rank, world.Size), here
}

// Package dist trains one model in several processes, on one machine or many. Each process, or rank,
// runs the same program under mpirun, and works on its share of every batch.
//
// It works in programs built with the tag mpi, which need cgo and Open MPI, on Linux.
// docs/distributed.md has the commands. Without the tag, [Open] says so.
package dist

import (
	"fmt"
	"os"
	"runtime"

	"github.com/nn/nn/cuda"
	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/ranks"
	"github.com/nn/nn/train"
)

// Group is this process's place among the ranks of a job. It serves one goroutine at a time, with
// all its trainers. A nil Group is a process on its own, so a program may open one only when asked to.
type Group struct {
	ranks     *ranks.Group
	localRank int
}

// Open joins the job that started this process, once. It sets GOMAXPROCS to this rank's share of
// the processors that it may use, unless the environment variable is set.
func Open() (_ *Group, err error) {
	defer fail.Guard("dist", &err)
	all, here := connect()
	g, threads := join(all, here)
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(threads)
	}
	return g, nil
}

// Across is the option that makes a trainer one of the group's. Every rank must then make the same
// calls of it. Fit and Evaluate take equal loaders, and share out each batch; Step takes this rank's
// share, or no arrays for an empty one. All start from rank 0's weights, and get the same results.
func Across(g *Group) train.Option { return train.Among(g.all()) }

func (g *Group) all() *ranks.Group {
	if g == nil {
		return nil
	}
	return g.ranks
}

// Rank returns the number of this process, from 0. Rank 0 is the one to print and save.
func (g *Group) Rank() int { return g.all().Rank() }

// Size returns how many ranks there are.
func (g *Group) Size() int { return g.all().Size() }

// LocalRank returns the number of this process among those on its machine, from 0.
func (g *Group) LocalRank() int {
	if g == nil {
		return 0
	}
	return g.localRank
}

// GPU opens the GPU whose number is the local rank. With more ranks than GPUs in sight, they go round.
func (g *Group) GPU(options ...cuda.Option) (*device.Device, error) {
	return cuda.Open(g.LocalRank()%max(1, cuda.Count()), options...)
}

// Sum returns the sum over the ranks of each value, once all have called it with as many.
func (g *Group) Sum(values ...float64) (_ []float64, err error) {
	defer fail.Guard("dist: sum", &err)
	sums := make([]float64, len(values))
	for rank, m := range g.all().Gather("summing values", nil, ranks.Bytes(values)) {
		theirs := ranks.Numbers[float64](m[0])
		if len(theirs) != len(values) {
			return nil, fmt.Errorf("rank %d has %d values, but rank %d has %d", rank, len(theirs), g.Rank(), len(values))
		}
		for i, v := range theirs {
			sums[i] += v
		}
	}
	return sums, nil
}

// Close waits for every rank to close. If others are still training, all get an error instead,
// and the job fails when this process exits. Closing again does nothing.
func (g *Group) Close() (err error) {
	defer fail.Guard("dist", &err)
	return g.all().Close()
}

//go:build gpu

package cuda

import (
	"errors"
	"time"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/kernel"
)

// maxOwnConv is the most multiplications for which a pass is too short to be worth timing.
const maxOwnConv = 1 << 22

// cuDNNWayFor returns nil where our own kernels are the fastest, or cuDNN cannot take the pass.
// It times the ways when it first meets a problem, which is never in a recording.
func (q *queue) cuDNNWayFor(c *convolution) *cudnnWay {
	if q.err != nil || c.positions() <= maxOwnConv/c.w.Len || !c.suitsCuDNN() || !q.has(cuDNN) {
		return nil
	}
	way := resource(q.gpu, c.convProblem, func() *cudnnWay { return q.fastestWay(c) })
	if way == nil || q.err != nil {
		return nil
	}
	mark := q.scratchUsed
	q.scratch(tensor.Uint8, way.workspaceBytes)
	q.releaseScratch(mark)
	if lacksMemory(q.err) { // the device has filled up since the trial
		q.err, q.resources[c.convProblem] = nil, (*cudnnWay)(nil)
		return nil
	}
	return way
}

// fastestWay passes over any way that refuses or runs out of memory, and leaves no memory taken.
func (q *queue) fastestWay(c *convolution) (best *cudnnWay) {
	least := q.trial(func() { q.convolveOwn(c) })
	for _, way := range q.cuDNNWays(c) {
		if took := q.trial(func() { q.convolveWithCuDNN(c, way) }); took < least {
			best, least = way, took
		}
	}
	return best
}

const never = time.Duration(1<<63 - 1)

// trial is timeOf with a workspace of its own. It returns never if run cannot be used.
func (q *queue) trial(run func()) time.Duration {
	if q.err != nil {
		return never
	}
	workspace, used := q.workspace, q.scratchUsed
	q.workspace, q.scratchUsed = kernel.Buffer{}, 0
	took := q.timeOf(run)
	taken := q.workspace
	q.workspace, q.scratchUsed = workspace, used
	if lacksMemory(q.err) || errors.As(q.err, new(*libraryError)) { // an algorithm may refuse only when it is run
		q.err, took = nil, never
	}
	if !taken.IsZero() {
		q.free(taken)
		q.fail(q.failed("releasing a workspace", q.reclaim()))
	}
	return took
}

// timeOf returns how long the device takes over what run queues, once that is warm.
func (q *queue) timeOf(run func()) time.Duration {
	const repeats, long = 4, time.Millisecond
	mean := func(n int) time.Duration {
		start := time.Now()
		for range n {
			mark := q.scratchUsed
			run()
			q.releaseScratch(mark)
		}
		q.fail(q.failed("timing a convolution", q.stream.Synchronize()))
		return time.Since(start) / time.Duration(n)
	}
	mean(1)
	if once := mean(1); once > long {
		return once
	}
	return min(mean(repeats), mean(repeats))
}

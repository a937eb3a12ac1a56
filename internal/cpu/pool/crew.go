package pool

import (
	"errors"
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"
)

const (
	maxWorkers = 256
	cacheLine  = 64

	// spinTime bridges the serial stretches of a training step. Waking a sleeper
	// takes about a third of it.
	spinTime = 200 * time.Microsecond
	// yieldTime is the longest that a spinning goroutine keeps others from running.
	yieldTime = 20 * time.Microsecond
	// pollsPerLook spares most polls the wait for the clock.
	pollsPerLook = 64
)

// job is the work of one call.
type job struct {
	work           interface{ do(worker, task int, j job) }
	tasks, size, n int // n is of items or of scratch
}

// worker is one member of the crew. Worker 0 is whichever goroutine made the call.
//
// Moving a cache line between distant cores takes over 100 ns, and a small call does little else. So all that
// a worker needs to start is on one line, and what seldom changes is on another.
type worker struct {
	share atomic.Uint64 // its unclaimed tasks: first<<32 | end
	job   job           // is read only by one who holds a task of the share, which keeps the call from returning
	_     [2*cacheLine - 8 - unsafe.Sizeof(job{})]byte

	asleep atomic.Bool
	wakeUp chan struct{}
	_      [2*cacheLine - 16]byte
}

type team struct {
	workers [maxWorkers]worker
	taken   atomic.Bool
	started int
	owed    int64 // what done will be when the call may return
	failure atomic.Pointer[any]
	_       [2 * cacheLine]byte
	done    atomic.Int64 // the tasks that workers other than 0 have ever finished
	_       [2 * cacheLine]byte
}

// crew is on the heap, which aligns anything so large to a page.
var crew = &make([]team, 1)[0]

// enlist returns how many workers the caller gets. If more than one, it must call crew.run.
func enlist(tasks int) int {
	if tasks < 2 || crew.taken.Load() {
		return 1
	}
	size := min(tasks, Workers())
	if size > 1 && crew.taken.CompareAndSwap(false, true) {
		return size
	}
	return 1
}

func (t *team) run(j job) {
	for ; t.started < j.size; t.started++ {
		t.workers[t.started].wakeUp = make(chan struct{}, 1)
		if t.started > 0 {
			go t.serve(t.started)
		}
	}
	t.owed += int64(j.tasks)
	for id := j.size - 1; id >= 0; id-- {
		from, to := Span(j.tasks, j.size, id)
		w := &t.workers[id]
		w.job = j
		w.share.Swap(uint64(from)<<32 | uint64(to)) // see sleepUnless
		w.wake()
	}
	defer t.finish(j)
	t.drain(0, j)
}

func (t *team) finish(j job) {
	t.workers[0].await(func() bool { return t.done.Load() == t.owed })
	for id := 0; id < j.size && !j.hasOneEach(); id++ {
		t.workers[id].job = job{}
	}
	failure := t.failure.Load()
	if failure != nil {
		t.failure.Store(nil)
	}
	t.taken.Store(false)
	if failure != nil {
		panic(*failure)
	}
}

func (j job) hasOneEach() bool { return j.tasks == j.size }

func (t *team) serve(id int) {
	defer func() { go t.serve(id) }() // a task has called runtime.Goexit
	w := &t.workers[id]
	for {
		w.await(func() bool { share := w.share.Load(); return uint32(share>>32) < uint32(share) })
		t.drain(id, job{})
	}
}

// drain runs a worker's own share, then what the others have not yet claimed of theirs.
// Only the caller knows the job beforehand. The first claim of any other proves that it belongs
// to a job, which cannot end before its tasks are counted as done.
func (t *team) drain(id int, j job) {
	done, exiting := int64(0), true
	defer func() {
		if id == 0 {
			t.owed -= done
			if exiting { // a task has called runtime.Goexit, and finish will wait for the rest
				t.drain(0, j)
			}
		} else if done > 0 {
			t.done.Add(done)
			t.workers[0].wake()
		}
	}()
	for i := 0; i == 0 || i < j.size; i++ {
		owner := id
		if i > 0 {
			if owner = (id + i) % j.size; owner == 0 && j.hasOneEach() {
				continue // the caller is at work on it
			}
		}
		w := &t.workers[owner]
		for task, ok := w.claim(i > 0); ok; task, ok = w.claim(i > 0) {
			if j = w.job; j.hasOneEach() {
				w.job = job{} // while its line is here
			}
			done++
			t.do(id, task, j)
		}
	}
	exiting = false
}

var errExited = errors.New("a function that ran on another core called runtime.Goexit")

func (t *team) do(id, task int, j job) {
	returned := false
	defer func() {
		if r := recover(); r != nil {
			t.fail(r)
		} else if !returned && id > 0 {
			t.fail(errExited)
		}
	}()
	j.work.do(id, task, j)
	returned = true
}

func (t *team) fail(failure any) { t.failure.CompareAndSwap(nil, &failure) }

// claim takes the first task of the share, or the last for a thief.
func (w *worker) claim(steal bool) (task int, ok bool) {
	for {
		share := w.share.Load()
		first, end := uint32(share>>32), uint32(share)
		switch {
		case first == end:
			return 0, false
		case steal && w.share.CompareAndSwap(share, share-1):
			return int(end - 1), true
		case !steal && w.share.CompareAndSwap(share, share+1<<32):
			return int(first), true
		}
	}
}

// await returns once ready does. Whoever makes it so calls wake afterwards.
func (w *worker) await(ready func() bool) {
	for !spin(ready, spinTime) {
		w.sleepUnless(ready)
	}
}

// sleepUnless swaps where Go's memory model asks only for a store. QEMU's arm64 on x86 lets a load
// pass an atomic store, which would lose a wake-up.
func (w *worker) sleepUnless(ready func() bool) {
	w.asleep.Swap(true)
	if !ready() || !w.asleep.CompareAndSwap(true, false) {
		<-w.wakeUp
	}
}

func (w *worker) wake() {
	if w.asleep.Load() && w.asleep.CompareAndSwap(true, false) {
		w.wakeUp <- struct{}{}
	}
}

var epoch = time.Now()

// spin polls ready for up to limit.
func spin(ready func() bool, limit time.Duration) bool {
	if ready() {
		return true
	}
	start := time.Since(epoch)
	for now, yielded := start, start; now-start < limit; now = time.Since(epoch) {
		for range pollsPerLook {
			if ready() {
				return true
			}
		}
		if now-yielded > yieldTime {
			runtime.Gosched()
			yielded = now
		}
	}
	return false
}

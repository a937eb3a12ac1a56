// Package pool spreads a kernel's work over the processors and lends it scratch memory.
//
// One call at a time has the workers. A call that finds them taken, because it is nested
// or concurrent, runs the same tasks itself, so results never depend on who ran what.
package pool

import "runtime"

// Workers returns how many goroutines may share a job, the caller included.
func Workers() int { return min(runtime.GOMAXPROCS(0), maxWorkers) }

// Run calls do for each task in [0, tasks), in any order and perhaps at once, and returns
// when all have. Tasks must not wait for each other. A task's panic is raised on the caller.
//
// Each worker starts on its own contiguous share, so calls that split the same data the
// same way find it in the same core's cache.
func Run(tasks int, do func(task int)) {
	if size := enlist(tasks); size > 1 {
		crew.run(job{work: plainWork(do), tasks: tasks, size: size})
		return
	}
	for task := range tasks {
		do(task)
	}
}

// RunWith is Run with n elements of scratch, of unspecified contents, for each task.
// T must hold no pointers.
func RunWith[T any](tasks, n int, do func(task int, scratch []T)) {
	if size := enlist(tasks); size > 1 {
		crew.run(job{scratchWork[T](do), tasks, size, n})
		return
	}
	loan := Borrow[T](n)
	defer loan.Return()
	for task := range tasks {
		do(task, loan.Data)
	}
}

// For calls do on Parts(n, grain) ranges that cover [0, n), as Run does.
//
// A closure passed to this package lives on the heap. Where small inputs must not
// allocate, test Parts first and make the closure in a function of its own.
func For(n, grain int, do func(from, to int)) {
	parts := Parts(n, grain)
	if size := enlist(parts); size > 1 {
		crew.run(job{spanWork(do), parts, size, n})
		return
	}
	for part := range parts {
		do(Span(n, parts, part))
	}
}

// These are the work of Run, RunWith and For.
type (
	plainWork          func(task int)
	scratchWork[T any] func(task int, scratch []T)
	spanWork           func(from, to int)
)

func (w plainWork) do(_, task int, _ job) { w(task) }
func (w spanWork) do(_, task int, j job)  { w(Span(j.n, j.tasks, task)) }

func (w scratchWork[T]) do(worker, task int, j job) {
	loan := borrowFrom[T](&workerShelves[worker].store, j.n)
	defer loan.Return()
	w(task, loan.Data)
}

// partsPerWorker lets the others make up for a worker that starts late.
const partsPerWorker = 4

// Parts returns how many ranges For cuts n items into: each has at least grain items,
// unless it is the only one. A grain should be worth about 3 µs.
func Parts(n, grain int) int {
	most := n / max(grain, 1)
	if most < 2 {
		return min(n, 1)
	}
	workers := Workers()
	if workers == 1 || most < workers {
		return min(most, workers)
	}
	return min(most/workers, partsPerWorker) * workers
}

// Span returns one of parts nearly equal ranges that cover [0, n).
func Span(n, parts, part int) (from, to int) {
	size, extra := n/parts, n%parts
	return part*size + min(part, extra), (part+1)*size + min(part+1, extra)
}

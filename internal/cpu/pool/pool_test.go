package pool

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"
)

func setWorkers(t *testing.T, n int) {
	old := runtime.GOMAXPROCS(n)
	t.Cleanup(func() { runtime.GOMAXPROCS(old) })
}

func coversOnce(t *testing.T, n, grain int) {
	visits := make([]int, n)
	For(n, grain, func(from, to int) {
		if to-from < min(grain, n) {
			t.Errorf("range [%d, %d) of %d is under the grain %d", from, to, n, grain)
		}
		for i := from; i < to; i++ {
			visits[i]++
		}
	})
	if slices.ContainsFunc(visits, func(v int) bool { return v != 1 }) {
		t.Errorf("%d items, grain %d: visits %v", n, grain, visits)
	}
}

func TestForCoversEachItemOnce(t *testing.T) {
	for _, workers := range []int{1, 2, 7, 3} {
		setWorkers(t, workers)
		for i := range 2000 {
			coversOnce(t, i%97, i%11)
		}
	}
}

func TestConcurrentAndNestedCalls(t *testing.T) {
	setWorkers(t, 4)
	var callers sync.WaitGroup
	for range 6 {
		callers.Go(func() {
			for i := range 300 {
				Run(i%5, func(task int) { coversOnce(t, 10*task, 2) })
			}
		})
	}
	callers.Wait()
}

// meet runs two tasks that can only finish if two goroutines take them.
func meet(t *testing.T, then func(task int)) {
	var arrived atomic.Int32
	both := make(chan struct{})
	Run(2, func(task int) {
		if arrived.Add(1) == 2 {
			close(both)
		}
		select {
		case <-both:
			then(task)
		case <-time.After(time.Minute):
			t.Error("no worker came")
		}
	})
}

func TestWorkersSleepAndWake(t *testing.T) {
	setWorkers(t, 2)
	for range 5 {
		meet(t, func(task int) { time.Sleep(time.Duration(task) * 5 * spinTime) })
		for deadline := time.Now().Add(time.Minute); !crew.workers[1].asleep.Load(); time.Sleep(spinTime) {
			if time.Now().After(deadline) {
				t.Fatal("an idle worker keeps spinning")
			}
		}
	}
}

// A worker is woken, over and over, just as it falls asleep.
func TestNoWakeUpIsLost(t *testing.T) {
	setWorkers(t, 2)
	const rounds = 30_000
	w := &worker{wakeUp: make(chan struct{}, 1)}
	var asked, given, seen struct {
		atomic.Int64
		_ [2 * cacheLine]byte
	}
	go func() {
		for round := range int64(rounds) {
			ready := func() bool { return given.Load() > round }
			asked.Add(1)
			for range round % 64 {
				asked.Load()
			}
			for w.sleepUnless(ready); !ready(); {
				w.sleepUnless(ready)
			}
			seen.Add(1)
		}
	}()
	for round := range int64(rounds) {
		if !spin(func() bool { return asked.Load() > round }, time.Minute) {
			t.Fatalf("round %d never began", round)
		}
		given.Add(1)
		w.wake()
		if !spin(func() bool { return seen.Load() > round }, time.Minute) {
			t.Fatalf("the worker slept through its wake-up in round %d", round)
		}
	}
}

func TestCallerTakesOverFromAbsentWorker(t *testing.T) {
	absent := &team{started: 3}
	for _, tasks := range []int{10, 3} {
		done := 0
		absent.run(job{work: plainWork(func(int) { done++ }), tasks: tasks, size: 3})
		if done != tasks {
			t.Errorf("%d of %d tasks ran", done, tasks)
		}
		for id := range 3 {
			if absent.workers[id].job.work != nil {
				t.Errorf("after %d tasks, worker %d keeps their memory alive", tasks, id)
			}
		}
	}
}

func TestAWorkerStartsFromOneCacheLine(t *testing.T) {
	w := &crew.workers[1]
	if first := uintptr(unsafe.Pointer(w)) % cacheLine; first+unsafe.Offsetof(w.job)+unsafe.Sizeof(w.job) > cacheLine {
		t.Errorf("its share and job start %d bytes into a line, and do not end in it", first)
	}
}

func TestPanicReachesCaller(t *testing.T) {
	setWorkers(t, 2)
	for _, failing := range []int{1, 0, 1} {
		func() {
			defer func() {
				if got := recover(); got != failing {
					t.Errorf("recovered %v, want %d", got, failing)
				}
			}()
			meet(t, func(task int) {
				if task == failing {
					panic(task)
				}
			})
		}()
	}
}

// A test's t.Fatal, in a task, calls runtime.Goexit.
func TestAWorkerThatExitsIsReportedAndReplaced(t *testing.T) {
	setWorkers(t, 2)
	defer meet(t, func(int) {})
	defer func() {
		if got := recover(); got != any(errExited) {
			t.Errorf("recovered %v, want %v", got, errExited)
		}
	}()
	meet(t, func(task int) {
		if task == 1 {
			runtime.Goexit()
		}
	})
}

func TestACallerThatExitsLeavesNoTasks(t *testing.T) {
	for _, failure := range []any{nil, "a task's cleanup fails"} {
		absent := &team{started: 2}
		done, exited := 0, make(chan any)
		task := func(int) {
			if done++; failure != nil {
				defer panic(failure)
			}
			runtime.Goexit()
		}
		go func() {
			defer func() { exited <- recover() }()
			absent.run(job{work: plainWork(task), tasks: 6, size: 2})
		}()
		select {
		case got := <-exited:
			if done != 6 || got != failure {
				t.Errorf("%d of 6 tasks ran; recovered %v, want %v", done, got, failure)
			}
		case <-time.After(time.Minute):
			t.Error("the caller waits for tasks that nobody has taken")
		}
	}
}

func TestTasksHaveScratchToThemselves(t *testing.T) {
	setWorkers(t, 4)
	RunWith(200, 33, func(task int, scratch []int) {
		for i := range scratch {
			scratch[i] = task
		}
		runtime.Gosched()
		if len(scratch) != 33 || slices.Min(scratch) != task || slices.Max(scratch) != task {
			t.Errorf("task %d has scratch %v", task, scratch)
		}
	})
}

func TestScratchOutlivesCollections(t *testing.T) {
	first := Borrow[float32](1 << 21)
	first.Return()
	runtime.GC()
	runtime.GC()
	second := Borrow[float32](1 << 21)
	defer second.Return()
	if p := &second.Data[0]; p != &first.Data[0] || uintptr(unsafe.Pointer(p))%cacheLine != 0 {
		t.Errorf("borrowed %p after %p, want the same aligned block", p, &first.Data[0])
	}
}

func TestIdleScratchIsDropped(t *testing.T) {
	var s store
	s.put(s.take(10))
	for _, want := range []int{1, 0} {
		if s.sweep(); len(s.spares) != want {
			t.Errorf("%d blocks kept, want %d", len(s.spares), want)
		}
	}
}

// BenchmarkHandOver times a call whose two tasks meet, and so run on two cores.
func BenchmarkHandOver(b *testing.B) {
	if Workers() < 2 {
		b.Skip("needs two cores")
	}
	var arrived atomic.Int64
	wait := func(int) {
		for goal := (arrived.Add(1) + 1) &^ 1; arrived.Load() < goal; {
			continue
		}
	}
	for b.Loop() {
		Run(2, wait)
	}
}

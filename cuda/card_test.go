//go:build gpu

package cuda

import (
	"runtime"
	"testing"

	"gorgonia.org/cu"
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/kernel"
)

// occupy takes all of the GPU's memory but for some room, and returns a function that frees it into g's cache.
func occupy(t *testing.T, g *gpu, room int) (free func()) {
	var blocks []kernel.Buffer
	check(t, g.do(func() error {
		for err := g.reclaim(); err == nil; {
			const part = 256 << 10
			left, _, err := cu.MemInfo()
			if err != nil || int(left) < room+part {
				return err
			}
			blocks = append(blocks, must(g.alloc(tensor.Uint8, part)))
		}
		return nil
	}))
	return func() {
		for _, b := range blocks {
			g.Free(b)
		}
	}
}

// counting is a job that adds 1 to x. It calls meanwhile whenever it is not replayed.
func counting(g *gpu, meanwhile func()) (job kernel.Job, count func() float64) {
	x, one := uploaded(g, numbers(tensor.Float32, 0)), uploaded(g, numbers(tensor.Float32, 1))
	job = kernel.Job{ID: 1, Buffers: []kernel.Buffer{x, one}, Head: func(b *kernel.Backend) error {
		meanwhile()
		return kernel.Run(b, kernel.Binary{Fn: kernel.Add, Dst: x, A: x, B: one, Shape: []int{1}, AStrides: []int{1}, BStrides: []int{1}})
	}}
	return job, func() float64 { return floatsOf(downloaded(g, x))[0] }
}

func TestCachedMemoryMakesRoom(t *testing.T) {
	if !withMocks(t, allFiles) {
		return
	}
	for _, owner := range []string{"its own", "another device's"} {
		g := ownGPU(t, Unordered())
		hoarder := map[string]*gpu{"its own": g, "another device's": ownGPU(t)}[owner]
		x, l, runs := must(g.Alloc(tensor.Float32, 1)), must(g.NewLane()), 0
		job, _ := counting(g, func() { runs++ })
		check(t, l.Run(job))
		for name, use := range map[string]func() error{
			"an array":  func() error { g.Free(must(g.Alloc(tensor.Uint8, 3<<20))); return nil },
			"a module":  func() error { return kernel.Run(g.main.backend, kernel.Fill{Dst: x}) },
			"a graph":   func() error { return l.Run(job) },
			"an event":  func() error { _, err := g.Pin(8); return err },
			"a library": func() error { return must(g.libraries())[0].Unused },
			"a device":  func() error { return must(Open(0)).Close() },
		} {
			occupy(t, hoarder, 0)()
			if err := use(); err != nil {
				t.Fatalf("%s cache leaves no room for %s: %v", owner, name, err)
			}
		}
		before := runs
		if check(t, l.Run(job)); runs != before {
			t.Fatalf("%s cache left no room to record the job", owner)
		}
		check(t, hoarder.Close())
		check(t, g.Close())
	}
}

func TestAJobRunsWithoutRoomForItsGraph(t *testing.T) {
	if !withMocks(t, nil) {
		return
	}
	g := ownGPU(t)
	job, count := counting(g, func() {})
	l := must(g.NewLane())
	check(t, l.Run(job))
	defer occupy(t, g, 0)()
	for range 5 {
		check(t, l.Run(job))
	}
	if got := count(); got != 6 {
		t.Fatalf("it ran %v times, want 6", got)
	}
	wantError(t, kernel.Run(g.main.backend, kernel.Fill{Dst: job.Buffers[0]}), "out of memory: asked for room for the move kernels")
}

func TestClosingADeviceWaitsForAnothersRecording(t *testing.T) {
	if !withMocks(t, allFiles) {
		return
	}
	g, other, closed := ownGPU(t), ownGPU(t), make(chan error, 1)
	check(t, must(other.libraries())[0].Unused)
	job, count := counting(g, func() {
		if !g.capturing {
			return
		}
		go func() { closed <- other.Close() }()
		for len(closed) == 0 && g.card.recordings.TryRLock() { // until Close has finished, or waits
			g.card.recordings.RUnlock()
			runtime.Gosched()
		}
	})
	l := must(g.NewLane())
	for range 3 {
		check(t, l.Run(job))
	}
	if check(t, <-closed); count() != 3 {
		t.Fatalf("it ran %v times, want 3", count())
	}
}

//go:build gpu

package cuda

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/ebitengine/purego"
	"gorgonia.org/cu"
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
)

// ownGPU opens a device whose counts and memory are the test's alone.
func ownGPU(t testing.TB, options ...Option) *gpu {
	g := openGPU(0, options...)
	t.Cleanup(func() { check(t, g.Close()) })
	return g
}

func uploaded(g *gpu, host kernel.Buffer) kernel.Buffer {
	b := must(g.Alloc(host.Dtype, host.Len))
	return must(b, g.Upload(b, host))
}

func downloaded(g *gpu, b kernel.Buffer) kernel.Buffer {
	host := blank(b.Dtype, b.Len)
	return must(host, g.Download(host, b))
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got error %v, want one with %q", err, part)
	}
}

// inChild runs the calling test again in another process, where it reports true. Here it returns that one's output.
func inChild(t *testing.T, env ...string) (child bool, output string, err error) {
	if os.Getenv("NN_TEST_CHILD") != "" {
		return true, "", nil
	}
	cmd := exec.Command(os.Args[0], "-test.v", "-test.run", "^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
	cmd.Env = append(append(os.Environ(), "NN_TEST_CHILD=1"), env...)
	text, err := cmd.CombinedOutput()
	return false, string(text), err
}

func TestNoDeviceIsAnError(t *testing.T) {
	_, err := Open(99)
	if child, output, exit := inChild(t, "CUDA_VISIBLE_DEVICES="); child {
		wantError(t, err, "found no usable GPU: NoDevice")
	} else if wantError(t, err, "cannot open cuda:99: the machine has"); exit != nil || !strings.Contains(output, "--- PASS") {
		t.Fatalf("without a GPU: %v\n%s", exit, output)
	}
}

func TestMisuseIsAnErrorAndTheDeviceStillWorks(t *testing.T) {
	g := ownGPU(t)
	x, freed := uploaded(g, numbers(tensor.Float32, 1, 2)), must(g.Alloc(tensor.Float32, 2))
	g.Free(freed)
	g.Free(freed)
	for part, dst := range map[string]kernel.Buffer{
		"has been freed": freed, "host memory": blank(tensor.Float32, 2), "another device": must(ownGPU(t).Alloc(tensor.Float32, 2)),
	} {
		wantError(t, kernel.Run(g.main.backend, kernel.Copy{Dst: dst, Src: x}), part)
		wantError(t, g.Upload(dst, blank(tensor.Float32, 2)), part)
		wantError(t, g.Download(blank(tensor.Float32, 2), dst), part)
	}
	for _, n := range []int{1 << 42, 1 << 62} {
		_, err := g.Alloc(tensor.Float32, n)
		wantError(t, err, "cuda:0 is out of memory")
	}
	wantError(t, within(g, func(q *queue) { q.scratch(tensor.Float32, 1<<42).Slice(1, 2) }), "out of memory")
	_, err := g.Alloc(dtype.Of[*int](), 1)
	wantError(t, err, "defined in Go")
	wantError(t, within(g, func(q *queue) { q.launch("move.copy", tensor.Uint8, grid{threads: [3]int{2048}}, x, x, 1) }), "launch of move.copy")
	check(t, comparison{}.differences(downloaded(g, x), numbers(tensor.Float32, 1, 2)))
}

func TestCloseFreesEverything(t *testing.T) {
	g := openGPU(0)
	x := must(g.Alloc(tensor.Uint8, 64<<20))
	g.Free(must(g.Alloc(tensor.Uint8, 1<<20)))
	check(t, kernel.Run(g.main.backend, kernel.Fill{Dst: x.Slice(0, 100)}))
	check(t, g.Close())
	if c := g.Counts(); c.BytesReserved != 0 || c.BytesInUse != 0 {
		t.Fatalf("after Close the counts are %+v", c)
	}
	_, err := g.Alloc(tensor.Uint8, 1)
	for _, err := range []error{err, g.Sync(), g.Download(blank(tensor.Uint8, 1), x.Slice(0, 1)), kernel.Run(g.main.backend, kernel.Fill{Dst: x})} {
		wantError(t, err, "cuda:0 is closed")
	}
	g.Free(x)
	check(t, g.Close())
}

func TestUnreachableBlocksAreReused(t *testing.T) {
	g := ownGPU(t)
	kept := uploaded(g, numbers(tensor.Float64, 7))
	for range 100 {
		must(g.Alloc(tensor.Uint8, minGarbage/16))
	}
	if c := g.Counts(); c.BytesReserved > 2*minGarbage {
		t.Fatalf("%d bytes are reserved for garbage", c.BytesReserved)
	}
	runtime.GC()
	if c := g.Counts(); c.BytesInUse > 4*alignment {
		t.Fatalf("%d bytes are in use", c.BytesInUse)
	}
	check(t, comparison{}.differences(downloaded(g, kept), numbers(tensor.Float64, 7)))
}

func TestTransfersOutrunTheStagingMemory(t *testing.T) {
	g, r := ownGPU(t), rand.NewChaCha8([32]byte{})
	sizes := []int{1, 1000, stagingBytes - 1, stagingBytes / 2, 2*stagingBytes + 3, 5}
	var wants, copies []kernel.Buffer
	total := 0
	for _, n := range sizes {
		want := blank(tensor.Uint8, n)
		must(r.Read(want.Bytes()))
		wants, copies, total = append(wants, want), append(copies, uploaded(g, want)), total+n
	}
	for i, want := range wants {
		if !bytes.Equal(downloaded(g, copies[i]).Bytes(), want.Bytes()) {
			t.Fatalf("the copy of %d bytes differs", want.Len)
		}
	}
	if c, n := g.Counts(), int64(len(sizes)); c.Uploads != n || c.Downloads != n || c.UploadedBytes != int64(total) || c.DownloadedBytes != int64(total) || c.Launches != 0 {
		t.Fatalf("the counts are %+v", c)
	}
}

func TestManyGoroutines(t *testing.T) {
	g := ownGPU(t)
	var group sync.WaitGroup
	for i := range 8 {
		group.Go(func() {
			for n := 1; n < 30; n++ {
				x, sum := uploaded(g, generated(tensor.Float64, 900*n, func() float64 { return float64(i) })), must(g.Alloc(tensor.Float64, 1))
				err := kernel.Run(g.main.backend, kernel.Sum{Dst: sum, X: x, Outer: 1, Len: x.Len, Inner: 1, Divisor: 1})
				g.Free(x)
				if got := floatsOf(downloaded(g, sum))[0]; err != nil || got != float64(900*n*i) {
					t.Errorf("%d times %d is %v, with error %v", 900*n, i, got, err)
				}
			}
		})
	}
	group.Wait()
}

func TestALaunchAllocatesNothing(t *testing.T) {
	g := ownGPU(t)
	k := kernel.TakeRows{Dst: must(g.Alloc(tensor.Float32, 1)), Src: must(g.Alloc(tensor.Float32, 1)), Index: uploaded(g, numbers(tensor.Int, 0)), Outer: 1, Rows: 1, Width: 1}
	if n := testing.AllocsPerRun(100, func() { _ = kernel.Run(g.main.backend, k) }); n != 0 {
		t.Fatalf("it makes %v allocations", n)
	}
}

// TestStandInDriverCatches checks the test equipment.
func TestStandInDriverCatches(t *testing.T) {
	if !onStandIn() {
		t.Skip("this is a real GPU")
	}
	for name, c := range map[string]struct {
		message string
		fault   func(q *queue, x kernel.Buffer)
	}{
		"overrun": {"illegal address in kernel fill_uint32", func(q *queue, x kernel.Buffer) { q.launch("move.fill", tensor.Uint32, q.flat(65), x, 65, pattern{}) }},
		"misaligned": {"misaligned address in kernel", func(q *queue, x kernel.Buffer) {
			q.launch("move.fill", tensor.Uint64, q.flat(1), x.Slice(1, 3), 1, pattern{})
		}},
		"host": {"illegal address outside any kernel", func(q *queue, x kernel.Buffer) { q.fail(q.readOnHost(x)) }},
	} {
		t.Run(name, func(t *testing.T) {
			child, output, err := inChild(t)
			if child {
				g := ownGPU(t)
				x := must(g.Alloc(tensor.Float32, 64))
				check(t, errors.Join(within(g, func(q *queue) { c.fault(q, x) }), g.Sync()))
			} else if err == nil || !strings.Contains(output, c.message) {
				t.Fatalf("the process ended with %v and printed\n%s", err, output)
			}
		})
	}
}

// readOnHost has the C library take device memory for a C string.
func (q *queue) readOnHost(x kernel.Buffer) error {
	if err := q.sync(); err != nil {
		return err
	}
	purego.SyscallN(must(purego.Dlsym(must(loadFile("libc.so.6")), "strlen")), q.pointer(x))
	return nil
}

// TestPastTwoToThe31Elements runs the kernels on arrays of 8.6 GB, which only a real GPU can hold.
func TestPastTwoToThe31Elements(t *testing.T) {
	const width, rows = 1 << 10, 1<<21 + 2
	const n, last = rows * width, rows - 1
	g, dt := ownGPU(t), tensor.Float32
	if !onHardware() || must(cu.Device(0).TotalMem()) < 3*4*n {
		t.Skipf("it takes a GPU with %d GB", 3*4*n>>30)
	}
	x, y := must(g.Alloc(dt, n)), must(g.Alloc(dt, n))
	step := func(name string, f func(q *queue), b kernel.Buffer, wants ...float64) {
		t.Helper()
		check(t, within(g, f))
		if err := (comparison{}).differences(downloaded(g, b.Slice(b.Len-len(wants), b.Len)), numbers(b.Dtype, wants...)); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
	}
	one, lastRow, perRow := must(g.Alloc(dt, 1)), uploaded(g, numbers(tensor.Int, last)), must(g.Alloc(dt, rows))
	best, row := must(g.Alloc(tensor.Int32, rows)), must(g.Alloc(dt, width))
	step("fill", func(q *queue) {
		q.fill(kernel.Fill{Dst: x, Value: -1})
		q.fill(kernel.Fill{Dst: x.Slice(n-1, n), Value: 3})
	}, x, -1, 3)
	step("activate", func(q *queue) { q.mapFunction(kernel.Map{Formula: kernel.Formula{Fn: kernel.ReLU}, Y: y, X: x}) }, y, 0, 3)
	step("sum", func(q *queue) { q.sum(kernel.Sum{Dst: one, X: y, Outer: 1, Len: n, Inner: 1, Divisor: 1}) }, one, 3)
	step("column sums", func(q *queue) { q.sum(kernel.Sum{Dst: row, X: y, Outer: 1, Len: rows, Inner: width, Divisor: 1}) }, row, 0, 3)
	step("binary", func(q *queue) {
		q.binary(kernel.Binary{Fn: kernel.Add, Dst: y, A: x, B: row, Shape: []int{rows, width}, AStrides: []int{width, 1}, BStrides: []int{0, 1}})
	}, y, -1, 6)
	step("arg max", func(q *queue) { q.argMax(kernel.ArgMax{Index: best, X: x, Classes: width}) }, best, 0, width-1)
	step("take rows", func(q *queue) {
		q.takeRows(kernel.TakeRows{Dst: row, Src: y, Index: lastRow, Outer: 1, Rows: rows, Width: width, Fn: kernel.ReLU})
	}, row, 0, 6)
	step("add rows", func(q *queue) {
		q.addRows(kernel.AddRows{Dst: y, Src: row, Index: lastRow, Outer: 1, Rows: rows, Width: width})
	}, y, -1, 12)
	product := productOf(kernel.MatMul{C: perRow, A: x, B: row, Batch: 1, M: rows, N: 1, K: width})
	step("product", func(q *queue) { q.multiply(product) }, perRow, -6, 18)
	step("tiled product", func(q *queue) { q.fill(kernel.Fill{Dst: perRow}); q.multiplyTiled(&product, tiles[0]) }, perRow, -6, 18)
	step("transpose", func(q *queue) {
		q.copyStrided(kernel.CopyStrided{Dst: y, Src: x, Shape: []int{width, rows}, DstStrides: []int{rows, 1}, SrcStrides: []int{1, width}})
	}, y, -1, 3)
	step("expand", func(q *queue) { q.expand(kernel.Expand{Dst: y, Index: best, Classes: width, On: 5}) }, y, 0, 5)
	step("solver", func(q *queue) {
		q.solverStep(kernel.SolverStep{Coefficients: kernel.Coefficients{Rate: 1, Shrink: 1}, Slots: []kernel.Slot{{W: x, G: y}}})
	}, x, -1, -2)
	c := kernel.Classification{Logits: y, Target: best, Classes: width, Reduction: kernel.ReduceNone, Saved: must(g.Alloc(dt, 2*rows+1))}
	loss := math.Log(math.Exp(5)+width-1) - 5
	step("cross-entropy", func(q *queue) { q.crossEntropy(kernel.CrossEntropy{Classification: c, Loss: perRow}) }, perRow, loss, loss)
}

//go:build gpu

package cuda

import (
	"embed"
	"math/bits"
	"strings"

	"gorgonia.org/cu"

	"github.com/nn/nn/cuda/internal/driver"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

//go:embed kernels/*.ptx
var ptx embed.FS

// These are WARP and BLOCK in common.cuh.
const (
	warp  = 32
	block = 256
)

// grid is the size of a launch. An axis left at 0 counts as 1.
type grid struct {
	blocks, threads [3]int
	sharedBytes     int // of dynamic shared memory, up to maxSharedBytes
	// together runs all blocks at once, so that they may wait for each other. It needs a
	// cooperative device, and is safe with up to one block for each processor.
	together bool
}

// ceilPower returns the least power of two that is n or more.
func ceilPower(n int) int { return 1 << bits.Len(uint(n-1)) }

// blocks is the grid for a kernel whose blocks loop over n jobs. More would only queue up.
func (q *queue) blocks(n int) grid {
	return grid{blocks: [3]int{min(n, 32*q.processors)}, threads: [3]int{block}}
}

// flat is the grid for FOR_EACH and generate over n elements.
func (q *queue) flat(n int) grid { return q.blocks(ints.CeilDiv(n, block)) }

// rows is the grid for FOR_EACH_ROW: a warp for each row, or a block if they are long or too few to fill the device.
func (q *queue) rows(n, width int) grid {
	if width > 8*block || width > 4*warp && n < 4*q.processors {
		return q.blocks(n)
	}
	g := q.blocks(ints.CeilDiv(n, block/warp))
	g.threads = [3]int{warp, block / warp}
	return g
}

// untyped selects a kernel that has no variant for each element type.
var untyped kernel.Dtype

type functionName struct {
	name string
	dt   kernel.Dtype
}

type function struct {
	cu.Function
	sharedBytes int // that it may have
}

// launch queues the kernel NAME_DTYPE of kernels/FAMILY.cu, given as "FAMILY.NAME". Each argument
// becomes 8-byte words, which must be those of the kernel's parameters:
//
//	kernel.Buffer             T*, null for the zero Buffer
//	q.indices(buffer)          Indices
//	any integer type or bool   i64 or u64
//	float64                    double
//	struct, array or slice     its fields or elements, in order
func (q *queue) launch(name string, dt kernel.Dtype, size grid, arguments ...any) {
	f := q.function(functionName{name, dt})
	q.arguments = q.arguments[:0]
	for _, argument := range arguments {
		q.pack(argument)
	}
	if q.err != nil {
		return
	}
	exact := driver.Grid{SharedBytes: int64(size.sharedBytes)}
	if size.together {
		exact.Together = 1
	}
	for axis := range 3 {
		exact.Blocks[axis], exact.Threads[axis] = int64(max(size.blocks[axis], 1)), int64(max(size.threads[axis], 1))
	}
	var err error
	if size.sharedBytes > f.sharedBytes {
		if err = driver.AllowShared(f.Function, size.sharedBytes); err == nil {
			f.sharedBytes = size.sharedBytes
		}
	}
	if err == nil {
		err = q.withRoom(func() error { return driver.Launch(f.Function, &exact, q.stream, q.arguments) })
	}
	if err != nil {
		q.failf("launch of %s with %v blocks of %v threads failed: %w", name, exact.Blocks, exact.Threads, err)
	}
	q.countLaunch()
}

// countLaunch counts a kernel of ours or a call of a library.
func (q *queue) countLaunch() { q.counts.Launches++ }

// function finds a kernel, and loads its family on first use.
func (q *queue) function(key functionName) *function {
	if f := q.functions[key]; f != nil || q.err != nil {
		return f
	}
	family, entry, _ := strings.Cut(key.name, ".")
	if key.dt != untyped {
		entry += "_" + dtype.Info(key.dt).Name
	}
	module, ok := q.modules[family]
	if !ok {
		text, err := ptx.ReadFile("kernels/" + family + ".ptx")
		if err == nil {
			module, err = makeWithRoom(q.gpu, func() (cu.Module, error) { return cu.LoadData(string(text)) })
		}
		if lacksMemory(err) {
			q.fail(q.outOfMemory("room for the %s kernels", family))
			return nil
		}
		if err != nil {
			q.failf("loading the %s kernels, which need a driver for CUDA 12.0 or later, failed: %w", family, err)
			return nil
		}
		q.modules[family] = module
		q.onClose(module.Unload)
	}
	found, err := makeWithRoom(q.gpu, func() (cu.Function, error) { return module.Function(entry) })
	if err != nil {
		q.failf("kernel %s of %s.ptx: %w", entry, family, err)
		return nil
	}
	q.functions[key] = &function{Function: found}
	return q.functions[key]
}

package convolve

import (
	"runtime"

	"github.com/nn/nn/internal/cpu/isa"
)

// floatMode is the control word of a thread's vector unit.
type floatMode int

// flushDenormals has this goroutine take denormals as zero, since many processors are a hundred
// times slower on them. The routines are too short to do that each for itself. The thread is locked
// meanwhile, so that no other goroutine or new thread gets the mode. Arm cores take denormals at full speed.
func flushDenormals() floatMode {
	const flushToZero, denormalsAreZero = 1 << 15, 1 << 6
	if !isa.AVX2 {
		return 0
	}
	runtime.LockOSThread()
	return floatMode(swapModeVector[float32](-1, flushToZero|denormalsAreZero))
}

func (m floatMode) restore() {
	if isa.AVX2 {
		swapModeVector[float32](0, int(m))
		runtime.UnlockOSThread()
	}
}

package pool

import (
	"fmt"
	"runtime"
	"runtime/metrics"
)

// CheckRoom is [CheckMemory] that also counts what the process holds already. It is for readers,
// where a file decides how much is allocated.
func CheckRoom(n int, size uintptr) error {
	const alwaysFits = 1 << 20
	if err := CheckMemory(n, size); err != nil {
		return err
	}
	bytes := n * int(size)
	if bytes <= alwaysFits || hasRoom(bytes) {
		return nil
	}
	runtime.GC()
	if hasRoom(bytes) {
		return nil
	}
	return fmt.Errorf("cannot allocate %d bytes, as this process can have only %.0f and too little of that is left", bytes, memoryLimit())
}

func hasRoom(bytes int) bool {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/free:bytes"}, {Name: "/memory/classes/heap/released:bytes"},
	}
	metrics.Read(samples)
	total, idle := float64(samples[0].Value.Uint64()), float64(samples[1].Value.Uint64()+samples[2].Value.Uint64())
	// Go maps its heap in arenas, and one more to align them. It reuses idle heap, which may lie in pieces.
	const arena = 64 << 20
	return total-idle+float64(bytes) <= memoryLimit() && (idle >= 4*float64(bytes)+arena || canMap(bytes+2*arena))
}

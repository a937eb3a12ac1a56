//go:build !linux

package pool

func preferHugePages([]byte) {}

// Discard leaves it to the collector to return a block to the system.
func Discard([]byte) {}

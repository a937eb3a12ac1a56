//go:build !linux

package pool

func processLimits() []uint64 { return nil }

func canMap(int) bool { return true }

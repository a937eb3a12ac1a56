package pool

import "syscall"

func processLimits() (limits []uint64) {
	for _, resource := range []int{syscall.RLIMIT_AS, syscall.RLIMIT_DATA} {
		var limit syscall.Rlimit
		if syscall.Getrlimit(resource, &limit) == nil {
			limits = append(limits, limit.Cur)
		}
	}
	return limits
}

// canMap reports whether the process's limits leave room for so many more bytes. No page is touched.
func canMap(bytes int) bool {
	const flags = syscall.MAP_PRIVATE | syscall.MAP_ANON | syscall.MAP_NORESERVE
	region, err := syscall.Mmap(-1, 0, bytes, syscall.PROT_READ|syscall.PROT_WRITE, flags)
	return err == nil && syscall.Munmap(region) == nil
}

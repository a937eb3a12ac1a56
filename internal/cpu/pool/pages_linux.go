package pool

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// preferHugePages spares strided and random access to a large array most of its TLB misses.
// It is only advice, so failure does not matter.
func preferHugePages(b []byte) { _ = unix.Madvise(b, unix.MADV_HUGEPAGE) }

// Discard returns the whole pages of a large block, which nothing will read again, to the system.
// Go would keep them until some time after its next collection.
func Discard(b []byte) {
	if len(b) >= hugePage {
		page := uintptr(os.Getpagesize())
		b = b[-uintptr(unsafe.Pointer(&b[0]))%page:]
		_ = unix.Madvise(b[:uintptr(len(b))/page*page], unix.MADV_DONTNEED)
	}
}

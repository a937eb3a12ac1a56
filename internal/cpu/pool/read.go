package pool

import (
	"cmp"
	"io"
)

// ReadAt fills dst with the bytes of a file from an offset on. Several cores read,
// since from the page cache that is a copy.
func ReadAt(dst []byte, file io.ReaderAt, offset int64) error {
	const grain = 1 << 18
	if len(dst) == 0 { // a reader may report the end of the file even so
		return nil
	}
	failures := make([]error, Parts(len(dst), grain))
	Run(len(failures), func(part int) {
		from, to := Span(len(dst), len(failures), part)
		_, failures[part] = file.ReadAt(dst[from:to], offset+int64(from))
	})
	return cmp.Or(failures...)
}

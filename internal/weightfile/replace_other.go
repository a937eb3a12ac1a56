//go:build !unix

package weightfile

import (
	"io/fs"
	"os"
)

// These systems have no umask, and cannot sync a folder.

func keepAccess(*os.File, fs.FileInfo) {}

func syncFolder(string) error { return nil }

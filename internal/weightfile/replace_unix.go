//go:build unix

package weightfile

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// keepAccess gives f the group, owner and mode of old, as far as the user and the file system allow.
// The umask has narrowed the mode that f was created with.
func keepAccess(f *os.File, old fs.FileInfo) {
	stat := old.Sys().(*syscall.Stat_t)
	_ = f.Chown(-1, int(stat.Gid))
	_ = f.Chmod(old.Mode())
	_ = f.Chown(int(stat.Uid), -1)
}

// syncFolder makes a rename survive a power cut. A folder that cannot be read, or whose file system
// does not sync folders, is no error.
func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err == nil {
		err = errors.Join(folder.Sync(), folder.Close())
	}
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

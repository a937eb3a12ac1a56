package weightfile

import (
	"bufio"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Replace writes a new file beside path and renames it. It keeps the permissions of an existing file,
// and writes through symbolic links.
func Replace(path string, write func(io.Writer) error) (err error) {
	path, old, err := followLinks(path)
	if err != nil {
		return err
	}
	mode := fs.FileMode(0o666)
	if old != nil {
		mode = old.Mode()
	}
	if !mode.IsRegular() {
		return errors.New("it is not a regular file")
	}
	f, err := os.OpenFile(path+"."+rand.Text()[:8]+".tmp", os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_ = os.Remove(f.Name())
		}
	}()
	if old != nil {
		keepAccess(f, old)
	}
	buffered := bufio.NewWriter(f)
	if err := errors.Join(write(buffered), buffered.Flush(), f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Rename(f.Name(), path); err != nil {
		return err
	}
	folder, _ := filepath.Split(path)
	return syncFolder(folder + ".")
}

// followLinks returns the path that links end at, and the file there, or nil if there is none yet.
func followLinks(path string) (string, fs.FileInfo, error) {
	for range 255 {
		info, err := os.Lstat(path)
		if errors.Is(err, fs.ErrNotExist) {
			return path, nil, nil
		}
		if err != nil || info.Mode()&fs.ModeSymlink == 0 {
			return path, info, err
		}
		target, err := os.Readlink(path)
		if err != nil {
			return "", nil, err
		}
		if !filepath.IsAbs(target) {
			folder, _ := filepath.Split(path)
			target = folder + target // Join would cancel ".." against a folder that is itself a link
		}
		path = target
	}
	return "", nil, errors.New("its symbolic links form a loop")
}

package data

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/onehot"
)

// The limits on an image.
const (
	MaxPixels = 1 << 27 // in all
	MaxSide   = 1 << 16 // in a row or column of a file
)

// ImageFormat is how images become float32 [channels, Height, Width], from 0 to 1. Those of
// another size are stretched to fit, transparent parts are white, and a JPEG is turned
// upright as its EXIF orientation says.
type ImageFormat struct {
	Height, Width int  // in pixels, each at least 1
	Gray          bool // one channel in place of red, green and blue
}

func (f ImageFormat) spec(images int) array.Spec {
	if f.Height < 1 || f.Width < 1 || f.Height > MaxPixels/f.Width {
		fail.With("height %d and width %d must be at least 1, with at most %d pixels", f.Height, f.Width, MaxPixels)
	}
	channels := 3
	if f.Gray {
		channels = 1
	}
	return array.Spec{Dtype: tensor.Float32, Shape: []int{images, channels, f.Height, f.Width}}
}

// LoadImages reads PNG and JPEG files as one batch, [images, channels, height, width].
func LoadImages(format ImageFormat, paths ...string) (_ *tensor.Dense, err error) {
	defer fail.Guard("images", &err)
	a := fail.Must(array.New(array.Host, format.spec(len(paths))))
	fail.Check(format.loadAll(kernel.Elems[float32](a.Buffer), paths))
	return a.Dense(), nil
}

// ImageFolder returns the PNG and JPEG files below each folder in dir, and the folders' sorted
// names, which are the classes. A batch is the images, read when it is gathered, and their
// one-hot classes. Hidden files and folders, and files of other types, are passed over.
func ImageFolder(dir string, format ImageFormat) (_ Dataset, _ *onehot.Strings, err error) {
	defer fail.Guard("image folder", &err)
	format.spec(1)
	var names, paths []string
	var classes []uint32
	for _, entry := range fail.Must(os.ReadDir(dir)) {
		folder := filepath.Join(dir, entry.Name())
		if isHidden(entry.Name()) || !fail.Must(os.Stat(folder)).IsDir() {
			continue
		}
		found := fail.Must(imagesBelow(folder))
		paths, classes = append(paths, found...), append(classes, slices.Repeat([]uint32{uint32(len(names))}, len(found))...)
		names = append(names, entry.Name())
	}
	if len(names) == 0 {
		return nil, nil, fmt.Errorf("%s has no folders; want one of images for each class", dir)
	}
	images := &source{len(paths), nil, func(into *batch, samples selection) {
		chosen := make([]string, samples.len())
		for i, s := range samples.list() {
			chosen[i] = paths[s]
		}
		fail.Check(format.loadAll(kernel.Elems[float32](into.add(array.Host, format.spec(len(chosen)))), chosen))
	}}
	labels := fail.Must(Arrays(fail.Must(onehot.FromIndices(classes, len(names)))))
	return fail.Must(Zip(images, labels)), fail.Must(onehot.NewStrings(names)), nil
}

func isHidden(name string) bool { return strings.HasPrefix(name, ".") || name == "__MACOSX" }

func imagesBelow(folder string) (paths []string, err error) {
	err = fs.WalkDir(os.DirFS(folder), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || path == ".":
			return err
		case isHidden(entry.Name()) && entry.IsDir():
			return fs.SkipDir
		case !isHidden(entry.Name()) && !entry.IsDir() && slices.Contains([]string{".png", ".jpg", ".jpeg"}, strings.ToLower(filepath.Ext(path))):
			paths = append(paths, filepath.Join(folder, path))
		}
		return nil
	})
	if err == nil && len(paths) == 0 {
		err = fmt.Errorf("%s has no PNG or JPEG files", folder)
	}
	return paths, err
}

func (f ImageFormat) loadAll(dst []float32, paths []string) error {
	size, failures := len(dst)/max(len(paths), 1), make([]error, len(paths))
	pool.Run(len(paths), func(i int) {
		var p picture
		if p, failures[i] = loadPicture(paths[i]); failures[i] == nil {
			f.fill(dst[i*size:][:size], p)
		}
	})
	return errors.Join(failures...)
}

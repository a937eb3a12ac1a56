package data

import (
	"errors"
	"fmt"
	"image"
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
// another size are resized as Fit says, transparent parts are white, and a photograph is turned
// upright as its EXIF orientation says.
type ImageFormat struct {
	Height, Width int  // in pixels, each at least 1
	Gray          bool // one channel in place of red, green and blue
	Fit           Fit  // by default Stretch
}

// Fit is how an image of another shape comes to the size of an [ImageFormat].
type Fit int

const (
	// Stretch scales each axis by itself.
	Stretch Fit = iota
	// Cover keeps the aspect, and cuts off both ends of the axis that is too long.
	Cover
	// Contain keeps the aspect, and fills the rest with white.
	Contain
	// Original keeps each image's own size, so Height and Width stay 0. A batch needs images of
	// one size, which [Map] can make of them.
	Original
)

func (f ImageFormat) check() {
	switch {
	case f.Fit < Stretch || f.Fit > Original:
		fail.With("fit %d is none of Stretch, Cover, Contain and Original", f.Fit)
	case f.Fit != Original:
		checkSize(f.Height, f.Width)
	case f.Height != 0 || f.Width != 0:
		fail.With("images of their Original size cannot have height %d and width %d; leave both 0", f.Height, f.Width)
	}
}

func checkSize(height, width int) {
	if height < 1 || width < 1 || height > MaxPixels/width {
		fail.With("height %d and width %d must be at least 1, with at most %d pixels", height, width, MaxPixels)
	}
}

func (f ImageFormat) spec(images int) array.Spec {
	channels := 3
	if f.Gray {
		channels = 1
	}
	return array.Spec{Dtype: tensor.Float32, Shape: []int{images, channels, f.Height, f.Width}}
}

// LoadImages reads PNG, JPEG, WebP, BMP, GIF and TIFF files as one batch, [images, channels, height, width].
func LoadImages(format ImageFormat, paths ...string) (_ *tensor.Dense, err error) {
	defer fail.Guard("images", &err)
	format.check()
	if format.Fit == Original {
		var b batch
		b.stack(each(len(paths), func(i int) []piece { return format.loadOriginal(paths[i]) }))
		return fail.Must(array.Of(b.values[0])).Dense(), nil
	}
	a := allocate(format.spec(len(paths)))
	fail.Check(format.loadAll(kernel.Elems[float32](a.Buffer), paths))
	return a.Dense(), nil
}

// ImageFolder returns the images below each folder in dir, and the folders' sorted
// names, which are the classes. A batch is the images, read when it is gathered, and their
// one-hot classes. Links are followed. Hidden files and folders, and files that are no images, are
// passed over; an image that [LoadImages] cannot decode is an error.
func ImageFolder(dir string, format ImageFormat) (_ Dataset, _ *onehot.Strings, err error) {
	defer fail.Guard("image folder", &err)
	format.check()
	var names, paths []string
	var classes []uint32
	for _, entry := range fail.Must(os.ReadDir(dir)) {
		folder := filepath.Join(dir, entry.Name())
		if isHidden(entry.Name()) || !fail.Must(os.Stat(folder)).IsDir() {
			continue
		}
		found := imagesBelow(folder, fail.Must(os.Stat(dir)))
		if len(found) == 0 {
			return nil, nil, fmt.Errorf("%s has no %s files", folder, imageFormats)
		}
		paths, classes = append(paths, found...), append(classes, slices.Repeat([]uint32{uint32(len(names))}, len(found))...)
		names = append(names, entry.Name())
	}
	if len(names) == 0 {
		return nil, nil, fmt.Errorf("%s has no folders; want one of images for each class", dir)
	}
	labels := fail.Must(Arrays(fail.Must(onehot.FromIndices(classes, len(names)))))
	return fail.Must(Zip(format.dataset(paths), labels)), fail.Must(onehot.NewStrings(names)), nil
}

func (f ImageFormat) dataset(paths []string) Dataset {
	if f.Fit == Original {
		return loose(len(paths), 0, nil, func(_ *batch, samples selection) pieces {
			return func(i int) []piece { return f.loadOriginal(paths[samples.list()[i]]) }
		})
	}
	return &source{len: len(paths), fill: func(into *batch, samples selection) {
		chosen := make([]string, samples.len())
		for i, s := range samples.list() {
			chosen[i] = paths[s]
		}
		fail.Check(f.loadAll(kernel.Elems[float32](into.add(array.Host, f.spec(len(chosen)))), chosen))
	}}
}

// loadOriginal returns a sample of one array, [channels, height, width].
func (f ImageFormat) loadOriginal(path string) []piece {
	p := fail.Must(loadPicture(path))
	f.Width, f.Height = p.Bounds().Dx(), p.Bounds().Dy()
	if p.turn.swap {
		f.Width, f.Height = f.Height, f.Width
	}
	a := allocate(f.spec(1))
	f.fill(kernel.Elems[float32](a.Buffer), p)
	a.Shape = a.Shape[1:]
	return []piece{{Array: a}}
}

func isHidden(name string) bool { return strings.HasPrefix(name, ".") || name == "__MACOSX" }

// Extensions of the images that can be decoded, and of those that cannot.
var (
	decodedImages = strings.Fields(".png .apng .jpg .jpeg .jpe .jfif .jif .pjpeg .pjp .webp .bmp .dib .gif .tif .tiff")
	otherImages   = strings.Fields(".heic .heif .avif .jxl .jp2 .j2k .ppm .pgm .pbm .pnm .tga .exr .hdr .psd .svg " +
		".dcm .dng .cr2 .cr3 .nef .arw")
)

// imagesBelow follows links. A link to one of the folders that it is in, which are given, is an error.
func imagesBelow(folder string, within ...fs.FileInfo) (paths []string) {
	self := fail.Must(os.Stat(folder))
	if slices.ContainsFunc(within, func(outer fs.FileInfo) bool { return os.SameFile(outer, self) }) {
		fail.With("%s is a link to a folder that contains it", folder)
	}
	for _, entry := range fail.Must(os.ReadDir(folder)) {
		path, extension := filepath.Join(folder, entry.Name()), strings.ToLower(filepath.Ext(entry.Name()))
		switch {
		case isHidden(entry.Name()):
		case entry.IsDir() || entry.Type()&fs.ModeSymlink != 0 && fail.Must(os.Stat(path)).IsDir():
			paths = append(paths, imagesBelow(path, append(within, self)...)...)
		case slices.Contains(otherImages, extension):
			fail.With("%s is an image that cannot be decoded; convert it to one of %s", path, imageFormats)
		case slices.Contains(decodedImages, extension) || startsAsImage(path):
			paths = append(paths, path)
		}
	}
	return paths
}

// startsAsImage finds images whose names do not say so, as downloads often are.
func startsAsImage(path string) bool {
	if !fail.Must(os.Stat(path)).Mode().IsRegular() {
		return false
	}
	file := fail.Must(os.Open(path))
	defer file.Close()
	_, _, err := image.DecodeConfig(file)
	return err == nil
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

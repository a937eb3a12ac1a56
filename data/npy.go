package data

import (
	"archive/zip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
)

// LoadNPY is [ReadNPY] on the file at path.
func LoadNPY(path string) (*tensor.Dense, error) { return load(path, ReadNPY) }

// ReadNPY reads an array of numbers that numpy.save wrote, in either byte order and in C or
// Fortran order. It keeps its type, but float16 becomes float32 and bool uint8; see [Convert].
func ReadNPY(r io.Reader) (_ *tensor.Dense, err error) {
	defer fail.Guard("npy", &err)
	requireReader(r)
	h := fail.Must(readNPYHeader(r))
	if h.fortran {
		slices.Reverse(h.spec.Shape)
	}
	a := readElements(r, h.spec, h.order)
	if h.fortran {
		axes := make([]int, a.Rank())
		for i := range axes {
			axes[i] = len(axes) - 1 - i
		}
		shape, walk := array.Permuted(a.Shape, axes)
		byRows := allocate(a.WithShape(shape...))
		fail.Check(walk.Copy(array.Host, byRows.Buffer, a.Buffer))
		a = byRows
	}
	if dtype.Is(a.Dtype, dtype.Half) {
		a = fail.Must(a.Convert(dtype.Info(a.Dtype).Accumulator))
	}
	return a.Dense(), nil
}

// MaxNPZBytes is the most that the arrays read from one .npz file may take once decompressed.
const MaxNPZBytes = 16 << 30

// LoadNPZ reads the named arrays, or all, from a file of numpy.savez or numpy.savez_compressed.
func LoadNPZ(path string, names ...string) (_ map[string]*tensor.Dense, err error) {
	defer fail.Guard(path, &err)
	archive := fail.Must(zip.OpenReader(path))
	defer archive.Close()
	members, room := map[string]*zip.File{}, uint64(MaxNPZBytes)
	var all []string
	for _, f := range archive.File {
		name := strings.TrimSuffix(f.Name, ".npy")
		if all = append(all, name); len(names) > 0 && !slices.Contains(names, name) {
			continue
		}
		if f.UncompressedSize64 > room {
			return nil, fmt.Errorf("%s has %d bytes, which passes the limit of %d in all", name, f.UncompressedSize64, uint64(MaxNPZBytes))
		}
		members[name], room = f, room-f.UncompressedSize64
	}
	for _, name := range names {
		if members[name] == nil {
			return nil, fmt.Errorf("there is no array %q, only %q", name, all)
		}
	}
	fail.Check(pool.CheckRoom(int(min(MaxNPZBytes-room, math.MaxInt)), 1))
	arrays := map[string]*tensor.Dense{}
	for name, f := range members {
		r := fail.Must(f.Open())
		arrays[name], err = ReadNPY(r)
		if err = errors.Join(err, r.Close()); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return arrays, nil
}

// Convert returns a copy of an array of real numbers with another element type, such as the
// float32 that a model takes.
func Convert(v Value, dt tensor.Dtype) (_ *tensor.Dense, err error) {
	defer fail.Guard("convert", &err)
	a := fail.Must(fail.Must(array.Of(v)).On(array.Host))
	if a.Classes > 0 || dt.Type == nil || !dtype.IsReal(dt) {
		return nil, fmt.Errorf("cannot convert %v to %v; want a dense array and a real type", a.Spec, dt.Type)
	}
	fail.Check(pool.CheckRoom(a.Len(), dt.Size()))
	return fail.Must(a.Convert(dt)).Dense(), nil
}

type npyHeader struct {
	spec    array.Spec
	order   binary.ByteOrder
	fortran bool
}

var (
	npyDescr   = regexp.MustCompile(`'descr':\s*'([<>|=]?)([^']*)'`)
	npyFortran = regexp.MustCompile(`'fortran_order':\s*(True|False)`)
	npyShape   = regexp.MustCompile(`'shape':\s*\(([\d\sL,]*)\)`)
)

// readNPYHeader reads the magic string, the version, and the text of a Python dictionary.
func readNPYHeader(r io.Reader) (h npyHeader, err error) {
	var start [10]byte
	if _, err := io.ReadFull(r, start[:]); err != nil || string(start[:6]) != "\x93NUMPY" {
		return h, fmt.Errorf("not a .npy file: it starts with %q", start[:6])
	}
	var high uint16
	if start[6] > 1 { // the length has four bytes from version 2 on
		if err := binary.Read(r, binary.LittleEndian, &high); err != nil || high != 0 || start[6] > 3 {
			return h, fmt.Errorf("the header, of version %d, is cut short, too new, or longer than 65535 bytes", start[6])
		}
	}
	text := make([]byte, binary.LittleEndian.Uint16(start[8:]))
	if _, err := io.ReadFull(r, text); err != nil {
		return h, fmt.Errorf("reading the header: %w", err)
	}
	descr, fortran, shape := npyDescr.FindSubmatch(text), npyFortran.FindSubmatch(text), npyShape.FindSubmatch(text)
	var dt tensor.Dtype
	if descr != nil {
		dt, _ = dtype.FromNPY(string(descr[2]))
	}
	if dt == tensor.Bool {
		dt = tensor.Uint8
	}
	if dt.Type == nil || fortran == nil || shape == nil {
		return h, fmt.Errorf("the header %.120q is not that of an array of numbers", strings.TrimSpace(string(text)))
	}
	h = npyHeader{array.Spec{Dtype: dt}, binary.LittleEndian, string(fortran[1]) == "True"}
	if string(descr[1]) == ">" {
		h.order = binary.BigEndian
	}
	for _, digits := range strings.FieldsFunc(string(shape[1]), func(c rune) bool { return c < '0' || c > '9' }) {
		n, err := strconv.Atoi(digits)
		if err != nil {
			return h, fmt.Errorf("the shape: %w", err)
		}
		h.spec.Shape = append(h.spec.Shape, n)
	}
	return h, array.CheckShape(h.spec.Shape)
}

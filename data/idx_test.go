package data_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/nn/nn/data"
	"github.com/nn/nn/internal/testkit/optest"
)

const idxMatrix = "\x00\x00\x08\x02\x00\x00\x00\x02\x00\x00\x00\x03\x01\x02\x03\x04\x05\xff"

func gzipped(t *testing.T, text string) string {
	t.Helper()
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := io.WriteString(w, text)
	optest.NoError(t, errors.Join(err, w.Close()))
	return packed.String()
}

func TestIDXReadsEveryTypePlainOrGzipped(t *testing.T) {
	const two = "\x01\x00\x00\x00\x02"
	for _, c := range []struct {
		text  string
		shape []int
		want  any
	}{
		{idxMatrix, []int{2, 3}, []uint8{1, 2, 3, 4, 5, 255}},
		{"\x00\x00\x09" + two + "\xff\x01", []int{2}, []int8{-1, 1}},
		{"\x00\x00\x0b" + two + "\xff\xfe\x01\x00", []int{2}, []int16{-2, 256}},
		{"\x00\x00\x0c" + two + "\xff\xff\xff\xfd\x00\x01\x00\x00", []int{2}, []int32{-3, 65536}},
		{"\x00\x00\x0d" + two + "\x3f\x80\x00\x00\xc0\x20\x00\x00", []int{2}, []float32{1, -2.5}},
		{"\x00\x00\x0e" + two + "\x3f\xf0\x00\x00\x00\x00\x00\x00\xc0\x04\x00\x00\x00\x00\x00\x00", []int{2}, []float64{1, -2.5}},
	} {
		for _, text := range []string{c.text, gzipped(t, c.text)} {
			got, err := data.ReadIDX(iotest.OneByteReader(strings.NewReader(text)))
			optest.NoError(t, err)
			if !slices.Equal(got.Shape(), c.shape) || !reflect.DeepEqual(got.Data(), c.want) {
				t.Errorf("got %v of shape %v, want %v of shape %v", got.Data(), got.Shape(), c.want, c.shape)
			}
		}
	}
}

func TestIDXRefusesCorruptFiles(t *testing.T) {
	packed := gzipped(t, idxMatrix)
	for _, c := range []struct{ text, want string }{
		{"", "reading the header"},
		{"<html>", "not an IDX file: it starts with bytes 3c 68 74 6d"},
		{"\x00\x00\x0a\x00\x00", "not an IDX file"},
		{idxMatrix[:9], "header's 2 lengths"},
		{idxMatrix[:15], "uint8 [2 3], which is 6 bytes, but only 3 follow"},
		{idxMatrix + "x", "but more follow"},
		{"\x00\x00\x08\x09" + strings.Repeat("\x00\x00\x00\x01", 9) + "x", "9 axes"},
		{"\x00\x00\x08\x03" + strings.Repeat("\xff", 12), "past the limit"},
		{"\x00\x00\x0e\x01\x08\x00\x00\x01", "past the limit"},
		{packed[:len(packed)-3], "unexpected EOF"},
		{packed[:len(packed)-8] + "12345678", "invalid checksum"},
		{packed[:5], "unexpected EOF"},
	} {
		_, err := data.ReadIDX(strings.NewReader(c.text))
		optest.WantError(t, err, c.want)
	}
}

func allocatedBy(f func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

func TestAStreamIsHeldOnce(t *testing.T) {
	body := strings.Repeat("\x01\x02\x03\x04", 1<<20)
	file := strings.NewReader(gzipped(t, "\x00\x00\x08\x01\x00\x40\x00\x00"+body))
	var got []byte
	if took := allocatedBy(func() { got = optest.Must(data.ReadIDX(file)).Uint8s() }); took > len(body)*5/4 || string(got) != body {
		t.Errorf("%d bytes took %d, or were changed", len(body), took)
	}
}

func TestIDXHeaderAloneCannotTakeMemory(t *testing.T) {
	var err error
	took := allocatedBy(func() { _, err = data.ReadIDX(strings.NewReader("\x00\x00\x08\x01\x40\x00\x00\x00")) })
	optest.WantError(t, err, "1073741824 bytes, but only 0 follow")
	if took > 1<<20 {
		t.Errorf("allocated %d bytes", took)
	}
}

func TestLoadIDXNamesTheFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "labels")
	if _, err := data.LoadIDX(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v for a missing file", err)
	}
	optest.NoError(t, os.WriteFile(path, []byte(idxMatrix[:15]), 0o600))
	_, err := data.LoadIDX(path)
	optest.WantError(t, err, path, "only 3 follow")
}

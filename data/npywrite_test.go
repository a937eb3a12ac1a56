package data_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/nn/nn/data"
	"github.com/nn/nn/internal/testkit/optest"
)

func TestWriteNPYWritesWhatNumPyDoes(t *testing.T) {
	var got strings.Builder
	optest.NoError(t, data.WriteNPY(&got, optest.Of([]int16{1, 2}, 2)))
	want := "\x93NUMPY\x01\x00v\x00{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }" +
		strings.Repeat(" ", 60) + "\n\x01\x00\x02\x00"
	if got.String() != want {
		t.Fatalf("wrote %q, want %q", &got, want)
	}
}

func TestSavedArraysLoadAgain(t *testing.T) {
	path := filepath.Join(t.TempDir(), "arrays")
	arrays := map[string]data.Value{"floats": optest.Random32(1, 2, 3), "one": optest.Random(1), "none": optest.Random(1, 0, 2),
		"bytes": optest.Of([]uint8{1, 2}, 1, 2)}
	optest.NoError(t, data.SaveNPZ(path, arrays))
	for name, want := range arrays {
		optest.Close(t, name, optest.Must(data.LoadNPZ(path))[name], want, 0)
	}
	optest.NoError(t, data.SaveNPY(path, optest.Of([]int{-1, 2}, 2)))
	optest.WantError(t, data.SaveNPY(path, nil), path)
	optest.Close(t, "after a failed save", optest.Must(data.LoadNPY(path)), optest.Of([]int64{-1, 2}, 2), 0)
}

package main

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func writeIDX(t *testing.T, path string, body []byte, shape ...uint32) {
	t.Helper()
	text, err := binary.Append([]byte{0, 0, 8, byte(len(shape))}, binary.BigEndian, shape)
	if text = append(text, body...); strings.HasSuffix(path, ".gz") {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, err = w.Write(text)
		err, text = errors.Join(err, w.Close()), packed.Bytes()
	}
	if err := errors.Join(err, os.WriteFile(path, text, 0o600)); err != nil {
		t.Fatal(err)
	}
}

// stripes writes both parts, one of them gzipped. An image's class is which of its rows are bright.
func stripes(t *testing.T, n int) (dir string) {
	t.Helper()
	dir = t.TempDir()
	images, labels := make([]byte, n*side*side), make([]byte, n)
	for i := range labels {
		labels[i] = byte(i % classes)
		copy(images[(i*side+i%classes*2+4)*side:], bytes.Repeat([]byte{255}, 2*side))
	}
	for part, suffix := range map[string]string{"train": ".gz", "t10k": ""} {
		writeIDX(t, filepath.Join(dir, part+"-images-idx3-ubyte"+suffix), images, uint32(n), side, side)
		writeIDX(t, filepath.Join(dir, part+"-labels-idx1-ubyte"+suffix), labels, uint32(n))
	}
	return dir
}

func TestLearnsStripes(t *testing.T) {
	var out strings.Builder
	if err := (config{dir: stripes(t, 23), device: "cpu", epochs: 4, batch: 5, seed: 1, int8: true}).run(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	if !strings.HasSuffix(out.String(), "\ntest accuracy: 1.0000\nin 8 bits: 1.0000\n") {
		t.Errorf("printed\n%s", &out)
	}
}

func TestBadDataIsExplained(t *testing.T) {
	tooFew, outOfRange := stripes(t, 3), stripes(t, 3)
	writeIDX(t, filepath.Join(tooFew, "t10k-labels-idx1-ubyte"), []byte{0, 1}, 2)
	writeIDX(t, filepath.Join(outOfRange, "t10k-labels-idx1-ubyte"), []byte{0, 1, 10}, 3)
	for dir, want := range map[string]string{
		filepath.Join(tooFew, "missing"): "apt install dataset-fashion-mnist",
		tooFew:                           "uint8 (3, 28, 28) and their labels (2)",
		outOfRange:                       "index 10",
	} {
		err := config{dir: dir, device: "cpu", epochs: 1, batch: 1}.run(t.Context(), new(strings.Builder))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want one with %q", err, want)
		}
	}
}

package stress

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"image"
	"image/jpeg"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/data"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/rnn"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

// The functions here make small files of each format, and read them.

func write(t testing.TB, path string, content []byte) string {
	optest.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}

func tempPath(t testing.TB) string { return filepath.Join(t.TempDir(), "file") }

func npyHeader(shape string) []byte {
	header := fmt.Sprintf("{'descr': '<f4', 'fortran_order': False, 'shape': %s, }\n", shape)
	return append(binary.LittleEndian.AppendUint16([]byte("\x93NUMPY\x01\x00"), uint16(len(header))), header...)
}

func idxHeader(lengths ...uint32) []byte {
	return optest.Must(binary.Append([]byte{0, 0, 8, byte(len(lengths))}, binary.BigEndian, lengths))
}

func safetensorsHeader(text string) []byte {
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...)
}

func gzipped(content []byte) []byte {
	var file bytes.Buffer
	w := gzip.NewWriter(&file)
	optest.Must(w.Write(content))
	return optest.Must(&file, w.Close()).Bytes()
}

// npz stores one member under a header that claims the given size.
func npz(member []byte, claimed uint64) []byte {
	var file bytes.Buffer
	w := zip.NewWriter(&file)
	header := &zip.FileHeader{Name: "x.npy", CRC32: crc32.ChecksumIEEE(member), CompressedSize64: uint64(len(member)), UncompressedSize64: claimed}
	optest.Must(optest.Must(w.CreateRaw(header)).Write(member))
	return optest.Must(&file, w.Close()).Bytes()
}

var pixels = image.NewNRGBA64(image.Rect(0, 0, 2, 2))

// pngClaiming returns a PNG of 2×2 pixels whose header has another size.
func pngClaiming(width, height uint32) []byte {
	var file bytes.Buffer
	content := optest.Must(&file, png.Encode(&file, pixels)).Bytes()
	binary.BigEndian.PutUint32(content[16:], width)
	binary.BigEndian.PutUint32(content[20:], height)
	binary.BigEndian.PutUint32(content[29:], crc32.ChecksumIEEE(content[12:29]))
	return content
}

// jpegClaiming is pngClaiming for a JPEG, which has an EXIF orientation.
func jpegClaiming(width, height uint16) []byte {
	var file bytes.Buffer
	content := optest.Must(&file, jpeg.Encode(&file, pixels, nil)).Bytes()
	_, frame, _ := bytes.Cut(content, []byte{0xff, 0xc0})
	binary.BigEndian.PutUint16(frame[3:], height)
	binary.BigEndian.PutUint16(frame[5:], width)
	const exif = "\xff\xe1\x00\x22Exif\x00\x00II\x2a\x00\x08\x00\x00\x00\x01\x00\x12\x01\x03\x00\x01\x00\x00\x00\x06\x00\x00\x00\x00\x00\x00\x00"
	return slices.Insert(content, 2, []byte(exif)...)
}

func loadCSV(path string) error { return errorOf(data.LoadCSV(path)) }
func loadIDX(path string) error { return errorOf(data.LoadIDX(path)) }
func loadNPY(path string) error { return errorOf(data.LoadNPY(path)) }
func loadNPZ(path string) error { return errorOf(data.LoadNPZ(path)) }

func loadImage(path string) error {
	return errorOf(data.LoadImages(data.ImageFormat{Height: 3, Width: 2}, path))
}

func loadWeights(path string) error {
	return optest.Must(nn.NewModel(layers.NewDense(1, 1, layers.NoBias()))).Load(path)
}

// fitSteps takes a few more steps of a fit that has every kind of state in its checkpoint.
func fitSteps(path string, steps int) error {
	model := optest.Must(nn.NewModel(nn.Chain(rnn.NewStateful(rnn.NewGRUCell(2, 2)), layers.Dropout(0.5)), nn.Seed(1)))
	loader := optest.Must(data.NewLoader(inputs[0], optest.Of([]int{0, 1}, 2), data.BatchSize(1), data.Shuffle(1)))
	trainer := train.New(model, loss.CrossEntropy(), solver.NewAdam(0.1), train.Rates(train.Cosine(0.1, 0, 10)),
		train.Metrics(train.Accuracy(), train.Confusion(), train.Perplexity()))
	history, err := trainer.Fit(context.Background(), loader, train.Epochs(3), train.Validate(loader), train.Checkpoint(path, 0),
		train.AfterStep(func(int, float64) error {
			if steps--; steps <= 0 {
				return train.ErrStop
			}
			return nil
		}))
	for _, e := range history {
		e.Train.Confusion()
	}
	_ = history.String()
	return err
}

func resume(path string) error { return fitSteps(path, 1) }

func checkpoint(t testing.TB) []byte {
	path := tempPath(t)
	optest.NoError(t, fitSteps(path, 3))
	return optest.Must(os.ReadFile(path))
}

func TestEveryTruncationIsAnError(t *testing.T) {
	path, array := tempPath(t), append(npyHeader("(2,)"), make([]byte, 8)...)
	for name, c := range map[string]struct {
		whole []byte
		load  func(string) error
	}{
		"npy": {array, loadNPY}, "npz": {npz(array, uint64(len(array))), loadNPZ},
		"idx": {append(idxHeader(2), 1, 2), loadIDX}, "gzip": {gzipped(append(idxHeader(2), 1, 2)), loadIDX},
		"png": {pngClaiming(2, 2), loadImage}, "jpeg": {jpegClaiming(2, 2), loadImage},
		"weights":    {append(safetensorsHeader(`{"weight":{"dtype":"F32","shape":[1,1],"data_offsets":[0,4]}}`), 0, 0, 0, 0), loadWeights},
		"checkpoint": {checkpoint(t), resume},
	} {
		t.Run(name, func(t *testing.T) {
			optest.NoError(t, c.load(write(t, path, c.whole)))
			for n := len(c.whole) - 1; n >= 0; n -= 1 + n/40 {
				optest.WantError(t, c.load(write(t, path, c.whole[:n])), path)
			}
		})
	}
}
